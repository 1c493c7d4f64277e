// Each hit, for reading.
#include "common/text.h"

#include "client/views/text_parts.h"
#include "client/views/view.h"
#include "common/clock.h"

namespace pmud {
namespace {

class TextView final : public View {
 public:
  using View::View;

 private:
  void Begin() override {
    constexpr size_t kMaxColumn = 48;
    size_t width = 0;
    for (int i = 0; i < header().probes_size(); ++i) {
      const size_t size = probes_.emplace_back(Printable(ProbeName(i))).size();
      if (size <= kMaxColumn && !header().counters().empty()) width = std::max(width, size);
    }
    for (std::string& name : probes_)
      name = output().Styled(Style::kStrong, fmt::format("{:<{}}", name, width));
    for (const std::string& name : header().counters()) counters_.push_back(Printable(name));
  }

  std::string RenderThread(const Thread& thread) const override {
    return fmt::format("{:<15} {:>7}/{:<7}", Printable(thread.comm), thread.pid, thread.tid);
  }

  std::string RenderStack(const ShownStack& stack) const override {
    return StackText(stack, "    ", output()) + '\n';
  }

  void Show(const Sample& sample) override {
    std::string& out = output().buffer();
    fmt::format_to(std::back_inserter(out), "{}.{:06}  {} cpu {:<3} {}",
                   sample.time_ns / kNsPerSecond, sample.time_ns % kNsPerSecond / 1000,
                   RenderedThread(*sample.thread), sample.cpu, probes_[sample.probe]);
    for (size_t i = 0; i < counters_.size(); ++i) {
      fmt::format_to(std::back_inserter(out), "  {}={:<{}}", counters_[i],
                     CounterText(counters_[i], sample.counters[i]),
                     i + 1 < counters_.size() ? 7 : 0);
    }
    out += '\n';
    if (shows_stacks()) out += RenderedStack(*sample.stack);
  }

  void End(const pb::Summary* summary) override {
    const bool is_whole = summary != nullptr && summary->lost() == 0;
    output().Write(
        output().Styled(is_whole ? Style::kStrong : Style::kWarning, SummaryLine(summary)) + '\n');
  }

  std::vector<std::string> probes_;
  std::vector<std::string> counters_;
};

}  // namespace

std::unique_ptr<View> MakeTextView(const ViewOptions& options, Output& output) {
  return std::make_unique<TextView>(options, output);
}

}  // namespace pmud
