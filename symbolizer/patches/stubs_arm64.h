// Writes the machine code of the stubs on arm64, and the jumps that lead to them.
//
//   f:  cbz x0, L        f:  b stub        stub:  (hook)
//       ...                  ...                  cbz x0, 1f
//                                                 b f+4
//                                              1: b L
//
// No register is spare, not even x16 or x17, so a stub is entered and left by direct branches.
#pragma once

#include <optional>
#include <span>

#include "proto/symbolizer.pb.h"
#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/elf/elf_file.h"

namespace pmud {

// The address that an adr, an adrp or a load of a literal yields or reads.
std::optional<Address> OperandRelativeToPc(Word word, Address address);

// Whether a stub can do what the instruction does. `may_call` is false if a return address must
// come from a real call, as it must with a shadow stack.
bool CanRunFromStub(Word word, Address address, bool may_call);

// Fills in the windows and the stubs of `patches`. `places` has each hook's instruction.
void WriteArm64Stubs(const ElfFile& file, std::span<const Address> places, sym::Patches& patches);

}  // namespace pmud
