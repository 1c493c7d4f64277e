// Learns from a function's first instructions what its debug info or unwind tables leave out: where
// it stores its arguments, how its frame is laid out, and which calling convention it uses.
//
// Offsets count from the canonical frame address (CFA), which is the value that the stack pointer
// had in the caller, just before the call.
//
// prologue_x86.cc and prologue_arm64.cc implement this.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace pmud {

// A store into the function's own frame, made before its first branch or call. Unoptimised code
// copies its arguments there, and its debug info names only the copy. A probe at the entry runs
// before the copy is made, so it must read the spill's source instead.
struct Spill {
  enum class Source { kUnknown, kRegister, kCallersStack, kVectorRegister };

  int64_t cfa_offset = 0;
  int64_t bytes = 0;
  Source source = Source::kUnknown;
  // For a register of either kind, the one that held the value at the entry. For kCallersStack, a
  // CFA offset.
  int64_t origin = 0;
};

// The function begins with `code`. The spills are in the order of the stores.
std::vector<Spill> FindSpills(std::string_view code);

// The layout of a frame at one instruction.
struct FrameShape {
  // The CFA is this register plus this offset.
  uint32_t base = 0;
  int64_t cfa_offset = 0;
  // The CFA offset at which each is saved. Unset for one that is still in its register.
  std::optional<int64_t> return_address;
  std::optional<int64_t> frame_pointer;
};

// A frame that uses `bytes` of stack and saves only the return address, as Go's frames do.
FrameShape PlainFrame(int64_t bytes);

// The frame at the instruction that contains `code[offset]`, in a function that begins with `code`.
// Returns nothing if the code does not show it.
std::optional<FrameShape> FrameShapeAt(std::string_view code, uint64_t offset);

// The registers of the first arguments under Microsoft's calling convention, in which the caller
// also leaves a word for each above the return address. Empty on a processor where that convention
// uses the default registers.
std::span<const uint32_t> MicrosoftArgumentRegisters();

// Whether the function, all of which is in `code`, seems to use Microsoft's convention. This is a
// hint: it can be wrong either way.
bool LooksLikeMicrosoftCode(std::string_view code);

}  // namespace pmud
