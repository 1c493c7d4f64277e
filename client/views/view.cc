#include "client/views/view.h"

#include <algorithm>
#include <map>

#include "client/views/parts/short_names.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

// A stack is a few ids in the trace but kilobytes once it is rendered, so their cache has a limit.
constexpr size_t kMaxRenderedBytes = size_t{32} << 20;

std::string_view Processes(uint64_t count) { return count == 1 ? "process" : "processes"; }

std::string EnginesText(const pb::EngineShares& engines) {
  const uint64_t uprobed = engines.uprobe().functions();
  std::string text = fmt::format(". {} patched", Counted(engines.patch().functions(), "function"));
  if (uprobed == 0) return text;
  return text + fmt::format(", and {} on uprobes, with {}", WithCommas(uprobed),
                            Counted(engines.uprobe().hits(), "hit"));
}

std::string FailedHostsText(const pb::Summary& summary) {
  constexpr int kMaxNamed = 5;
  const auto& hosts = summary.failed_hosts();
  std::string text = ". Hits are missing from ";
  for (int i = 0; i < std::min(hosts.size(), kMaxNamed); ++i)
    text += fmt::format("{}{} ({})", i > 0 ? ", " : "", hosts[i].host(), hosts[i].reason());
  if (hosts.size() > kMaxNamed) text += fmt::format(" and {} more", hosts.size() - kMaxNamed);
  return Printable(text);
}

// Each sentence begins with the full stop that ends the one before.
std::string AdviceOn(const pb::Summary& summary, bool needs_each_hit) {
  std::string advice;
  if (!summary.failed_hosts().empty()) advice += FailedHostsText(summary);
  if (summary.has_engines()) advice += EnginesText(summary.engines());
  if (summary.damaged() > 0)
    advice += fmt::format(". Damage to the file cost {}", Counted(summary.damaged(), "sample"));
  if (summary.lost() > summary.damaged()) {
    advice += ". To lose fewer, raise --buffer";
    if (!needs_each_hit) advice += ", or use record, stat or --sample";
  }
  if (const uint64_t children = summary.untraced_children(); children > 0) {
    advice += fmt::format(". {} child {} went untraced; add --follow", WithCommas(children),
                          Processes(children));
  }
  if (const uint64_t late = summary.late_processes(); late > 0) {
    advice += fmt::format(
        ". The first calls of {} new {} may be missing; only root can probe one from its start",
        WithCommas(late), Processes(late));
  }
  if (summary.command_status() != 0)
    advice += fmt::format(". The command ended with status {}", summary.command_status());
  return advice;
}

}  // namespace

void View::OnHeader(const pb::Header& header) {
  header_ = header;
  max_stack_ = std::min(header.max_stack(), options_.max_stack.value_or(header.max_stack()));
  hidden_frames_ = {options_.no_inline || header.no_inline(), options_.native};
  if (cut_stacks() && options_.max_stack > max_stack_) {
    Say(fmt::format("this trace has at most {} a stack. Record it with a larger --max-stack.",
                    Counted(max_stack_, "frame")));
  }
  ratios_ = RatiosOf(header);
  std::map<std::pair<std::string, std::string_view>, uint32_t> first_by_name_and_path;
  for (const pb::Probe& probe : header.probes()) {
    const auto [first, is_new] =
        first_by_name_and_path.try_emplace({NameOf(probe), probe.path()}, probes_.size());
    probes_.push_back({.first_copy = first->second});
  }
  Begin();
}

void View::NoteOverhead(const Sample& sample) {
  const std::optional<uint64_t> overhead_ns = OverheadNs(header_, sample.call, sample.count);
  if (!overhead_ns) return;
  // A forged recording can hold any count, and must not make the balance overflow.
  const auto count = static_cast<int64_t>(sample.count % (uint64_t{1} << 40));
  const bool is_mostly_overhead = *overhead_ns > sample.call.duration_ns / 2;
  probes_[FirstCopyOf(sample.probe)].overhead_balance += is_mostly_overhead ? count : -count;
}

inline bool View::IsCut(const Stack& stack) {
  return is_cut_.Get(stack.id, [&] { return !Shown(stack).is_complete(); });
}

void View::WarnOfOverhead() const {
  const auto is_mostly_overhead = [](const ProbeState& probe) {
    return probe.overhead_balance > 0;
  };
  // In a trace with a subject, such as OpenCL, the user did not choose the probes.
  if (std::ranges::none_of(probes_, is_mostly_overhead) || !header_.subject().empty()) return;
  const std::vector<std::string> all_names = ShortProbeNames(header_, ShowFile::kIfAmbiguous);
  std::vector<std::string> names;
  for (uint32_t probe = 0; probe < probes_.size(); ++probe) {
    if (is_mostly_overhead(probes_[probe])) names.push_back(all_names[probe]);
  }
  const pb::Returns& costs = header_.returns();
  const uint64_t least_ns = costs.has_hooks() ? costs.hooks().own_ns() : costs.trap().ns();
  // The second recording of a diff would say the same with another figure.
  SayOnce(fmt::format("warning: most durations of {} are mostly the probes' own overhead, of {} or "
                      "more. Time a caller, or count without -r.",
                      Several(names), FormatDuration(least_ns)),
          /*topic=*/"overhead of " + Several(names));
}

void View::OnSample(const Sample& sample) {
  if (probes_[sample.probe].is_hidden) {
    hidden_ += sample.count;
    OnPassedOver(sample);
    return;
  }
  if (options_.max_samples && samples_ >= *options_.max_samples) return;
  samples_ += sample.count;
  if (shows_stacks() && IsCut(*sample.stack)) cut_stacks_ += sample.count;
  if (header_.has_returns() && header_.subject().empty()) NoteOverhead(sample);
  Show(sample);
  output_.FlushIfFull();
}

void View::OnSummary(const pb::Summary& summary) {
  // Hidden hits do not count at all, and samples that -n left out of a replay count as skipped.
  const uint64_t received = summary.samples() - hidden_;
  pb::Summary shown = summary;
  shown.set_hits(summary.hits() - hidden_);
  shown.set_samples(std::min(received, samples_));
  shown.set_skipped(summary.skipped() + received - shown.samples());
  End(&shown);
  // The output is flushed first, so that the warning is the last thing on the screen.
  const Result<> flushed = output_.Flush();
  if (flushed.ok()) WarnOfOverhead();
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

const std::string& View::ShortName(uint32_t probe) const {
  if (short_names_.empty()) short_names_ = ShortProbeNames(header_, ShowFile::kIfUseful);
  return short_names_[probe];
}

std::string View::SummaryLine(const pb::Summary* summary) const {
  return SummaryText(summary, samples_, cut_stacks());
}

std::string SummaryText(const pb::Summary* summary, uint64_t samples,
                        std::optional<uint64_t> cut_stacks, bool needs_each_hit) {
  std::string line = Counted(samples, "sample");
  if (summary == nullptr) {
    line += ", an unknown number of hits and losses";
  } else {
    line = fmt::format("{}, {}, {} lost", Counted(summary->hits(), "hit"), line,
                       WithCommas(summary->lost()));
    if (summary->skipped() > 0) line += fmt::format(", {} skipped", WithCommas(summary->skipped()));
  }
  if (cut_stacks) line += ", " + Counted(*cut_stacks, "cut stack");
  if (summary != nullptr) line += AdviceOn(*summary, needs_each_hit);
  return line;
}

}  // namespace pmud
