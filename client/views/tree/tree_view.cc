#include "client/views/tree/tree_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/views/parts/call_nesting.h"
#include "client/views/parts/short_names.h"
#include "client/views/tree/call_sorter.h"
#include "client/views/tree/tree_text.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr std::string_view kWhereMissingCallsGo =
    "A call that is missing adds to the own time of the call around it, and the calls within it "
    "are shown there.";

// An older recording does not say that a marker's samples are pairs.
bool IsPair(const pb::Probe& probe) {
  return !probe.until().empty() || probe.function().starts_with("usdt:");
}

class TreeView final : public View {
 public:
  using View::View;

  Result<> status() const override { return status_; }

  void OnPassedOver(const Sample& sample) override { passed_over_ += sample.count; }

 private:
  void Begin() override {
    for (const pb::Probe& probe : header().probes()) is_pair_.push_back(IsPair(probe));
  }

  void Forget() override { paths_by_id_.Clear(); }

  void Show(const Sample& sample) override {
    if (!status_.ok()) return;
    if (sample.aggregate) {
      status_ = Fail("this trace has only totals, and a tree needs each call. Record each one.");
      return;
    }
    const Call& call = sample.call;
    TimedCall timed{.owner = OwnerOf(sample),
                    .start_ns = sample.time_ns,
                    .arrival = static_cast<uint32_t>(samples()),
                    .stack = PathOf(sample),
                    .function = FirstCopyOf(sample.probe),
                    .ending = static_cast<uint32_t>(call.ending),
                    .is_pair = is_pair_[sample.probe] ? 1U : 0U};
    if (call.has_returned()) timed.end_ns = sample.end_ns();
    if (call.age_ns) timed.end_ns = sample.time_ns + *call.age_ns;
    if (call.tail_caller) timed.tail_caller_plus_one = FirstCopyOf(*call.tail_caller) + 1;
    Result<> added = sorter_.Add(timed);
    if (!added.ok()) status_ = std::move(added);
  }

  // The calls within a pair need not be deeper on the stack than its beginning was.
  StackPaths::Path PathOf(const Sample& sample) {
    if (!shows_stacks() || is_pair_[sample.probe]) return StackPaths::kUnknown;
    const Stack& stack = *sample.stack;
    return paths_by_id_.Get(stack.id, [&] {
      const bool is_too_deep = stack.frames.size() > options().max_stack.value_or(UINT32_MAX);
      return is_too_deep ? StackPaths::kUnknown : paths_.Add(stack);
    });
  }

  void End(const pb::Summary* summary) override {
    PathTotals totals(paths_);
    if (status_.ok())
      status_ = sorter_.VisitInOrder([&](const TimedCall& call) { totals.Add(call); });
    if (!status_.ok()) return;
    std::vector<std::string> names = ShortProbeNames(header(), ShowFile::kIfAmbiguous);
    for (std::string& name : names) name = Printable(name);
    WriteTree(totals.nodes(), names, output());
    // What is said of the tree belongs beneath it. A failure to write is reported later.
    if (!output().Flush().ok()) return;
    TellOfMissingCalls(summary);
    TellOfDoubts(totals);
    Say(SummaryLine(summary));
  }

  void TellOfMissingCalls(const pb::Summary* summary) const {
    std::vector<std::string> causes;
    if (summary == nullptr) causes.emplace_back("those after the point where the trace broke off");
    if (summary != nullptr && summary->lost() > 0)
      causes.push_back(WithCommas(summary->lost()) + " that were lost");
    if (SampleEvery(header()) > 1) {
      causes.push_back(fmt::format("all but 1 in {}, by --sample", SampleEvery(header())));
    } else if (summary != nullptr && summary->skipped() > 0) {
      causes.push_back(WithCommas(summary->skipped()) + " that were skipped");
    }
    if (passed_over_ > 0 || HasLiveFilter(header()))
      causes.emplace_back("those that were filtered out");
    if (header().window_start_ns() != 0) causes.emplace_back("those outside the recorded window");
    if (causes.empty()) return;
    Say(fmt::format("the tree lacks some calls: {}. {}", fmt::join(causes, "; "),
                    kWhereMissingCallsGo));
  }

  static void TellOfDoubts(const PathTotals& totals) {
    if (totals.calls_without_end_or_stack() > 0) {
      Say(fmt::format(
          "{} had no known end and no whole stack, so any calls within are shown beside, not "
          "beneath. Trace with a larger --max-stack, and without a filter on how calls end.",
          Counted(totals.calls_without_end_or_stack(), "call")));
    }
    uint64_t unfollowed = 0;
    for (const PathTotals::Node& node : totals.nodes())
      unfollowed += node.by_ending[pb::ENDING_TAIL_CALL];
    if (unfollowed > 0) {
      Say(
          fmt::format("{} ended as tail-call, by a jump that pmud could not follow yet. Any calls "
                      "after such a jump are shown beside, not beneath.",
                      Counted(unfollowed, "call")));
    }
    if (totals.overlapping_calls() > 0) {
      Say(
          fmt::format("{} outlasted the call before, as those of fibers do. Without whole stacks, "
                      "a call of one fiber may be shown beneath another's. Trace with a larger "
                      "--max-stack.",
                      Counted(totals.overlapping_calls(), "call")));
    }
    if (totals.calls_without_room() > 0) {
      Say(fmt::format(
          "left out {}, since a tree has at most {} rows. Their time is own time of the calls "
          "around them. Probe fewer functions.",
          Counted(totals.calls_without_room(), "call"), WithCommas(PathTotals::kMaxNodes)));
    }
  }

  std::vector<bool> is_pair_;
  StackPaths paths_;
  ById<StackPaths::Path> paths_by_id_;
  CallSorter sorter_;
  uint64_t passed_over_ = 0;
  Result<> status_ = Ok{};
};

}  // namespace

std::unique_ptr<View> MakeTreeView(const ViewOptions& options, Output& output) {
  return std::make_unique<TreeView>(options, output);
}

}  // namespace pmud
