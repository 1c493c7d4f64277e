#include "daemon/engine/uprobe/placement/linker.h"

#include <algorithm>
#include <map>

#include "common/os/process.h"
#include "daemon/engine/patch/memory/engine_turn.h"
#include "daemon/engine/patch/memory/patched_code.h"

namespace pmud {
namespace {

Result<> CheckUretprobesAreSafe(const std::vector<AttachPoint>& points) {
  if (!UretprobesTripSeccomp()) return Ok{};
  for (const AttachPoint& point : points) {
    if (point.pid != 0 && !IsUnderSeccomp(point.pid)) continue;
    const std::string danger = point.pid == 0 ? "these would be placed in every process"
                                              : fmt::format("process {} has one", point.pid);
    return Fail(
        "on this kernel a uretprobe kills a process that has a seccomp filter, and {}. Use Linux "
        "6.12.14, 6.13.3 or later, or -r without --uretprobe.",
        danger);
  }
  return Ok{};
}

Result<> CheckNoSiteIsPatched(const std::vector<AttachPoint>& points,
                              const std::vector<ProbeSite>& sites,
                              const std::vector<uint32_t>& chosen) {
  OffsetsByFile offsets;
  for (const uint32_t index : chosen) offsets[sites[index].file].push_back(sites[index].offset);
  for (const AttachPoint& point : points) {
    const std::vector<pid_t> pids = point.pid == 0 ? ListProcesses() : std::vector{point.pid};
    PMUD_TRY(CheckNothingIsPatched(pids, offsets));
  }
  return Ok{};
}

}  // namespace

bool HasUretprobes(const Instrumentation& plan) {
  return std::ranges::any_of(
      plan.sites, [](const ProbeSite& site) { return site.action.exit == PMUD_EXIT_URETPROBE; });
}

Result<std::vector<uint64_t>> Linker::Link(const std::vector<AttachPoint>& points,
                                           const std::vector<uint32_t>& sites, uint32_t generation,
                                           std::vector<UprobeLink>& links) {
  if (HasUretprobes(plan_)) PMUD_TRY(CheckUretprobesAreSafe(points));
  const EngineTurn no_new_patches(EngineTurn::Engine::kUprobe);
  PMUD_TRY(CheckNoSiteIsPatched(points, sites_, sites));
  std::vector<uint32_t> faulting_sites;
  for (const uint32_t index : sites) {
    if (sites_[index].may_fault && programs_.prefault_program() >= 0)
      faulting_sites.push_back(index);
  }
  const size_t probes_per_point = sites.size() + faulting_sites.size();
  // This only checks that the quota has room for all, since probes placed in vain are slow to
  // remove.
  PMUD_TRY(plan_.probe_budget.Take(probes_per_point * points.size()));

  std::vector<uint64_t> refused;
  for (const AttachPoint& point : points) {
    PMUD_ASSIGN(const Share share, plan_.probe_budget.Take(probes_per_point));
    PMUD_TRY(LinkProgram(Program::kRecord, point, sites, generation, share, links, refused));
    // The newest probe on a site runs first, so the one that brings pages in is attached last.
    PMUD_TRY(
        LinkProgram(Program::kPrefault, point, faulting_sites, generation, share, links, refused));
  }
  return refused;
}

Result<> Linker::LinkProgram(Program program, const AttachPoint& point,
                             const std::vector<uint32_t>& sites, uint32_t generation,
                             const Share& share, std::vector<UprobeLink>& links,
                             std::vector<uint64_t>& refused) {
  // One link can hold only probes of one file and one kind.
  struct FileProbes {
    std::vector<Uprobe> uprobes;
    std::vector<Uprobe> uretprobes;
  };
  std::map<int, FileProbes> by_file;
  for (const uint32_t index : sites) {
    const ProbeSite& site = sites_[index];
    FileProbes& of_file = by_file[site.file];
    const bool is_return = site.action.exit == PMUD_EXIT_URETPROBE;
    std::vector<Uprobe>& probes = is_return ? of_file.uretprobes : of_file.uprobes;
    probes.push_back({site.offset, PMUD_COOKIE(index, point.pid, generation), site.semaphore});
  }

  const int program_fd =
      program == Program::kRecord ? programs_.record_program() : programs_.prefault_program();
  const auto attach = [&](int file, bool is_return, const std::vector<Uprobe>& probes) -> Result<> {
    if (probes.empty()) return Ok{};
    const UprobeBatch batch{.program = program_fd,
                            .use_multi = programs_.use_uprobe_multi(),
                            .file = file,
                            .pid = point.thread,
                            .is_return = is_return,
                            .cookie_map = programs_.object().cookie_map(),
                            .share = share};
    Result<> attached = AttachUprobes(batch, probes, links, refused);
    const bool is_process_gone = !attached.ok() && attached.error().code == ESRCH;
    if (is_process_gone) return Ok{};
    return attached;
  };
  for (const auto& [file, probes] : by_file) {
    PMUD_TRY(attach(file, /*is_return=*/false, probes.uprobes));
    PMUD_TRY(attach(file, /*is_return=*/true, probes.uretprobes));
  }
  return Ok{};
}

}  // namespace pmud
