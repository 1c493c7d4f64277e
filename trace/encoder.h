// Turns samples into frames, sending each string, module, frame, stack and thread once:
//
//   TraceEncoder encoder(header, frames);
//   encoder.Add(sample);                      // until full()
//   PMUD_TRY(encoder.TakePacket(bytes));
//
// A sample whose stack and thread have been seen allocates nothing.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <span>
#include <string>
#include <vector>

#include "common/result.h"
#include "trace/container.h"
#include "trace/model.h"

namespace pmud {

// Knows the frames that the writer of a trace refers to by small numbers of its own.
class FrameSource {
 public:
  virtual ~FrameSource() = default;

  // The frame's text must stay valid until the next call.
  virtual Frame Describe(uint32_t number) const = 0;
};

inline constexpr uint64_t kUnknownCount = ~uint64_t{0};

struct SampleToEncode {
  uint64_t time_ns = 0;
  uint32_t probe = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t cpu = 0;
  std::string_view comm;
  uint64_t address = 0;
  uint64_t count = 1;
  std::span<const uint64_t> counters;  // one for each of the header's
  std::span<const uint32_t> frames;    // the FrameSource's numbers
  pb::StackEnd stack_end = pb::STACK_END_UNKNOWN;
  std::span<const Value> values;  // one for each field of its probe
  Call call;
  std::optional<Aggregate> aggregate;
};

class TraceEncoder {
 public:
  static constexpr size_t kDefaultResetBytes = size_t{8} << 20;

  // The header must outlive it. Definitions are forgotten once they amount to about `reset_bytes`,
  // and whenever sending them again is cheap beside what has been sent since. So damage to a frame
  // that holds one does not spoil the rest of a recording.
  TraceEncoder(const pb::Header& header, const FrameSource& frames,
               size_t reset_bytes = kDefaultResetBytes);

  void Add(const SampleToEncode& sample);
  void AddNotice(std::string notice);

  bool empty() const { return samples_ == 0 && !batch_.has_header() && batch_.notices().empty(); }

  // TakePacket is due before the next Add.
  bool full() const {
    return samples_ == kMaxSamplesPerPacket || defined_bytes_ > reset_bytes_ ||
           blob_bytes_ > kPacketValueBytes;
  }

  // The first frame holds the header.
  Result<> TakePacket(std::string& frame);

 private:
  struct TextHash {
    using is_transparent = void;
    size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
  };
  using IdTable = boost::unordered_flat_map<std::string, uint32_t, TextHash, std::equal_to<>>;

  template <typename Define>
  uint32_t Intern(IdTable& table, std::string_view key, Define define);
  uint32_t StringId(std::string_view text);
  uint32_t ModuleId(const Frame& frame);
  uint32_t FrameId(uint32_t number);
  uint32_t StackId(const SampleToEncode& sample);
  uint32_t ThreadId(const SampleToEncode& sample);
  void AddValues(const SampleToEncode& sample);
  void AddCall(const Call& call);
  void StartBatch();

  const pb::Header& header_;

  const FrameSource& source_;
  const size_t reset_bytes_;
  const size_t header_bytes_;
  const int counter_count_;
  const bool has_stacks_;
  PacketWriter writer_;

  IdTable strings_;
  IdTable modules_;
  IdTable stacks_;
  IdTable threads_;
  boost::unordered_flat_map<uint32_t, uint32_t> frames_;
  size_t defined_bytes_ = 0;
  size_t stored_bytes_ = 0;  // since the last reset

  // Most samples repeat the thread and the stack of the one before.
  struct Recent {
    std::string key;
    uint32_t id = 0;
  };
  Recent recent_stack_;
  Recent recent_thread_;

  pb::Batch batch_;
  size_t samples_ = 0;
  size_t blob_bytes_ = 0;
  uint64_t last_time_ns_ = 0;
  uint64_t last_address_ = 0;
};

}  // namespace pmud
