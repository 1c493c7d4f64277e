#include "client/replay/reading/player.h"

#include <deque>
#include <queue>
#include <set>

namespace pmud {
namespace {

using BetweenPackets = std::function<Result<>()>;

Result<> PlayOne(Recording& recording, TraceSink& sink, const BetweenPackets& between_frames) {
  do {
    if (recording.TakeReset()) sink.OnReset();
    while (const Sample* sample = recording.Next()) sink.OnSample(*sample);
    for (const std::string& notice : recording.TakeNotices()) sink.OnNotice(notice);
    if (recording.summary()) sink.OnSummary(*recording.summary());
    PMUD_TRY(between_frames());
  } while (recording.NextPacket());
  if (!recording.summary()) sink.OnCutShort();
  return Ok{};
}

// Each recording has ids of its own, so its threads and stacks are copied under new ones.
class Merger {
 public:
  Merger(const std::vector<Recording*>& recordings, const MergedHeader& merged, TraceSink& sink,
         const BetweenPackets& between_frames)
      : merged_(merged), sink_(sink), between_frames_(between_frames) {
    for (size_t i = 0; i < recordings.size(); ++i)
      inputs_.push_back({*recordings[i], merged.parts[i]});
  }

  Result<> Run() {
    for (size_t i = 0; i < inputs_.size(); ++i) PMUD_TRY(Advance(i));
    while (!queue_.empty()) {
      const size_t index = queue_.top().second;
      queue_.pop();
      Deliver(inputs_[index]);
      PMUD_TRY(Advance(index));
    }
    End();
    return Ok{};
  }

 private:
  static constexpr size_t kMaxCopiedWords = size_t{1} << 20;
  static constexpr size_t kWordsPerCopy = 16;

  struct Input {
    Recording& recording;
    const MergedHeader::Part& part;
    const Sample* next = nullptr;
    std::vector<const Thread*> threads;  // by their own ids
    std::vector<const Stack*> stacks;
  };

  Result<> Advance(size_t index) {
    Input& input = inputs_[index];
    while ((input.next = input.recording.Next()) == nullptr) {
      for (const std::string& notice : input.recording.TakeNotices()) {
        if (told_.insert(notice).second) sink_.OnNotice(input.recording.name() + ": " + notice);
      }
      PMUD_TRY(between_frames_());
      if (!input.recording.NextPacket()) return Ok{};
      if (input.recording.TakeReset()) Forget(input);
    }
    queue_.emplace(input.next->end_ns() + input.part.shift_ns, index);
    return Ok{};
  }

  static void Forget(Input& input) {
    input.threads.clear();
    input.stacks.clear();
  }

  template <typename T>
  T* CopyIfNew(const T& own, std::vector<const T*>& known, std::deque<T>& copies) {
    if (own.id >= known.size()) known.resize(own.id + 1);
    if (known[own.id] != nullptr) return nullptr;
    T& copy = copies.emplace_back(own);
    copy.id = copies.size();
    known[own.id] = &copy;
    copied_words_ += kWordsPerCopy;
    return &copy;
  }

  void Deliver(Input& input) {
    if (copied_words_ > kMaxCopiedWords) {
      sink_.OnReset();
      for (Input& each : inputs_) Forget(each);
      threads_.clear();
      stacks_.clear();
      copied_words_ = 0;
    }
    const Sample& own = *input.next;
    Sample sample = own;
    sample.time_ns += input.part.shift_ns;
    sample.probe += input.part.first_probe;
    if (sample.call.tail_caller) *sample.call.tail_caller += input.part.first_probe;
    if (!merged_.header.has_returns()) sample.call = {};
    sample.counters = {};
    for (size_t i = 0; i < input.part.counters.size(); ++i) {
      if (input.part.counters[i] >= 0) sample.counters[input.part.counters[i]] = own.counters[i];
    }
    Thread* thread = CopyIfNew(*own.thread, input.threads, threads_);
    if (thread != nullptr && merged_.has_several_hosts)
      thread->host = input.recording.header()->origin().host();
    sample.thread = input.threads[own.thread->id];
    if (own.stack != nullptr) {
      if (const Stack* copy = CopyIfNew(*own.stack, input.stacks, stacks_))
        copied_words_ += copy->frames.size();
    }
    sample.stack = own.stack != nullptr ? input.stacks[own.stack->id] : &no_stack_;
    sink_.OnSample(sample);
  }

  void End() {
    pb::Summary all;
    for (const Input& input : inputs_) {
      if (!input.recording.summary()) return sink_.OnCutShort();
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
      if (own.command_status() != 0) all.set_command_status(own.command_status());
    }
    sink_.OnSummary(all);
  }

  const MergedHeader& merged_;
  TraceSink& sink_;
  const BetweenPackets& between_frames_;
  std::vector<Input> inputs_;
  using Turn = std::pair<uint64_t, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> queue_;
  std::deque<Thread> threads_;
  std::deque<Stack> stacks_;
  const Stack no_stack_{.end = pb::STACK_END_MAX_STACK};
  size_t copied_words_ = 0;
  std::set<std::string> told_;
};

}  // namespace

Result<> Play(const std::vector<Recording*>& recordings, const MergedHeader& merged,
              TraceSink& sink, const BetweenPackets& between_frames) {
  sink.OnHeader(merged.header);
  for (const std::string& notice : merged.notices) sink.OnNotice(notice);
  if (recordings.size() == 1) return PlayOne(*recordings[0], sink, between_frames);
  return Merger(recordings, merged, sink, between_frames).Run();
}

}  // namespace pmud
