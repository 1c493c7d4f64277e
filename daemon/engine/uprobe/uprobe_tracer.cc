#include "daemon/engine/uprobe/uprobe_tracer.h"

#include <utility>

#include "daemon/engine/uprobe/kernel/uprobe_links.h"

namespace pmud {

UprobeTracer::UprobeTracer(Instrumentation plan, std::shared_ptr<BpfThreadMonitor> threads,
                           std::unique_ptr<Programs> programs, std::unique_ptr<RingReader> ring)
    : plan_(std::move(plan)),
      threads_(std::move(threads)),
      programs_(std::move(programs)),
      ring_(std::move(ring)),
      placement_(plan_, *threads_, *programs_) {}

Result<std::shared_ptr<UprobeTracer>> UprobeTracer::Load(Instrumentation plan,
                                                         std::shared_ptr<BpfThreadMonitor> threads,
                                                         PendingRing ring,
                                                         bool may_use_uprobe_multi) {
  // A confined caller's probes must go when their process gains privileges. The kernel drops a perf
  // event then, but not a uprobe_multi link.
  const bool use_uprobe_multi =
      may_use_uprobe_multi && HasUprobeMulti() && !plan.rights.is_confined();
  const BpfObject& object = threads->object();
  PMUD_ASSIGN(Fd ring_map, ring.get());
  PMUD_ASSIGN(std::unique_ptr<Programs> programs,
              Programs::Load(plan, object, std::move(ring_map), use_uprobe_multi));
  PMUD_ASSIGN(std::unique_ptr<RingReader> reader,
              RingReader::Open(programs->ring_map(), object.config(), object.state()));
  return std::shared_ptr<UprobeTracer>(new UprobeTracer(std::move(plan), std::move(threads),
                                                        std::move(programs), std::move(reader)));
}

Result<std::vector<uint32_t>> UprobeTracer::Attach(std::span<const uint32_t> probes) {
  PMUD_TRY(programs_->AddJumpTargets(plan_.jump_targets));
  return placement_.Place(probes);
}

void UprobeTracer::Detach() {
  programs_->Mute();
  placement_.Remove();
}

}  // namespace pmud
