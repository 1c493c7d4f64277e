// Turns packets back into samples, for a live trace and for a replay alike:
//
//   TraceDecoder decoder(sink);
//   for (std::string_view packet : packets) PMUD_TRY(decoder.Decode(packet));
//
// A recording may come from anywhere, so every id, length and size is checked. No sample reaches
// the sink unless its whole packet is valid.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "trace/container.h"
#include "trace/model.h"
#include "trace/why.h"

namespace pmud {

class TraceDecoder {
 public:
  explicit TraceDecoder(TraceSink& sink) : sink_(sink) {}

  // Passes everything in a packet to the sink.
  Result<> Decode(std::string_view packet);

  // These three do the same in steps, for a reader that wants to pull the samples itself. Call
  // Load, then Next until it returns null, then FinishPacket for the notices and the summary. A
  // sample is valid until the next call of Next, and what it points to until the next call of Load.
  Result<> Load(std::string_view packet);
  const Sample* Next();
  void FinishPacket();

  // Tells the decoder that the packets before `sequence` are lost. From here on it leaves out
  // samples whose thread or stack was defined in them. If the header was lost too, it leaves out
  // whole packets until one has a copy of it. The summary counts all missing samples as lost.
  void SkipTo(uint32_t sequence);

  bool has_header() const { return has_header_; }
  bool has_summary() const { return has_summary_; }
  uint32_t next_sequence() const { return sequence_; }
  // The content of the packet that was loaded last.
  const pb::Batch& batch() const { return batch_; }

 private:
  // The definitions of one kind, by id. Entry 0 stands for unknown.
  template <typename T>
  struct Table {
    // Entries point to each other, so they must not move as the table grows.
    std::deque<T> entries{1};
    // An entry is lost if it, or something that it refers to, was defined in a lost packet.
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

  // How far Next has come in the loaded packet.
  struct Cursor {
    int end = 0;
    int sample = 0;
    int aggregate = 0;
    int why = 0;
    size_t value = 0;
  };

  Result<> TakeHeader(const pb::Header& header);
  void PassOnProgress();
  void Reset();
  // Whether the first ids of `definitions` follow on from those in the tables.
  bool Continues(const pb::Definitions& definitions) const;
  // Makes the tables fit the first packet after a gap, by marking the skipped ids as lost.
  Result<> BridgeGap();
  // Fails if the tables would grow past their limit.
  Result<> Reserve(size_t bytes);
  Result<> Define(const pb::Definitions& definitions);
  Result<> DefineFrame(const pb::Frame& frame);
  Result<> DefineStack(const pb::Stack& stack);
  Result<> DefineThread(const pb::Thread& thread);
  Result<> Check(const pb::Samples& samples) const;
  bool HasRightColumnLengths(const pb::Samples& samples) const;
  Result<> ReadValues(const pb::Samples& samples);
  void ReadSample(const pb::Samples& samples, int i);
  bool NeedsLostDefinition(const pb::Samples& samples, int i) const;
  // These are in why_decoding.cc.
  Result<> CheckWhys(const pb::Samples& samples) const;
  bool HasDefinedIds(const pb::Wait& wait) const;
  void ReadWhy(const pb::Samples& samples, int i);
  void ReadWhyParts(const pb::Why& encoded);
  Wait ReadWait(const pb::Wait& encoded) const;
  const Stack* StackOrNull(uint32_t id) const;

  TraceSink& sink_;
  PacketReader reader_;
  pb::Batch batch_;
  Tables tables_;
  // Views keep pointing to these after a reset.
  std::set<std::string> hosts_;
  uint32_t sequence_ = 0;
  uint32_t epoch_ = 0;
  bool is_after_gap_ = false;  // No packet has been loaded since the last SkipTo.
  bool has_had_gap_ = false;
  bool has_header_ = false;
  bool has_summary_ = false;
  uint64_t delivered_ = 0;

  // What the header says.
  bool has_stacks_ = false;
  bool has_returns_ = false;
  bool has_why_ = false;
  bool has_fields_ = false;
  std::vector<std::vector<bool>> blob_fields_;  // IsBlob for each field of each probe.
  int counter_count_ = 0;

  // The state of the loaded packet.
  std::vector<Value> values_;
  Sample sample_;
  Why why_;
  Cursor cursor_;
};

}  // namespace pmud
