#include "client/replay/reading/player.h"

#include <compare>
#include <queue>
#include <set>

#include "client/replay/reading/sample_translator.h"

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

// Interleaves the samples of several recordings by time.
class Merger {
 public:
  Merger(const std::vector<Recording*>& recordings, const MergedHeader& merged, TraceSink& sink,
         const BeforeRead& before_read)
      : translator_(merged, sink), sink_(sink), before_read_(before_read) {
    for (size_t i = 0; i < recordings.size(); ++i)
      inputs_.push_back({*recordings[i], merged.parts[i]});
  }

  Result<> Run() {
    for (size_t i = 0; i < inputs_.size(); ++i) PMUD_TRY(QueueNextSample(i));
    while (!queue_.empty()) {
      const size_t index = queue_.top().input;
      queue_.pop();
      translator_.Deliver(index, *inputs_[index].next);
      PMUD_TRY(QueueNextSample(index));
    }
    End();
    return Ok{};
  }

 private:
  struct Input {
    Recording& recording;
    const MergedHeader::Part& part;
    const Sample* next = nullptr;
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
      if (was_reset) translator_.ForgetIds(index);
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

  // The summaries add up. If one is missing, so is the total.
  void End() {
    std::vector<pb::Summary> summaries;
    for (const Input& input : inputs_) {
      if (!input.recording.summary()) {
        sink_.OnCutShort();
        return;
      }
      summaries.push_back(*input.recording.summary());
    }
    sink_.OnSummary(translator_.AddUp(summaries));
  }

  SampleTranslator translator_;
  TraceSink& sink_;
  const BeforeRead& before_read_;
  std::vector<Input> inputs_;
  // The next sample of each input, with the earliest on top.
  std::priority_queue<QueuedSample, std::vector<QueuedSample>, std::greater<>> queue_;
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
