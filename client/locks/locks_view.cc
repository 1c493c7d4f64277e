#include "client/locks/locks_view.h"

#include <algorithm>

#include "client/analysis/own_code.h"
#include "client/locks/lock_functions.h"
#include "client/locks/wait_finder.h"
#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/text_parts.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxOtherHolders = 5;
constexpr size_t kMaxUnexplainedLines = 3;

using Holder = std::pair<std::optional<StackNumber>, HolderTotals>;

// Those whose stack is known come first, and among them those that were waited for the longest.
std::vector<Holder> SortedHolders(const LockWaits& row) {
  std::vector<Holder> holders(row.holders.begin(), row.holders.end());
  std::ranges::stable_sort(holders, std::greater(), [](const Holder& holder) {
    return std::pair(holder.first.has_value(), holder.second.wait_ns);
  });
  if (holders.size() > kMaxOtherHolders + 1) holders.resize(kMaxOtherHolders + 1);
  return holders;
}

std::string_view ModeName(LockMode mode) {
  constexpr std::array kNames{"mutex", "read", "write"};
  return kNames.at(static_cast<size_t>(mode));
}

// Returns "table_mutex", or "the mutex at 0x4040a0".
std::string LockText(const LockWaits& row) {
  if (!row.address) return "one of many locks";
  if (!row.name.empty()) return Printable(row.name);
  return fmt::format("the {} at {:#x}", row.mode == LockMode::kMutex ? "mutex" : "rwlock",
                     *row.address);
}

std::string PurposeText(const LockWaits& row) {
  if (row.mode == LockMode::kMutex) return "for " + LockText(row);
  return fmt::format("to {} {}", ModeName(row.mode), LockText(row));
}

std::string DurationsText(const LockWaits& row) {
  const Histogram& durations = row.durations;
  std::string text =
      fmt::format("min {}  p50 {}  p99 {}  max {}", FormatDuration(durations.min_ns()),
                  FormatDuration(durations.Percentile(50)),
                  FormatDuration(durations.Percentile(99)), FormatDuration(durations.max_ns()));
  if (row.timed_out > 0) text += fmt::format("  {} timed out", WithCommas(row.timed_out));
  if (row.still_waiting > 0)
    text += fmt::format("  {} still waiting at the end", WithCommas(row.still_waiting));
  return text;
}

struct WaitTotals {
  uint64_t count = 0;
  uint64_t total_ns = 0;
};

WaitTotals SumOf(std::span<const LockWaits> rows) {
  WaitTotals sum;
  for (const LockWaits& row : rows) {
    sum.count += row.durations.count();
    sum.total_ns += row.total_ns;
  }
  return sum;
}

std::string WaitsJson(std::string_view name, const WaitTotals& sum) {
  return fmt::format(R"(,"{}":{{"count":{},"total_ns":{}}})", name, sum.count, sum.total_ns);
}

class LocksView final : public AnalysisView {
 public:
  using AnalysisView::AnalysisView;

  void OnProgress(const pb::Progress& progress) override { finder_.OnProgress(progress); }

 private:
  void Prepare() override {
    for (const pb::Probe& probe : header().probes()) probes_.emplace_back(header(), probe);
  }

  void Analyse(const Sample& sample, bool is_wanted) override {
    const LockProbe& probe = probes_[sample.probe];
    if (!probe.KnowsLock(sample) || sample.stack == nullptr) {
      finder_.OnUnknownEvent(sample.end_ns());
      return;
    }
    std::optional<LockEvent> event = probe.EventOf(sample);
    if (!event) return;
    using enum LockEvent::Kind;
    if (event->kind != kUnlocked && event->kind != kSignalled) event->stack = Keep(*sample.stack);
    event->thread.name = NumberOfName(sample.thread->comm);
    event->is_wanted = is_wanted;
    finder_.Add(*event);
  }

  uint32_t NumberOfName(const std::string& name) {
    if (last_name_ < names_.size() && names_[last_name_] == name) return last_name_;
    const auto [known, is_new] = name_numbers_.try_emplace(name, names_.size());
    if (is_new) names_.push_back(name);
    return last_name_ = known->second;
  }

