// The little that the daemon knows of machine code: how to aim a jump, and what a uprobe looks
// like.
//
// jumps_x86.cc and jumps_arm64.cc implement this.
#pragma once

#include <cstdint>
#include <string_view>

namespace pmud {

// What the kernel writes over an instruction that has a uprobe.
extern const std::string_view kBreakpoint;

// These make something lead `amount` bytes further, which is a multiple of PMUD_PAGE_BYTES. One is
// for a jump of PMUD_JUMP_BYTES, and the other for a place in Patches.file_references.
void MoveDestinationOfJump(char* jump, uint64_t amount);
void MoveFileReference(char* place, uint64_t amount);

}  // namespace pmud
