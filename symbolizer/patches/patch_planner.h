// Plans how to run the agent at some instructions without a trap.
//
// On x86-64 a jump takes five bytes, and most instructions are shorter. So a run of instructions,
// called a window, is displaced: it is copied into a stub, and a jump to the stub is written over
// its start. A hook is a call of the agent in the stub, just before one of the copies.
//
//   f:  push %rbp        f:  jmp stub        stub:  (hook)
//       mov %rsp,%rbp                               push %rbp
//       push %rbx                                   mov %rsp,%rbp
//   L:  ...              L:  ...                    push %rbx
//                                                   jmp L
//
// Nothing may enter a window past its start. side_entries.h finds what could, code_map.h says what
// can be displaced, window_planner.h chooses the windows, and stub_writer.h writes their stubs.
//
// On arm64 a window is always one instruction, so none of those is needed. patch_planner_arm64.cc
// says which can be displaced, and stubs_arm64.h writes their stubs.
#pragma once

#include <memory>

#include "proto/symbolizer.pb.h"
#include "symbolizer/elf/relocations.h"
#include "symbolizer/names/symbol_table.h"

namespace pmud {

class PatchPlanner {
 public:
  virtual ~PatchPlanner() = default;
  virtual sym::Patches Plan(const sym::PlanPatches& question) = 0;
  // Returns the short functions whose address is in the file's data, or is taken by its code. It
  // returns none if there are more than `limit`.
  virtual sym::Offsets PointedTo(size_t limit) = 0;
};

// The planner keeps what it has learnt about the file, so later questions are quick.
std::unique_ptr<PatchPlanner> MakePatchPlanner(const ElfFile& file, const SymbolTable& table,
                                               Relocations& relocations);

}  // namespace pmud
