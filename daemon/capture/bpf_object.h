// Opens, configures and loads the BPF object that is built into the daemon.
#pragma once

#include <memory>

#include "common/fd.h"
#include "common/result.h"
#include "daemon/capture/hit_source.h"

struct probe_bpf;

namespace pmud {

using BpfObject = std::unique_ptr<probe_bpf, void (*)(probe_bpf*)>;

struct LoadedBpf {
  // The maps and the programs, except for these two. Nothing is attached.
  BpfObject object;
  Fd ring;
  Fd probe_program;
};

Result<LoadedBpf> LoadBpf(const CaptureOptions& options);

}  // namespace pmud
