// A probe of --fast may be compiled to read vector registers, and then get a uprobe after all.
#pragma once

#include <set>

#include "daemon/engine/engine_factory.h"

namespace pmud {

// Tells the user if that has happened to any of these probes.
void NoteUnreadableFloats(const std::set<uint32_t>& probes_with_uprobes,
                          const EngineContext& context);

}  // namespace pmud
