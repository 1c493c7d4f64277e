#include "client/replay/reading/player.h"

#include <algorithm>
#include <compare>
#include <deque>
#include <queue>
#include <set>

#include "trace/why.h"

namespace pmud {
namespace {

using BeforeRead = std::function<Result<>()>;

Result<> PlayOne(Recording& recording, TraceSink& sink, const BeforeRead& before_read) {
  do {
    const bool was_reset = recording.TakeReset();
    if (was_reset) sink.OnReset();
    while (const Sample* sample = recording.Next()) sink.OnSample(*sample);
    for (const std::string& notice : recording.TakeNotices()) sink.OnNotice(notice);
    if (const auto progress = recording.TakeProgress()) sink.OnProgress(*progress);
    if (recording.summary()) sink.OnSummary(*recording.summary());
    PMUD_TRY(before_read());
  } while (recording.NextPacket());
  if (!recording.summary()) sink.OnCutShort();
  return Ok{};
}

// Interleaves the samples of several recordings by time. Each recording has its own ids for threads
// and stacks, so those are copied under new ids.
class Merger {
 public:
  Merger(const std::vector<Recording*>& recordings, const MergedHeader& merged, TraceSink& sink,
         const BeforeRead& before_read)
      : merged_(merged), sink_(sink), before_read_(before_read) {
    for (size_t i = 0; i < recordings.size(); ++i)
      inputs_.push_back({*recordings[i], merged.parts[i]});
  }

  Result<> Run() {
    for (size_t i = 0; i < inputs_.size(); ++i) PMUD_TRY(QueueNextSample(i));
    while (!queue_.empty()) {
      const size_t index = queue_.top().input;
      queue_.pop();
      Deliver(inputs_[index]);
      PMUD_TRY(QueueNextSample(index));
    }
    End();
    return Ok{};
  }

 private:
  // The copies are all dropped once they take about this many machine words.
  static constexpr size_t kMaxCopiedWords = size_t{1} << 20;
  // The rough size of a copy, apart from a stack's frames.
  static constexpr size_t kWordsPerCopy = 16;

  struct Input {
    Recording& recording;
    const MergedHeader::Part& part;
    const Sample* next = nullptr;
    // The copies, by the recording's own ids. Null stands for one that has not been copied yet.
    std::vector<const Thread*> threads;
    std::vector<const Stack*> stacks;
  };

  struct QueuedSample {
    uint64_t end_ns;
    size_t input;

    auto operator<=>(const QueuedSample&) const = default;
  };

  // Queues nothing at the end of the recording.
  Result<> QueueNextSample(size_t index) {
    Input& input = inputs_[index];
    for (;;) {
      input.next = input.recording.Next();
      if (input.next != nullptr) break;
      PassOnNewNotices(input.recording);
      PMUD_TRY(before_read_());
      const bool has_packet = input.recording.NextPacket();
      if (!has_packet) return Ok{};
      const bool was_reset = input.recording.TakeReset();
      if (was_reset) ForgetIds(input);
    }
    queue_.push({input.next->end_ns() + input.part.shift_ns, index});
    return Ok{};
  }

  void PassOnNewNotices(Recording& recording) {
    for (const std::string& notice : recording.TakeNotices()) {
      const bool is_new = seen_notices_.insert(notice).second;
      if (is_new) sink_.OnNotice(recording.name() + ": " + notice);
    }
  }

  static void ForgetIds(Input& input) {
    input.threads.clear();
    input.stacks.clear();
  }

  void DropCopies() {
    sink_.OnReset();
    for (Input& input : inputs_) ForgetIds(input);
    threads_.clear();
    stacks_.clear();
    copied_words_ = 0;
  }

  const Thread* CopyOf(const Thread& own, Input& input) {
    if (own.id >= input.threads.size()) input.threads.resize(own.id + 1);
    if (input.threads[own.id] != nullptr) return input.threads[own.id];
    Thread& copy = threads_.emplace_back(own);
    copy.id = threads_.size();
    if (merged_.has_several_hosts) copy.host = input.recording.header()->origin().host();
    copied_words_ += kWordsPerCopy;
    input.threads[own.id] = &copy;
    return &copy;
  }

  const Stack* CopyOf(const Stack& own, Input& input) {
    if (own.id >= input.stacks.size()) input.stacks.resize(own.id + 1);
    if (input.stacks[own.id] != nullptr) return input.stacks[own.id];
    Stack& copy = stacks_.emplace_back(own);
    copy.id = stacks_.size();
    copied_words_ += kWordsPerCopy + copy.frames.size();
    input.stacks[own.id] = &copy;
    return &copy;
  }

