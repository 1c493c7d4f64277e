// --format perf: writes each hit as `perf script` does, for the tools that read its output. That
// format has no room for counters, cut stacks or totals, so the summary goes to stderr.
#include <algorithm>
#include <cctype>

#include "client/views/events/event_views.h"
#include "client/views/parts/time_of_day.h"
#include "client/views/view.h"
#include "common/clock.h"
#include "common/text.h"
#include "trace/unknown_cpu.h"

namespace pmud {
namespace {

// It stands where perf has a frame's file. Readers of this format allow no space there.
std::string PythonSource(const Location& location) {
  if (location.file.empty()) return std::string(kPythonModule);
  std::string source = Printable(location.file);
  std::ranges::replace(source, ' ', '_');
  return location.line == 0 ? source : fmt::format("{}:{}", source, location.line);
}

// Readers split an event's name at spaces and colons, so it may have only letters, digits and "_".
std::string Identifier(std::string_view name) {
  std::string word(name);
  std::replace_if(
      word.begin(), word.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return word;
}

// perf names the group after the file, up to its first dot or dash.
std::string EventName(const pb::Probe& probe) {
  const std::string_view file = BaseName(probe.path());
  return fmt::format("probe_{}:{}", Identifier(file.substr(0, file.find_first_of(".-"))),
                     Identifier(FunctionOrPlace(probe)));
}

class PerfView final : public View {
 public:
  using View::View;

 private:
  void Begin() override {
    for (const pb::Probe& probe : header().probes()) events_.push_back(EventName(probe));
  }

  std::string RenderThread(const Thread& thread) const override {
    return fmt::format("{} {:5}", thread.comm.empty() ? ":" : Printable(thread.comm), thread.tid);
  }

  std::string RenderStack(const ShownStack& stack) const override {
    std::string text;
    for (const ShownFrame& shown : stack.frames) {
      const std::string_view function = shown.location.function;
      const std::string symbol =
          function.empty() ? "[unknown]"
                           : fmt::format("{}+{:#x}", Printable(function), shown.frame.offset);
      std::string module = shown.frame.module.empty() ? "[unknown]" : Printable(shown.frame.module);
      if (shown.frame.is_python()) module = PythonSource(shown.location);
      if (shown.is_inlined) module = "inlined";
      text += fmt::format("\t{:16x} {} ({})\n", shown.frame.address, symbol, module);
    }
    return text;
  }

  void Show(const Sample& sample) override {
    std::string& out = output().buffer();
    // That is how perf shows an unknown one.
    const int64_t cpu = sample.cpu == kUnknownCpu ? -1 : int64_t{sample.cpu};
    const std::string date =
        options().time_of_day ? DateAndTimeText(header(), sample.time_ns) + ' ' : "";
    fmt::format_to(std::back_inserter(out), "{} [{:03}] {}{:5}.{:06}: {}: ({:x})\n",
                   RenderedThread(*sample.thread), cpu, date, sample.time_ns / kNsPerSecond,
                   sample.time_ns % kNsPerSecond / 1000, events_[sample.probe], sample.address);
    if (shows_stacks()) out += RenderedStack(*sample.stack);
    out += '\n';
  }

  void End(const pb::Summary* summary) override { Say(SummaryLine(summary)); }

  std::vector<std::string> events_;
};

}  // namespace

std::unique_ptr<View> MakePerfView(const ViewOptions& options, Output& output) {
  return std::make_unique<PerfView>(options, output);
}

}  // namespace pmud
