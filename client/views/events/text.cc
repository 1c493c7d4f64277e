// --format text: writes a line for each hit, and its stack beneath it.
#include "common/text.h"

#include "client/views/events/event_views.h"
#include "client/views/parts/short_names.h"
#include "client/views/parts/text_parts.h"
#include "client/views/view.h"
#include "client/views/why/why_text.h"

namespace pmud {
namespace {

class TextView final : public View {
 public:
  using View::View;

 private:
  void Begin() override {
    for (const std::string& name : ShortProbeNames(header(), ShowFile::kAlways))
      probes_.push_back(Printable(name));
    const size_t width = ProbeColumnWidth();
    for (std::string& name : probes_)
      name = output().Styled(Style::kStrong, fmt::format("{:<{}}", name, width));
  }

  // The names are padded only to line up the counters after them. A very long one does not count.
  size_t ProbeColumnWidth() const {
    constexpr size_t kMaxWidth = 48;
    if (header().counters().empty()) return 0;
    size_t width = 0;
    for (const std::string& name : probes_) {
      if (name.size() <= kMaxWidth) width = std::max(width, name.size());
    }
    return width;
  }

  std::string RenderThread(const Thread& thread) const override { return ThreadText(thread); }

  std::string RenderStack(const ShownStack& stack) const override {
    return StackText(stack, "    ", output()) + '\n';
  }

  void Show(const Sample& sample) override {
    std::string& out = output().buffer();
    AppendSampleText(header(), ratios(), sample, RenderedThread(*sample.thread),
                     probes_[sample.probe], out, options().time_of_day);
    if (sample.why != nullptr) {
      out += WhyText(*sample.why, WhySubjectOf(options(), header(), sample), "  ", output());
      out += shows_stacks() ? "  the call came from\n" : "\n";
    }
    if (shows_stacks()) out += RenderedStack(*sample.stack);
  }

  void End(const pb::Summary* summary) override {
    const bool lost_nothing =
        summary != nullptr && summary->lost() == 0 && summary->failed_hosts().empty();
    const Style style = lost_nothing ? Style::kStrong : Style::kWarning;
    output().Write(output().Styled(style, SummaryLine(summary)) + '\n');
  }

  std::vector<std::string> probes_;  // Each probe's name, ready to print.
};

}  // namespace

std::unique_ptr<View> MakeTextView(const ViewOptions& options, Output& output) {
  return std::make_unique<TextView>(options, output);
}

}  // namespace pmud
