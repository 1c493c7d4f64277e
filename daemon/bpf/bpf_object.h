// Opens, configures and loads the BPF object that is built into the daemon.
#pragma once

#include <memory>

#include "common/os/fd.h"
#include "common/result.h"
#include "daemon/engine/engine.h"

struct probe_bpf;

namespace pmud {

using BpfObject = std::unique_ptr<probe_bpf, void (*)(probe_bpf*)>;

struct LoadedBpf {
  Share table_share;  // given back after the maps have gone
  // The maps, and the programs that do not use the ring. Nothing is attached.
  BpfObject object;
  Fd ring;
  Fd probe_program;
  // Each of these only if the options need it.
  Fd touch_program;
  Fd end_call_program;
};

// Of an entry in the tables of calls.
size_t CallBytes(const pmud_config& config);

Result<LoadedBpf> LoadBpf(const Instrumentation& options);

}  // namespace pmud