  void Conclude(const pb::Summary* summary) override {
    for (LockWaits& row : finder_.Finish(summary))
      (row.is_unexplained ? unexplained_ : waits_).push_back(std::move(row));
    const auto is_of_other_process = [this](const LockWaits& row) {
      return row.pid != waits_[0].pid;
    };
    has_several_processes_ = std::ranges::any_of(waits_, is_of_other_process);
  }

  std::string ThreadName(const LockThread& thread) const {
    return fmt::format("\"{}\" ({})", Printable(names_[thread.name]), thread.tid);
  }

  std::string HolderText(const LockWaits& row) const {
    const std::vector<Holder> holders = SortedHolders(row);
    if (holders.empty()) return "";
    const auto& [stack, totals] = holders.front();
    const std::string text = ", held by " + ThreadName(*totals.thread);
    return stack ? text + " since " + OwnCodeText(Kept(*stack)) : text;
  }

  std::string Headline() const override {
    if (waits_.empty()) {
      if (samples() == 0) return "No thread used a pthread mutex or rwlock.";
      const bool is_sure = !finder_.has_losses() && unexplained_.empty();
      return is_sure ? "No thread waited for a lock."
                     : "No thread is known to have waited for a lock.";
    }
    const WaitTotals sum = SumOf(waits_);
    const LockWaits& longest = waits_.front();
    const std::string share =
        waits_.size() == 1 ? "all" : Percentage(longest.total_ns, sum.total_ns);
    return fmt::format("{}{} of waiting for locks, {} of it {} in {}{}.",
                       finder_.has_losses() ? "At least " : "", FormatDuration(sum.total_ns), share,
                       PurposeText(longest), OwnCodeText(Kept(longest.stack)), HolderText(longest));
  }

  void WriteHolders(const LockWaits& row) {
    const std::vector<Holder> holders = SortedHolders(row);
    if (holders.empty()) output().Write("  The holder is unknown.\n");
    for (const Holder& holder : holders) {
      const auto& [stack, totals] = holder;
      const std::string start =
          fmt::format("  {} behind {}", FormatDuration(totals.wait_ns), ThreadName(*totals.thread));
      if (!stack) {
        output().Write(start + ", which locked it at an unknown place.\n");
      } else if (&holder != &holders.front()) {
        output().Write(
            fmt::format("{}, which locked it in {}.\n", start, OwnCodeText(Kept(*stack))));
      } else {
        output().Write(start + ", which locked it here:\n");
        output().Write(StackText(Kept(*stack), "    ", output()));
      }
    }
  }

  void WriteRow(const LockWaits& row) {
    const ShownStack stack = Kept(row.stack);
    std::string line =
        fmt::format("{} in {} {} in {}", FormatDuration(row.total_ns),
                    Counted(row.durations.count(), "wait"), PurposeText(row), OwnCodeText(stack));
    if (has_several_processes_) line += fmt::format(", in process {}", row.pid);
    output().Write(
        fmt::format("\n{}\n  {}\n", output().Styled(Style::kStrong, line), DurationsText(row)));
    output().Write(StackText(stack, "    ", output()));
    WriteHolders(row);
  }

  void WriteUnexplained() {
    if (unexplained_.empty()) return;
    const WaitTotals sum = SumOf(unexplained_);
    output().Write(fmt::format(
        "\n{} went on {} with no holder in sight. The thread may have been kept from a CPU, or the "
        "holder is another process or was not seen.\n",
        FormatDuration(sum.total_ns), Counted(sum.count, "slow lock call")));
    const size_t shown = std::min(unexplained_.size(), kMaxUnexplainedLines);
    for (const LockWaits& row : std::span(unexplained_).first(shown)) {
      const char* end = row.still_waiting > 0 ? ", still waiting at the end" : "";
      output().Write(fmt::format("  {} in {} {} in {}{}\n", FormatDuration(row.total_ns),
                                 Counted(row.durations.count(), "call"), PurposeText(row),
                                 OwnCodeText(Kept(row.stack)), end));
    }
  }

  static std::string LossText() {
    return "Hits were lost, so waits may be missing, and the stacks of some holders are unknown.";
  }

  void WriteText() override {
    output().Write(output().Styled(Style::kStrong, Headline()) + '\n');
    if (finder_.has_losses()) output().Write(output().Styled(Style::kWarning, LossText()) + '\n');
    const size_t shown = RowsToShow(waits_.size());
    for (const LockWaits& row : std::span(waits_).first(shown)) WriteRow(row);
    if (shown < waits_.size()) {
      const WaitTotals rest = SumOf(std::span(waits_).subspan(shown));
      output().Write(fmt::format("\n{} in {} in {}. Raise --top to see them.\n",
                                 FormatDuration(rest.total_ns), Counted(rest.count, "wait"),
                                 Counted(waits_.size() - shown, "more row")));
    }
    WriteUnexplained();
  }

