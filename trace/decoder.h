// Turns frames back into samples. The frames may come from anywhere, so every id, length and size
// is checked, and no sample of a frame reaches the sink unless all of the frame is sound.
#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "common/result.h"
#include "trace/container.h"
#include "trace/model.h"

namespace pmud {

class TraceDecoder {
 public:
  explicit TraceDecoder(TraceSink& sink) : sink_(sink) {}

  // Gives all of a frame to the sink.
  Result<> Decode(std::string_view frame);

  // The same in steps, for a reader that takes the samples itself. A sample lasts until the next
  // call of Next, and what it points to until the next call of Load.
  Result<> Load(std::string_view frame);
  const Sample* Next();
  void FinishPacket();

  // The frames before this one are gone. From here on, samples whose thread or stack was defined in
  // those are left out, and so are whole frames until one has the header. The summary counts all
  // that are missing as lost.
  void SkipTo(uint32_t sequence);

  bool has_header() const { return has_header_; }
  bool has_summary() const { return has_summary_; }
  uint32_t next_sequence() const { return sequence_; }
  // The last frame's.
  const pb::Batch& batch() const { return batch_; }

 private:
  // Entry 0 stands for unknown. A deque, because entries point to each other.
  template <typename T>
  struct Table {
    std::deque<T> entries{1};
    std::vector<bool> is_lost{false};

    uint32_t size() const { return is_lost.size(); }
    void Add(T entry, bool is_entry_lost = false) {
      entries.push_back(std::move(entry));
      is_lost.push_back(is_entry_lost);
    }
  };
  struct Tables {
    Table<std::string> strings;
    Table<pb::Module> modules;
    Table<Frame> frames;
    Table<Stack> stacks;
    Table<Thread> threads;
    size_t bytes = 0;
  };

  Result<> TakeHeader(const pb::Header& header);
  void Reset();
  bool Continues(const pb::Definitions& definitions) const;
  Result<> BridgeGap();
  Result<> Reserve(size_t bytes);
  Result<> Define(const pb::Definitions& definitions);
  Result<> DefineFrame(const pb::Frame& frame);
  Result<> DefineStack(const pb::Stack& stack);
  Result<> Check(const pb::Samples& samples) const;
  Result<> ReadValues(const pb::Samples& samples);
  void ReadSample(const pb::Samples& samples, int i);

  TraceSink& sink_;
  PacketReader reader_;
  pb::Batch batch_;
  Tables tables_;
  uint32_t sequence_ = 0;
  uint32_t epoch_ = 0;
  bool is_after_gap_ = false;
  bool has_had_gap_ = false;
  bool has_header_ = false;
  bool has_summary_ = false;
  bool has_stacks_ = false;
  bool has_returns_ = false;
  bool has_fields_ = false;
  std::vector<std::vector<bool>> blob_fields_;  // by probe and field
  int counter_count_ = 0;
  uint64_t delivered_ = 0;

  // Of the frame that is loaded.
  std::vector<Value> values_;
  Sample sample_;
  struct Cursor {
    int end = 0;
    int sample = 0;
    int aggregate = 0;
    size_t value = 0;
  } cursor_;
};

}  // namespace pmud
