#include "client/views/view.h"

#include <algorithm>
#include <map>

#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

// A stack is a few ids in the trace, and kilobytes once it is rendered.
constexpr size_t kMaxRenderedBytes = size_t{32} << 20;

}  // namespace

void View::OnHeader(const pb::Header& header) {
  header_ = header;
  max_stack_ = std::min(header.max_stack(), options_.max_stack.value_or(header.max_stack()));
  no_inline_ = options_.no_inline || header.no_inline();
  if (cut_stacks() && options_.max_stack > max_stack_) {
    Say(fmt::format("this trace has at most {} a stack. Record it with a larger --max-stack.",
                    Counted(max_stack_, "frame")));
  }
  ratios_ = RatiosOf(header);
  std::map<std::pair<std::string, std::string_view>, uint32_t> firsts;
  for (const pb::Probe& probe : header.probes()) {
    probes_.push_back(
        {firsts.try_emplace({NameOf(probe), probe.path()}, probes_.size()).first->second});
  }
  Begin();
}

void View::NoteOverhead(const Sample& sample) {
  const std::optional<uint64_t> overhead_ns = OverheadNs(header_, sample.call);
  if (!overhead_ns) return;
  const auto count = static_cast<int64_t>(sample.count % (uint64_t{1} << 40));
  probes_[FirstCopyOf(sample.probe)].overhead_votes +=
      *overhead_ns > sample.call.duration_ns / 2 ? count : -count;
}

void View::WarnOfOverhead() const {
  std::vector<std::string> names;
  for (uint32_t probe = 0; probe < probes_.size(); ++probe) {
    if (probes_[probe].overhead_votes > 0) names.push_back(ProbeName(probe));
  }
  // With a subject, the user did not choose the probes.
  if (names.empty() || !header_.subject().empty()) return;
  Say(
      fmt::format("warning: most durations of {} are mostly the probes' own overhead, which is {} "
                  "or more a call. Time a caller, or count without -r.",
                  Several(names), FormatDuration(header_.returns().trap().ns())));
}

void View::OnSample(const Sample& sample) {
  if (probes_[sample.probe].is_hidden) {
    hidden_ += sample.count;
    return OnPassedOver(sample);
  }
  if (options_.max_samples && samples_ >= *options_.max_samples) return;
  samples_ += sample.count;
  if (shows_stacks() &&
      is_cut_.Get(sample.stack->id, [&] { return !Shown(*sample.stack).is_complete(); })) {
    cut_stacks_ += sample.count;
  }
  if (header_.has_returns()) NoteOverhead(sample);
  Show(sample);
  output_.FlushIfFull();
}

void View::OnSummary(const pb::Summary& summary) {
  // What -n left out of a replay was skipped too.
  pb::Summary shown = summary;
  shown.set_hits(summary.hits() - hidden_);
  shown.set_samples(std::min(summary.samples() - hidden_, samples_));
  shown.set_skipped(summary.skipped() + summary.samples() - hidden_ - shown.samples());
  End(&shown);
  // So that it is the last thing on the screen.
  if (output_.Flush().ok()) WarnOfOverhead();
}

void View::OnReset() {
  is_cut_.Clear();
  stacks_.Clear();
  stack_bytes_ = 0;
  threads_.Clear();
  Forget();
}

const std::string& View::RenderedStack(const Stack& stack) {
  if (stack_bytes_ > kMaxRenderedBytes) {
    stacks_.Clear();
    stack_bytes_ = 0;
  }
  return stacks_.Get(stack.id, [&] {
    std::string text = RenderStack(Shown(stack));
    stack_bytes_ += text.size();
    return text;
  });
}

const std::string& View::RenderedThread(const Thread& thread) {
  return threads_.Get(thread.id, [&] { return RenderThread(thread); });
}

std::optional<uint64_t> View::cut_stacks() const {
  const bool wants_whole = !options_.totals || options_.keeps_stacks_apart();
  return shows_stacks() && wants_whole ? std::optional(cut_stacks_) : std::nullopt;
}

std::string View::ProbeName(uint32_t probe) const {
  return NameOf(header_.probes(static_cast<int>(probe)));
}

std::string View::SummaryLine(const pb::Summary* summary) const {
  return SummaryText(summary, samples_, cut_stacks());
}

std::string SummaryText(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks) {
  std::string line = Counted(samples, "sample");
  if (summary == nullptr) {
    line += ", an unknown number of hits and losses";
  } else {
    line = fmt::format("{}, {}, {} lost", Counted(summary->hits(), "hit"), line,
                       WithCommas(summary->lost()));
    if (summary->skipped() > 0) line += fmt::format(", {} skipped", WithCommas(summary->skipped()));
  }
  if (cut_stacks) line += ", " + Counted(*cut_stacks, "cut stack");
  if (summary == nullptr) return line;

  if (summary->damaged() > 0)
    line += fmt::format(". Damage to the file cost {}", Counted(summary->damaged(), "sample"));
  if (summary->lost() > summary->damaged())
    line += ". To lose fewer, raise --buffer, or use record, stat or --sample";
  if (const uint64_t children = summary->untraced_children(); children > 0) {
    line += fmt::format(". {} child process{} went untraced; add --follow", WithCommas(children),
                        children == 1 ? "" : "es");
  }
  if (const uint64_t late = summary->late_processes(); late > 0) {
    line += fmt::format(
        ". The first calls of {} new process{} may be missing; only root can probe one from its "
        "start",
        WithCommas(late), late == 1 ? "" : "es");
  }
  if (summary->command_status() != 0) {
    line += fmt::format(". The command ended with status {}", summary->command_status());
  }
  return line;
}

}  // namespace pmud
