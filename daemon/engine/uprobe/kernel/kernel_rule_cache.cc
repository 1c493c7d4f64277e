#include "daemon/engine/uprobe/kernel/kernel_rule_cache.h"

#include <bpf/libbpf.h>

#include <algorithm>
#include <atomic>

#include "probe.skel.h"

namespace pmud {

Result<std::unique_ptr<KernelRuleCache>> KernelRuleCache::Open(Programs& programs) {
  const int map = bpf_map__fd(programs.object().skeleton().maps.rules);
  PMUD_ASSIGN(
      MemoryMap<pmud_rule> slots,
      MapDescriptor<pmud_rule>(map, PMUD_RULE_SLOTS * sizeof(pmud_rule), PROT_READ | PROT_WRITE));
  return std::make_unique<KernelRuleCache>(programs.files(), std::move(slots),
                                           programs.object().state());
}

Result<uint64_t> KernelRuleCache::FileVersion(int file) {
  PMUD_ASSIGN(const FileIdentity identity, files_.Identify(file));
  return identity.version;
}

// If all of a key's slots are taken, stacks through that code go on being copied.
void KernelRuleCache::Upload(const pmud_rule& rule) {
  for (uint32_t attempt = 0; attempt < PMUD_RULE_TRIES; ++attempt) {
    pmud_rule& slot = slots_.get()[pmud_rule_slot(rule.key, attempt)];
    if (slot.key == rule.key) return;
    if (slot.key != 0) continue;
    // The key is written last, so that a program never sees half a rule.
    pmud_rule without_key = rule;
    without_key.key = 0;
    slot = without_key;
    std::atomic_ref(slot.key).store(rule.key, std::memory_order_release);
    return;
  }
}

// The version is written last, so that a program never finds half a description. The count only
// has to change, and to cover the number.
void KernelRuleCache::UploadPython(uint32_t number, const pmud_python& python) {
  pmud_python without_version = python;
  without_version.file_version = 0;
  state_.pythons[number] = without_version;
  std::atomic_ref(state_.pythons[number].file_version) = python.file_version;
  std::atomic_ref(state_.python_count) = std::max(state_.python_count, number) + 1;
}

void KernelRuleCache::SetPythonEpoch(uint32_t epoch) {
  std::atomic_ref(state_.python_epoch) = epoch;
}

}  // namespace pmud
