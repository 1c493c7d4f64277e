// Turns samples into packets, for the socket or for a recording.
//
// Most samples repeat a thread and a stack that have been seen before. So each string, module,
// frame, stack and thread is defined once, and samples refer to it by id. Adding a sample whose
// stack and thread are already defined allocates nothing.
//
//   TraceEncoder encoder(header, frame_source);
//   for (const SampleToEncode& sample : samples) {
//     encoder.Add(sample);
//     if (!encoder.full()) continue;
//     PMUD_TRY(encoder.TakePacket(packet));
//     Send(packet);
//   }
//
// Now and then the encoder resets: it forgets all definitions and repeats the header. The packets
// from one reset to the next are an epoch, which can be decoded without any that came before.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "trace/container.h"
#include "trace/field_layout.h"
#include "trace/model.h"
#include "trace/plain_samples.h"
#include "trace/sample_columns.h"

namespace pmud {

// The encoder's caller gives a stack as a list of frame numbers of its own choosing. The encoder
// asks this interface what a number means when it first meets it in an epoch.
class FrameSource {
 public:
  virtual ~FrameSource() = default;

  // The frame's text must stay valid until the next call.
  virtual Frame Describe(uint32_t number) const = 0;
};

// In SampleToEncode::counters, this stands for a count that could not be read.
inline constexpr uint64_t kUnknownCount = ~uint64_t{0};

// A caller that has a name for each stack can save the encoder from comparing their frames.
struct StackName {
  uint64_t name = 0;  // 0 is none.
  // If this is not 0, the encoder has the stack, and the sample needs no frames.
  uint32_t id = 0;
};

// See trace/why_to_encode.h.
struct StackToEncode;
struct WaitToEncode;
struct WhyToEncode;

// See Sample in trace/model.h for the meaning of the fields.
struct SampleToEncode {
  uint64_t time_ns = 0;
  uint32_t probe = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t cpu = 0;
  std::string_view comm;
  uint64_t address = 0;
  uint64_t count = 1;
  std::span<const uint64_t> counters;  // There is one for each of the header's counters.
  std::span<const uint32_t> frames;    // These are the FrameSource's numbers.
  pb::StackEnd stack_end = pb::STACK_END_UNKNOWN;
  std::span<const Value> values;  // There is one for each field of its probe.
  Call call;
  std::optional<Aggregate> aggregate;
  // It is null for a call that ran all the time and was never sampled.
  const WhyToEncode* why = nullptr;
  const ContainerName* container = nullptr;  // It is null if there is none.
  // The caller knows that pid, tid, comm and container are those of the sample before. This saves
  // a lookup.
  bool repeats_thread = false;
  StackName stack_name;
};

class TraceEncoder {
 public:
  static constexpr size_t kDefaultResetBytes = size_t{8} << 20;

  // `header` and `frames` must outlive the encoder. It resets when its definitions take about
  // `reset_bytes`. It also resets whenever defining them again is cheap compared with what it has
  // sent since, so that one damaged packet does not spoil the rest of a recording.
  TraceEncoder(const pb::Header& header, const FrameSource& frames,
               size_t reset_bytes = kDefaultResetBytes);

  // Only for a merged trace: the threads that are added from now on are those of this host.
  void SetHost(std::string_view host) { host_ = host; }
  void Add(const SampleToEncode& sample);
  // This is much quicker than to add them one by one. They must be no more than room_for_samples().
  void AddAll(const PlainSamples& plain);
  void AddNotice(std::string notice);
  // It speaks of the samples up to the end of the packet, so TakePacket should come next.
  void SetProgress(pb::Progress progress) { *batch_.mutable_progress() = std::move(progress); }

  bool empty() const { return samples_ == 0 && !batch_.has_header() && batch_.notices().empty(); }

  // The result holds until the next TakePacket.
  StackName FindStack(uint64_t name) const {
    const auto found = stacks_by_name_.find(name);
    return {name, found == stacks_by_name_.end() ? 0 : found->second};
  }

  size_t room_for_samples() const { return full() ? 0 : kMaxSamplesPerPacket - samples_; }

  // If this is true, TakePacket must be called before the next Add.
  bool full() const {
    return samples_ == kMaxSamplesPerPacket || defined_bytes_ > reset_bytes_ ||
           blob_bytes_ > kPacketValueBytes;
  }

  // Overwrites `packet` with all that was added since the last call. The first has the header.
  Result<> TakePacket(std::string& packet);

 private:
  struct TextHash {
    using is_transparent = void;
    size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
  };
  using IdTable = boost::unordered_flat_map<std::string, uint32_t, TextHash, std::equal_to<>>;

  struct StackView {
    std::span<const uint32_t> frames;
    pb::StackEnd end;
  };
  struct StackKey {
    std::vector<uint32_t> frames;
    pb::StackEnd end;

    operator StackView() const { return {frames, end}; }  // NOLINT(google-explicit-constructor)
  };
  struct StackHash {
    using is_transparent = void;
    size_t operator()(StackView stack) const;
  };
  struct StackEquals {
    using is_transparent = void;
    bool operator()(StackView a, StackView b) const;
  };

  // Returns the id of `key`. If it has none yet, it gets one, and `define` adds it to the batch.
  template <typename Define>
  uint32_t Intern(IdTable& table, std::string_view key, Define define);
  uint32_t StringId(std::string_view text);
  uint32_t ModuleId(const Frame& frame);
  uint32_t FrameId(uint32_t number);
  uint32_t StackId(const SampleToEncode& sample);
  uint32_t DefineStack(StackView stack);
  uint32_t ThreadId(uint32_t pid, uint32_t tid, std::string_view comm,
                    const ContainerName* container = nullptr);
  void AddValues(const SampleToEncode& sample);
  void AddCall(const Call& call);
  void AddAggregate(const Aggregate& aggregate);
  // These three are in why_encoding.cc.
  void AddWhy(const WhyToEncode& why);
  void EncodeWait(const WaitToEncode& wait, pb::Wait& out);
  uint32_t StackId(const StackToEncode& stack);
  void AddPlainValues(std::span<const PlainSample> samples);
  void AddPlainCalls(std::span<const PlainSample> samples);
  void StartBatch();
  bool IsResetDue() const;
  void StartEpoch();

  const pb::Header& header_;
  const FrameSource& source_;
  const size_t reset_bytes_;
  const size_t header_bytes_;
  const bool has_stacks_;
  const bool has_returns_;
  std::vector<FieldLayout> fields_;  // By probe.
  bool has_fields_ = false;
  PacketWriter writer_;

  IdTable strings_;
  IdTable modules_;
  IdTable threads_;
  boost::unordered_flat_map<StackKey, uint32_t, StackHash, StackEquals> stacks_;
  boost::unordered_flat_map<uint64_t, uint32_t> stacks_by_name_;
  boost::unordered_flat_map<uint32_t, uint32_t> frames_;
  // The size of this epoch's definitions, and of its finished packets.
  size_t defined_bytes_ = 0;
  size_t stored_bytes_ = 0;

  // That of the last sample, or 0 at the start of an epoch.
  uint32_t thread_id_ = 0;
  std::string thread_key_;
  std::string host_;

  // The packet that is being filled. Its samples are not in `batch_`, but in `columns_`.
  pb::Batch batch_;
  SampleColumns columns_;
  std::string content_;
  size_t samples_ = 0;
  size_t blob_bytes_ = 0;
  uint64_t last_time_ns_ = 0;
  uint64_t last_address_ = 0;
};

}  // namespace pmud
