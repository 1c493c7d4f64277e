// Facts about the processor that pmud is built for: its name, its registers and how it calls.
//
// The rest of the symbolizer is written once for all processors, in terms of this folder's headers.
// Each header is implemented by one file for each processor, such as processor_x86.cc.
//
// A register is always named by its DWARF number.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace pmud {

// The e_machine of the ELF files that can be probed.
extern const uint16_t kElfMachine;
extern const std::string_view kProcessorName;

// The length of every instruction, or 0 where instructions differ in length.
extern const uint64_t kFixedInstructionBytes;

// How many bytes a call instruction pushes on the stack.
extern const int64_t kReturnAddressBytes;

// On both processors, the first this many floats are passed in vector registers, from number 0 on.
inline constexpr uint32_t kVectorArgumentRegisters = 8;

// Go passes this many there.
extern const uint32_t kGoVectorArgumentRegisters;

struct RegisterNumbers {
  uint32_t count;
  uint32_t sp;
  uint32_t fp;
  uint32_t pc;
  // The register in which a call leaves its return address. Unset where that goes on the stack.
  std::optional<uint32_t> link;
  uint32_t first_vector;
  uint32_t vector_count;
};
extern const RegisterNumbers kRegisters;

// The registers that hold the first integer arguments, in order. The rest are on the stack.
std::span<const uint32_t> ArgumentRegisters(bool is_go);

// A general register, or a part of one, as the assembler names it.
struct NamedRegister {
  uint32_t number;
  uint32_t low_bit;  // 8 for x86's ah, bh, ch and dh, and otherwise 0.
};
std::optional<NamedRegister> RegisterNamed(std::string_view name);

// Recognizes the code that returns from a signal handler, which may have no unwind information. If
// `code` begins with it, this returns how far above the stack pointer each interrupted register is
// saved, in the order of their numbers. Otherwise the result is empty.
std::vector<int64_t> SignalRegistersAt(std::string_view code);
// That code is two instructions, and this is the length of the first.
extern const uint64_t kSignalReturnSetupBytes;

// Whether `code` ends with the call by which musl's clone starts a thread on its new stack.
bool EndsWithThreadStart(std::string_view code);

}  // namespace pmud
