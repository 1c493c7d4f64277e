// What the symbolizer needs to know of machine code, and of what the kernel does with a probe on
// it. One file for each processor implements this.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace pmud {

extern const uint16_t kElfMachine;
extern const std::string_view kProcessorName;

// Registers by their DWARF numbers.
struct RegisterNumbers {
  uint32_t count;
  uint32_t sp;
  uint32_t fp;
  uint32_t pc;
};
extern const RegisterNumbers kRegisters;

struct Instruction {
  enum class Flow { kNext, kCall, kJump, kIndirectJump, kReturn };

  uint64_t address = 0;
  uint64_t end = 0;
  std::string_view mnemonic;
  Flow flow = Flow::kNext;
  std::optional<uint64_t> target;  // of a direct call or jump

  // Why no probe may sit here. Empty if one may.
  std::string_view hazard;

  // The kernel emulates it, which costs a quarter of the single step that the others need.
  bool is_emulated = false;

  // A landing pad or padding.
  bool does_nothing = false;

  // It goes on to the next instruction, and changes neither memory nor an integer argument.
  bool keeps_arguments = false;
  bool reads_memory = false;

  // The comparison by which a Go function decides to grow its stack and start again.
  bool is_go_stack_check = false;
};

// `code` begins at `address`. Go passes arguments in more registers than C.
std::optional<Instruction> Decode(std::string_view code, uint64_t address, bool is_go = false);

// Faster, for whole functions: fills in only `address`, `end`, `flow` and `target`.
std::optional<Instruction> DecodeFlow(std::string_view code, uint64_t address);

// Whether a function that begins with `code` first sets up a frame pointer, and if so, where the
// instructions that do it end: the one that saves the old value, and the one that sets the new.
struct FrameSetup {
  uint64_t saved_at;
  uint64_t set_at;
};
std::optional<FrameSetup> FindFrameSetup(std::string_view code, uint64_t address);

// Bytes that would be a direct jump or call if an instruction began there. Finding them needs no
// decoding, and finds every real one.
struct PossibleBranch {
  uint64_t target;
  uint64_t source;  // inside the instruction

  auto operator<=>(const PossibleBranch&) const = default;
};
enum class Reach { kShort, kLong };
extern const uint64_t kShortReachBytes;
std::vector<PossibleBranch> FindPossibleBranches(std::string_view code, uint64_t address,
                                                 Reach reach);

}  // namespace pmud
