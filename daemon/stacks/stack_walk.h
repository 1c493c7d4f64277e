// Unwinds a copy of a thread's stack, one frame at a time.
//
// For each code location, the symbolizer turns DWARF's call frame information into a sym::Rule.
// That says how to compute the frame's canonical frame address (CFA), and from it the caller's
// registers.
//
//   StackWalk walk(copy);
//   std::optional<pb::StackEnd> end;
//   while (!end) end = walk.Step(RuleAt(walk.pc()), /*is_last=*/false);
//
// StackWalk can run any rule, and trusts none. The walker in BPF knows only a few simple forms, and
// ToKernelRule picks out the rules that it can follow to the same result.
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
  explicit StackWalk(const StackCopy& copy,
                     sym::CodePoint::Kind first_kind = sym::CodePoint::KIND_PROBE_SITE);

  // The current frame's program counter, and how the thread came to be there.
  uint64_t pc() const { return pc_; }
  sym::CodePoint::Kind pc_kind() const { return pc_kind_; }
  // A register of the current frame, unless it is lost.
  std::optional<uint64_t> ValueOf(uint32_t reg);
  const StackCopy& copy() const { return copy_; }
  // Its stack pointer, or 0 if that is lost.
  uint64_t sp() { return ValueOf(PMUD_REG_SP).value_or(0); }

  // Moves to the caller's frame, or returns why the walk ends here. `rule` is the one for pc().
  // `is_last` says that no further frame is wanted.
  std::optional<pb::StackEnd> Step(const sym::Rule& rule, bool is_last);

 private:
  using Program = google::protobuf::RepeatedPtrField<sym::Operation>;

  // Frames save many registers and later rules read few, so a saved one is loaded only on demand.
  struct Register {
    enum class State { kLost, kKnown, kSaved } state;
    uint64_t value_or_address;  // If it is kSaved, this is its address on the stack.
  };

  static Register KnownOrLost(std::optional<uint64_t> value);
  void RestoreCallersRegisters(const sym::Rule& rule);
  std::optional<uint64_t> Load(uint64_t address);
  Register Restore(const Program& program, std::optional<uint64_t> cfa);
  // Runs a program for the stack machine of sym::Operation. Returns nothing if it is malformed or
  // needs something that is unknown.
  std::optional<uint64_t> Evaluate(const Program& program, std::optional<uint64_t> cfa);

  const StackCopy& copy_;
  std::array<Register, PMUD_REGISTERS> registers_{};
  // These two are scratch memory. They are kept here so that they are not cleared for each frame.
  std::array<Register, PMUD_REGISTERS> restored_{};
  std::array<uint64_t, 16> operands_{};
  uint64_t pc_;
  sym::CodePoint::Kind pc_kind_;
  bool load_failed_ = false;  // A word was needed that is not in the copy.
};

// Returns the rule in the kernel's form, if it has one. The caller sets its key and frame number.
std::optional<pmud_rule> ToKernelRule(const sym::Rule& rule);

// The rule for generated code, which has no unwind tables but by convention keeps a frame pointer.
const sym::Rule& FramePointerRule();

}  // namespace pmud