  const Why* CopyOf(const Why& own, Input& input) {
    const auto replace_by_copy = [&](auto*& part) {
      if (part != nullptr) part = CopyOf(*part, input);
    };
    why_ = own;
    for (Wait& wait : why_.waits) {
      replace_by_copy(wait.stack);
      replace_by_copy(wait.waker_thread);
      replace_by_copy(wait.waker_stack);
    }
    for (Activity& activity : why_.profile) replace_by_copy(activity.stack);
    return &why_;
  }

  // Translates the input's next sample into the terms of the merged header, and passes it on.
  void Deliver(Input& input) {
    if (copied_words_ > kMaxCopiedWords) DropCopies();
    const MergedHeader::Part& part = input.part;
    const Sample& own = *input.next;
    Sample sample = own;
    sample.time_ns += part.shift_ns;
    sample.probe += part.first_probe;
    if (sample.call.tail_caller) *sample.call.tail_caller += part.first_probe;
    if (!merged_.header.has_returns()) sample.call = {};
    sample.counters = {};
    for (size_t i = 0; i < part.counters.size(); ++i) {
      if (part.counters[i]) sample.counters[*part.counters[i]] = own.counters[i];
    }
    sample.thread = CopyOf(*own.thread, input);
    sample.stack = own.stack != nullptr ? CopyOf(*own.stack, input) : &no_stack_;
    sample.why = own.why != nullptr && merged_.header.has_why() ? CopyOf(*own.why, input) : nullptr;
    sink_.OnSample(sample);
  }

  // The summaries add up. If one is missing, so is the total.
  void End() {
    pb::Summary all;
    for (const Input& input : inputs_) {
      if (!input.recording.summary()) {
        sink_.OnCutShort();
        return;
      }
      const pb::Summary& own = *input.recording.summary();
      all.set_hits(all.hits() + own.hits());
      all.set_samples(all.samples() + own.samples());
      all.set_lost(all.lost() + own.lost());
      all.set_damaged(all.damaged() + own.damaged());
      all.set_skipped(all.skipped() + own.skipped());
      all.set_untraced_children(all.untraced_children() + own.untraced_children());
      all.set_late_processes(all.late_processes() + own.late_processes());
      all.set_copied_stacks(all.copied_stacks() + own.copied_stacks());
      all.set_end_time_ns(std::max(all.end_time_ns(), own.end_time_ns() + input.part.shift_ns));
      AddShare(own.engines().patch(), *all.mutable_engines()->mutable_patch());
      AddShare(own.engines().uprobe(), *all.mutable_engines()->mutable_uprobe());
      if (own.command_status() != 0) all.set_command_status(own.command_status());
    }
    if (!std::ranges::all_of(inputs_, HasEngineShares)) all.clear_engines();
    sink_.OnSummary(all);
  }

  static bool HasEngineShares(const Input& input) {
    return input.recording.summary()->has_engines();
  }

  // Recordings that are merged usually have the same functions.
  static void AddShare(const pb::EngineShares::Share& own, pb::EngineShares::Share& all) {
    all.set_functions(std::max(all.functions(), own.functions()));
    all.set_hits(all.hits() + own.hits());
  }

  const MergedHeader& merged_;
  TraceSink& sink_;
  const BeforeRead& before_read_;
  std::vector<Input> inputs_;
  // The next sample of each input, with the earliest on top.
  std::priority_queue<QueuedSample, std::vector<QueuedSample>, std::greater<>> queue_;
  std::deque<Thread> threads_;
  std::deque<Stack> stacks_;
  Why why_;
  // It stands in for the stacks of a recording that has none.
  const Stack no_stack_{.end = pb::STACK_END_MAX_STACK};
  size_t copied_words_ = 0;
  std::set<std::string> seen_notices_;
};

}  // namespace

Result<> Play(const std::vector<Recording*>& recordings, const MergedHeader& merged,
              TraceSink& sink, const BeforeRead& before_read) {
  sink.OnHeader(merged.header);
  for (const std::string& notice : merged.notices) sink.OnNotice(notice);
  if (recordings.size() == 1) return PlayOne(*recordings[0], sink, before_read);
  return Merger(recordings, merged, sink, before_read).Run();
}

}  // namespace pmud