  // `holder` may be null.
  void AddHolder(const Holder* holder, JsonBuilder& json) const {
    json.Key("holder");
    if (holder == nullptr) {
      json.Null();
    } else {
      const HolderTotals& totals = holder->second;
      json.BeginObject();
      json.Key("tid").Number(totals.thread->tid);
      json.Key("comm").TextOrNull(names_[totals.thread->name]);
      json.Key("count").Number(totals.count);
      json.Key("wait_ns").Number(totals.wait_ns);
      json.EndObject();
    }
    if (holder == nullptr || !holder->first) {
      json.Key("holder_stack").Null();
    } else {
      json.Members(JsonStack(Kept(*holder->first), "holder_stack"));
    }
  }

  std::string JsonLine(const LockWaits& row) const {
    JsonBuilder json;
    json.BeginObject();
    json.Key("type").Text(row.is_unexplained ? "unexplained_lock_call" : "lock");
    json.Key("address").TextOrNull(row.address ? fmt::format("{:#x}", *row.address) : "");
    json.Key("name").TextOrNull(row.name);
    json.Key("pid").Number(row.pid);
    json.Key("mode").Text(ModeName(row.mode));
    json.Key("count").Number(row.durations.count());
    json.Key("timed_out").Number(row.timed_out);
    json.Key("still_waiting").Number(row.still_waiting);
    json.Key("wait_ns").BeginObject();
    json.Key("min").Number(row.durations.min_ns());
    json.Key("p50").Number(row.durations.Percentile(50));
    json.Key("p99").Number(row.durations.Percentile(99));
    json.Key("max").Number(row.durations.max_ns());
    json.Key("total").Number(row.total_ns);
    json.EndObject();
    json.Members(JsonStack(Kept(row.stack)));

    const std::vector<Holder> holders = SortedHolders(row);
    AddHolder(holders.empty() ? nullptr : holders.data(), json);
    json.Key("other_holders").BeginArray();
    for (size_t i = 1; i < holders.size(); ++i) {
      AddHolder(&holders[i], json.BeginObject());
      json.EndObject();
    }
    return json.EndArray().EndObject().Line();
  }

  std::string WriteJson() override {
    for (const std::vector<LockWaits>* rows : {&waits_, &unexplained_}) {
      for (const LockWaits& row : std::span(*rows).first(RowsToShow(rows->size())))
        output().Write(JsonLine(row));
    }
    return WaitsJson("waits", SumOf(waits_)) + WaitsJson("unexplained", SumOf(unexplained_)) +
           fmt::format(R"(,"exact":{})", !finder_.has_losses());
  }

  std::vector<Weight> weights() const override { return WeightsOfLocks(); }

  std::vector<WeighedStack> WeighStacks() override {
    if (finder_.has_losses()) OnNotice(LossText());
    std::vector<WeighedStack> stacks;
    for (const LockWaits& row : std::span(waits_).first(RowsToShow(waits_.size()))) {
      const std::string lock = LockText(row);
      stacks.push_back({.stack = row.stack,
                        .labels = {{"lock", lock, JsonString(lock)}},
                        .values = {row.durations.count(), row.total_ns}});
    }
    return stacks;
  }

  std::vector<LockProbe> probes_;
  WaitFinder finder_;
  // The names of threads, each once.
  std::vector<std::string> names_;
  boost::unordered_flat_map<std::string, uint32_t> name_numbers_;
  uint32_t last_name_ = 0;

  std::vector<LockWaits> waits_;
  std::vector<LockWaits> unexplained_;
  bool has_several_processes_ = false;
};

}  // namespace

std::vector<Weight> WeightsOfLocks() {
  return {{.name = "waits"}, {.name = "time", .source = Weight::Source::kTime, .is_time = true}};
}

std::unique_ptr<View> MakeLocksView(const ViewOptions& options, Output& output,
                                    ProfileWriter write_profile) {
  return std::make_unique<LocksView>(options, output, std::move(write_profile));
}

}  // namespace pmud
