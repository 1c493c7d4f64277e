// What the symbolizer needs to know of machine code, and of what the kernel does with a probe on
// it. One file for each processor implements this.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

extern const uint16_t kElfMachine;
extern const std::string_view kProcessorName;

// 0 where instructions differ in length.
extern const uint64_t kFixedInstructionBytes;

// Registers by their DWARF numbers.
struct RegisterNumbers {
  uint32_t count;
  uint32_t sp;
  uint32_t fp;
  uint32_t pc;
  // Where a call leaves its return address, unless that is on the stack.
  std::optional<uint32_t> link;
};
extern const RegisterNumbers kRegisters;

// Those that hold the first integer arguments, in order. The rest are on the stack.
std::span<const uint32_t> ArgumentRegisters(bool is_go);
// What a call puts on the stack.
extern const int64_t kReturnAddressBytes;

// A general register, or a part of one, as the assembler names it.
struct NamedRegister {
  uint32_t number;
  uint32_t low_bit;
};
std::optional<NamedRegister> RegisterNamed(std::string_view name);

// base + index * scale + displacement. The pc is the address of the instruction itself.
struct Sum {
  std::optional<uint32_t> base;
  std::optional<uint32_t> index;
  uint32_t scale = 0;
  int64_t displacement = 0;
};

struct Instruction {
  enum class Flow { kNext, kCall, kJump, kIndirectJump, kReturn, kStop };

  uint64_t address = 0;
  uint64_t end = 0;
  std::string_view mnemonic;
  Flow flow = Flow::kNext;
  std::optional<uint64_t> target;  // of a direct call or jump

  // Of a jump, as in sym::Exit. 0 if that cannot be told from the flags.
  uint32_t taken_when = 0;
  uint32_t tested = 0;
  uint64_t tested_bits = 0;
  static constexpr uint32_t kAlways = ~uint32_t{0};

  // Of an indirect jump: its target, or where that is loaded from.
  Sum destination;
  bool loads_destination = false;
  // It is marked as the jump of a switch.
  bool is_switch = false;

  // An address in the file that it reads or computes.
  std::optional<uint64_t> refers_to;
  // The fixed address that it indexes from, in code that is not position-independent.
  std::optional<uint64_t> table;
  // It raises the stack pointer, as an epilogue does.
  bool releases_stack = false;
  // The register to which it adds another, as a switch does to get its target from a table.
  std::optional<uint32_t> adds_to;

  // Why no probe may sit here. Empty if one may.
  std::string_view hazard;

  // The kernel emulates it, which costs a quarter of the single step that the others need.
  bool is_emulated = false;

  // A landing pad or padding.
  bool does_nothing = false;

  // It goes on to the next instruction, and changes neither memory nor an integer argument.
  bool keeps_arguments = false;
  bool reads_memory = false;
  int32_t stack_growth = 0;  // if it keeps the arguments

  // The comparison by which a Go function decides to grow its stack and start again.
  bool is_go_stack_check = false;
};

// `code` begins at `address`. Go passes arguments in more registers than C.
std::optional<Instruction> Decode(std::string_view code, uint64_t address, bool is_go = false);

// Faster, for whole functions: fills in only `address`, `end`, `flow` and `target`.
std::optional<Instruction> DecodeFlow(std::string_view code, uint64_t address);

std::string Disassemble(std::string_view code, uint64_t address);

// A place in a function's frame, and the first thing that the function stores there before it
// branches or calls. Unoptimised code keeps its parameters in such places.
struct Spill {
  enum class Source { kUnknown, kRegister, kCallersStack, kVectorRegister };

  int64_t cfa_offset = 0;
  int64_t bytes = 0;
  Source source = Source::kUnknown;
  int64_t origin = 0;  // the register at the entry, or an offset from the CFA
};
std::vector<Spill> FindSpills(std::string_view code);

// Where a function without unwind information has its frame, as far as its code shows that.
struct FrameShape {
  // The canonical frame address is this register plus this offset.
  uint32_t base = 0;
  int64_t cfa_offset = 0;
  // From there to where each is saved. Unset for one that is still in its register.
  std::optional<int64_t> return_address;
  std::optional<int64_t> frame_pointer;
};
// With so many bytes of stack in use, and nothing saved but as Go's frames do.
FrameShape PlainFrame(int64_t bytes);
// At the instruction that contains `code[offset]`. The function begins with `code`.
std::optional<FrameShape> FrameShapeAt(std::string_view code, uint64_t offset);

// Where the kernel's own code for the end of a signal handler has no unwind information: whether
// `code` begins with it, and how far above the stack pointer the registers then lie, in order.
std::optional<int64_t> SignalRegistersAt(std::string_view code);

// If `code` is a PLT stub, the word that it jumps through.
std::optional<uint64_t> SlotOfStub(std::string_view code, uint64_t address);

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
