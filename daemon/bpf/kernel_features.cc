#include "daemon/bpf/kernel_features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <array>
#include <span>

#include "common/os/fd.h"

namespace pmud {
namespace {

bool is_fallback_forced = false;

// `instructions` are followed by a `return 0`.
bool CanLoad(std::vector<bpf_insn> instructions, bpf_prog_type type = BPF_PROG_TYPE_KPROBE,
             uint32_t flags = 0) {
  instructions.push_back({.code = BPF_ALU64 | BPF_MOV | BPF_K});
  instructions.push_back({.code = BPF_JMP | BPF_EXIT});
  bpf_prog_load_opts options{.sz = sizeof options};
  options.prog_flags = flags;
  return Fd(bpf_prog_load(type, nullptr, "GPL", instructions.data(), instructions.size(), &options))
      .valid();
}

template <bpf_func_id... Helpers>
bool HasHelpers() {
  return ((libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, Helpers, nullptr) == 1) && ...);
}

bool HasFetchingAtomics() {
  constexpr int16_t kWord = -8;
  return CanLoad({{.code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .off = kWord},
                  {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_1},
                  {.code = BPF_STX | BPF_ATOMIC | BPF_DW,
                   .dst_reg = BPF_REG_10,
                   .src_reg = BPF_REG_1,
                   .off = kWord,
                   .imm = BPF_ADD | BPF_FETCH}});
}

// The change that let these programs sleep also let all programs on uprobes be preempted.
bool HasSleepableUprobes() { return CanLoad({}, BPF_PROG_TYPE_KPROBE, BPF_F_SLEEPABLE); }

// An older kernel only warns of such a map in a uprobe's program, but refuses it in a perf event's.
bool HasGrowingMaps() {
  bpf_map_create_opts options{.sz = sizeof options};
  options.map_flags = BPF_F_NO_PREALLOC;
  const Fd map(bpf_map_create(BPF_MAP_TYPE_HASH, nullptr, sizeof(int), sizeof(int), 1, &options));
  const bpf_insn load_map{.code = BPF_LD | BPF_DW | BPF_IMM,  // NOLINT(misc-redundant-expression)
                          .src_reg = BPF_PSEUDO_MAP_FD,
                          .imm = map.get()};
  return CanLoad({load_map, {}}, BPF_PROG_TYPE_PERF_EVENT);
}

struct FeatureTrial {
  KernelFeature feature;
  bool (*is_present)();
};

constexpr std::array<FeatureTrial, 8> kTrials{{
    {{"atomics that fetch", "5.12"}, HasFetchingAtomics},
    {{"task storage", "5.13"},
     HasHelpers<BPF_FUNC_task_storage_get, BPF_FUNC_get_current_task_btf>},
    {{"attach cookies", "5.15"}, HasHelpers<BPF_FUNC_get_attach_cookie>},
    {{"bpf_task_pt_regs", "5.15"}, HasHelpers<BPF_FUNC_task_pt_regs>},
    {{"bpf_loop", "5.17"}, HasHelpers<BPF_FUNC_loop, BPF_FUNC_for_each_map_elem>},
    {{"bpf_find_vma", "5.17"}, HasHelpers<BPF_FUNC_find_vma>},
    {{"sleepable uprobes", "6.0"}, HasSleepableUprobes},
    {{"maps that grow", "6.1"}, HasGrowingMaps},
}};

std::vector<KernelFeature> TryFeatures() {
  std::vector<KernelFeature> missing;
  for (const FeatureTrial& trial : kTrials) {
    if (!trial.is_present()) missing.push_back(trial.feature);
  }
  if (!missing.empty() && !CanLoad({})) missing.clear();
  return missing;
}

}  // namespace

const std::vector<KernelFeature>& MissingKernelFeatures() {
  static const std::vector<KernelFeature> missing = TryFeatures();
  return missing;
}

void ForceFallbackBpf() { is_fallback_forced = true; }

bool UsesFallbackBpf() { return is_fallback_forced || !MissingKernelFeatures().empty(); }

bool FallbackWorksPerCpu() {
  static const bool works_per_cpu = !MissingKernelFeatures().empty() && !HasSleepableUprobes();
  return works_per_cpu;
}

}  // namespace pmud
