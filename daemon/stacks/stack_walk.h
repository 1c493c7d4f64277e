// Steps through a copied stack, one rule at a time. It can follow any rule; ToKernelRule picks out
// those that the kernel's walker can follow to the same result.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "abi/stacks.h"
#include "daemon/stacks/stack_copy.h"
#include "proto/symbolizer.pb.h"
#include "proto/trace.pb.h"

namespace pmud {

class StackWalk {
 public:
  explicit StackWalk(const StackCopy& copy);

  uint64_t pc() const { return pc_; }
  sym::CodePoint::Kind pc_kind() const { return pc_kind_; }

  // Moves to the caller, or says why the walk ends here. `is_last` is for the last frame wanted.
  std::optional<pb::StackEnd> Step(const sym::Rule& rule, bool is_last);

 private:
  using Program = google::protobuf::RepeatedPtrField<sym::Operation>;

  // Frames save many registers and later rules read few, so a saved one is loaded on demand.
  struct Register {
    enum class State { kLost, kKnown, kSaved } state;
    uint64_t value_or_address;
  };

  std::optional<uint64_t> Load(uint64_t address);
  std::optional<uint64_t> ValueOf(uint32_t reg);
  Register Restore(const Program& program, std::optional<uint64_t> cfa);
  std::optional<uint64_t> Evaluate(const Program& program, std::optional<uint64_t> cfa);

  const StackCopy& copy_;
  std::array<Register, PMUD_REGISTERS> registers_{};
  // Working memory, kept here so that it is not cleared for each frame.
  std::array<Register, PMUD_REGISTERS> restored_{};
  std::array<uint64_t, 16> operands_{};
  uint64_t pc_;
  sym::CodePoint::Kind pc_kind_ = sym::CodePoint::KIND_PROBE_SITE;
  bool load_failed_ = false;
};

// All but the key and the frame's number.
std::optional<pmud_rule> ToKernelRule(const sym::Rule& rule);

// For generated code, which has no unwind information but by convention keeps a frame pointer.
const sym::Rule& FramePointerRule();

}  // namespace pmud
