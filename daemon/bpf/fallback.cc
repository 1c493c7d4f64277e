#include "daemon/bpf/fallback.h"

#include <bpf/libbpf.h>
#include <fmt/ranges.h>

#include <atomic>
#include <cstdlib>

#include "common/text.h"
#include "daemon/bpf/kernel_features.h"
#include "daemon/bpf/map_sizes.h"
#include "probe.skel.h"
#include "probe_fallback.skel.h"

namespace pmud {
namespace {

// The daemon reaches the fallback's variables through the other build's structs.
static_assert(offsetof(probe_fallback_bpf::probe_fallback_bpf__rodata, config) ==
              offsetof(probe_bpf::probe_bpf__rodata, config));
static_assert(offsetof(probe_fallback_bpf::probe_fallback_bpf__bss, state) ==
              offsetof(probe_bpf::probe_bpf__bss, state));

// See bpf/fallback/storage.h.
void AdaptMap(bpf_map* map) {
  const bool is_task_storage = bpf_map__type(map) == BPF_MAP_TYPE_TASK_STORAGE;
  if (is_task_storage && !FallbackWorksPerCpu()) return;
  bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
  if (!is_task_storage) return;
  bpf_map__set_type(map, BPF_MAP_TYPE_PERCPU_ARRAY);
  bpf_map__set_max_entries(map, 1);
}

// Completes a sentence such as "That needs ...".
std::string Needed(std::string_view feature, std::string_view release) {
  if (MissingKernelFeatures().empty()) return "a pmud that was started without --fallback-bpf";
  return fmt::format("{} (Linux {}), and pmud uses that from Linux 6.1", feature, release);
}

void NoteAbsentPages(uint64_t reads, std::vector<std::string>& notices) {
  if (reads == 0) return;
  notices.push_back(fmt::format(
      "{} met a page that was not resident, so a value is null or cut short there, and fails any "
      "filter. To bring such a page in needs {}.",
      Counted(reads, "read"), Needed("a sleepable uprobe", "6.0")));
}

}  // namespace

probe_bpf* OpenFallbackSkeleton(const bpf_object_open_opts* options) {
  // This is probe_bpf__open_opts, with other bytes. probe_bpf__destroy calls free().
  auto* skeleton = static_cast<probe_bpf*>(std::calloc(1, sizeof(probe_bpf)));
  if (skeleton == nullptr) return nullptr;
  int status = probe_bpf__create_skeleton(skeleton);
  if (status == 0) {
    bpf_object_skeleton& parts = *skeleton->skeleton;
    parts.data = const_cast<void*>(probe_fallback_bpf__elf_bytes(&parts.data_sz));
    status = bpf_object__open_skeleton(&parts, options);
  }
  if (status != 0) {
    probe_bpf__destroy(skeleton);
    errno = -status;
    return nullptr;
  }
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, skeleton->obj) AdaptMap(map);
  return skeleton;
}

Result<> CheckFallbackCanServe(const Instrumentation& plan) {
  if (plan.settings.explains_calls) {
    return Fail("--why needs {}. Leave it out.",
                Needed("the state of a thread in the tracepoint sched_switch", "5.18"));
  }
  for (const ProbeSite& site : plan.sites) {
    const pmud_program& program = site.action.program;
    if (std::max({program.filter.count, program.at_entry.count, program.at_end.count}) >
        PMUD_FALLBACK_OPS) {
      return Fail("a probe's values take over {} operations, which needs {}. Capture less.",
                  WithCommas(PMUD_FALLBACK_OPS), Needed("bpf_loop", "5.17"));
    }
  }
  return Ok{};
}

void AddFallbackNoticesOfGate(pmud_state& state, std::vector<std::string>& notices) {
  NoteAbsentPages(std::atomic_ref(state.absent_pages_at_gate), notices);
}

void AddFallbackNotices(pmud_state& state, const Rights& rights,
                        std::vector<std::string>& notices) {
  NoteAbsentPages(std::atomic_ref(state.absent_pages), notices);
  const uint64_t unfinished_matches = std::atomic_ref(state.unfinished_matches);
  if (unfinished_matches > 0) {
    notices.push_back(fmt::format(
        "{} of a string took over {} steps, so the result is null, and fails any filter. A longer "
        "one needs {}.",
        Counted(unfinished_matches, "comparison"), WithCommas(PMUD_FALLBACK_MATCH_STEPS),
        Needed("bpf_loop", "5.17")));
  }
  if (std::atomic_ref(state.refused_storages) > 0) {
    notices.push_back(fmt::format(
        "over {} living threads have reached a probe, so any hits of the others are lost. To trace "
        "more needs {}.",
        WithCommas(MaxFallbackThreads(rights)), Needed("task storage", "5.13")));
  }
}

Result<std::string> DescribeBpfFeatures() {
  if (!UsesFallbackBpf()) return std::string("the kernel has all the features that pmud uses");
  std::vector<std::string> names;
  for (const KernelFeature& feature : MissingKernelFeatures())
    names.push_back(fmt::format("{} ({})", feature.name, feature.release));
  const std::string cause = names.empty()
                                ? "pmud was started with --fallback-bpf"
                                : fmt::format("the kernel lacks {}", fmt::join(names, ", "));
  return Fail(
      "{}. So --why is refused, a value in a page that is not resident is null, tables are "
      "smaller, and hits and the start of a trace cost more. {}",
      cause, names.empty() ? "Start it without that." : "Use Linux 6.1 or later.");
}

}  // namespace pmud
