// The unwind rules from which the BPF programs walk a stack. They are a hash table in a BPF array,
// which the daemon maps and writes directly, so an upload makes no system call.
#pragma once

#include <memory>

#include "common/os/memory_map.h"
#include "daemon/engine/uprobe/kernel/programs.h"
#include "daemon/stacks/rule_cache.h"

namespace pmud {

class KernelRuleCache final : public RuleCache {
 public:
  // The programs must take stacks, and must outlive the result.
  static Result<std::unique_ptr<KernelRuleCache>> Open(Programs& programs);

  KernelRuleCache(const FileIdentities& files, MemoryMap<pmud_rule> slots, pmud_state& state)
      : files_(files), slots_(std::move(slots)), state_(state) {}

  Result<uint64_t> FileVersion(int file) override;
  void Upload(const pmud_rule& rule) override;
  void UploadPython(uint32_t number, const pmud_python& python) override;
  void SetPythonEpoch(uint32_t epoch) override;

 private:
  const FileIdentities& files_;
  const MemoryMap<pmud_rule> slots_;
  pmud_state& state_;
};

}  // namespace pmud
