// Writes the machine code of the stubs, and the jumps that lead to them.
#pragma once

#include <map>

#include "proto/symbolizer.pb.h"
#include "symbolizer/patches/window_planner.h"

namespace pmud {

// The index of each hook, by its instruction. The hooks of one instruction run in this order.
using HooksByAddress = std::multimap<Address, uint32_t>;

// Fills in the windows and the stubs of `patches`.
void WriteStubs(const ElfFile& file, CodeMap& code, const WindowsByStart& windows,
                const HooksByAddress& hooks, sym::Patches& patches);

}  // namespace pmud
