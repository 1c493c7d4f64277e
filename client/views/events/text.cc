// Each hit, for reading.
#include "common/text.h"

#include "client/views/events/event_views.h"
#include "client/views/parts/text_parts.h"
#include "client/views/view.h"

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
  }

  std::string RenderThread(const Thread& thread) const override { return ThreadText(thread); }

  std::string RenderStack(const ShownStack& stack) const override {
    return StackText(stack, "    ", output()) + '\n';
  }

  void Show(const Sample& sample) override {
    std::string& out = output().buffer();
    AppendSampleText(header(), ratios(), sample, RenderedThread(*sample.thread),
                     probes_[sample.probe], out);
    if (shows_stacks()) out += RenderedStack(*sample.stack);
  }

  void End(const pb::Summary* summary) override {
    const bool is_whole = summary != nullptr && summary->lost() == 0;
    output().Write(
        output().Styled(is_whole ? Style::kStrong : Style::kWarning, SummaryLine(summary)) + '\n');
  }

  std::vector<std::string> probes_;
};

}  // namespace

std::unique_ptr<View> MakeTextView(const ViewOptions& options, Output& output) {
  return std::make_unique<TextView>(options, output);
}

}  // namespace pmud
