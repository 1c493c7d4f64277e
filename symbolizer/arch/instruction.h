// Decodes machine code into what is needed to place a probe: where control goes next, whether the
// kernel can probe the instruction safely, and what it does to the function's arguments.
//
//   const std::optional<Instruction> first = Decode(file.CodeAt(address), address);
//   if (first && first->hazard.empty()) { /* A probe may sit here. */ }
//
// instruction_x86.cc and instruction_arm64.cc implement this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbolizer/arch/processor.h"

namespace pmud {

// The value base + index * scale + displacement, where base and index are registers. The pc stands
// for the address of the instruction itself, not that of the next one.
struct Sum {
  std::optional<uint32_t> base;
  std::optional<uint32_t> index;
  uint32_t scale = 0;
  int64_t displacement = 0;
};

struct Instruction {
  enum class Flow {
    kNext,  // It goes on to the next instruction.
    kCall,
    kJump,  // A direct jump, with or without a condition.
    kIndirectJump,
    kReturn,
    kStop,  // It traps, as ud2 and brk do.
  };

  uint64_t address = 0;
  uint64_t end = 0;
  // On arm64 this is set only if there is a hazard.
  std::string_view mnemonic;
  Flow flow = Flow::kNext;
  // Where a direct call or jump leads.
  std::optional<uint64_t> destination;

  // A jump's condition, as a truth table: bit n says whether it is taken when the processor's
  // flags, packed into five bits, are n. It is 0 if the flags do not decide that.
  uint32_t taken_when = 0;
  static constexpr uint32_t kAlways = ~uint32_t{0};
  // For a jump that tests a register: the fifth flag is whether the register has any of these bits.
  uint32_t tested_register = 0;
  uint64_t tested_bits = 0;

  // Where an indirect jump leads or, with `loads_destination`, where it loads that address from.
  Sum indirect_destination;
  bool loads_destination = false;
  // The compiler marked it as the jump of a switch.
  bool is_switch = false;

  // An address in the file that it reads or computes.
  std::optional<uint64_t> refers_to;
  // It puts that address into the link register.
  bool sets_return_address = false;
  // The fixed address of the table that it indexes, in code that is not position-independent.
  std::optional<uint64_t> table;
  // It raises the stack pointer, as an epilogue does.
  bool releases_stack = false;
  // The register to which it adds another, as a switch does to turn an offset into an address.
  std::optional<uint32_t> adds_to;

  // Why no probe may sit here. Empty if one may.
  std::string_view hazard;

  // The kernel emulates it, which costs a fraction of the single step that the others need.
  bool is_emulated = false;

  // It is padding, or only marks a valid destination for indirect branches, as endbr64 and bti do.
  bool does_nothing = false;

  // It goes on to the next instruction, and changes neither memory nor an integer argument.
  bool keeps_arguments = false;
  bool reads_memory = false;
  // By how many bytes it lowers the stack pointer. This is known only if it keeps the arguments.
  int32_t stack_growth = 0;

  // It is the comparison by which a Go function decides to grow its stack and start again.
  bool is_go_stack_check = false;
};

// Decodes the first instruction of `code`, which begins at `address`. Returns nothing if the bytes
// are no instruction. `is_go` matters because Go passes arguments in more registers than C.
std::optional<Instruction> Decode(std::string_view code, uint64_t address, bool is_go = false);

// A faster Decode, for scanning whole functions. It fills in only `address`, `end`, `flow` and
// `destination`.
std::optional<Instruction> DecodeFlow(std::string_view code, uint64_t address);

// The first instruction of `code` as text, or "?".
std::string Disassemble(std::string_view code, uint64_t address);

// If `code` begins with a PLT stub, returns the address of the GOT entry that it jumps through.
std::optional<uint64_t> GotEntryOfStub(std::string_view code, uint64_t address);

// Bytes that would be a direct jump or call if an instruction began there. Looking for these needs
// no decoding, so it is fast enough for a whole file. It finds every real branch, and some that are
// not real.
struct PossibleBranch {
  uint64_t destination;
  uint64_t source;  // An address inside the instruction.

  auto operator<=>(const PossibleBranch&) const = default;
};

// Short branches lead at most kShortReachBytes away, so only nearby code need be searched for them.
enum class Reach { kShort, kLong };
extern const uint64_t kShortReachBytes;

std::vector<PossibleBranch> FindPossibleBranches(std::string_view code, uint64_t address,
                                                 Reach reach);

}  // namespace pmud
