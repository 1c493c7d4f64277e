#include "daemon/engine/patch/memory/patched_code.h"

#include "daemon/engine/patch/memory/patch_table.h"

namespace pmud {
namespace {

bool HasPatchAt(pid_t pid, const OffsetsByFile& sites) {
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
  if (!mappings.ok()) return false;
  const std::set<uint64_t> displaced = DisplacedAddresses(pid, *mappings);
  if (displaced.empty()) return false;
  for (const auto& [file, offsets] : sites) {
    for (const Mapping& mapping : CodeMappingsOf(file, *mappings)) {
      for (const uint64_t offset : offsets) {
        if (displaced.contains(AddressOfOffset(mapping, offset).value_or(0))) return true;
      }
    }
  }
  return false;
}

}  // namespace

std::set<uint64_t> DisplacedAddresses(pid_t pid, const std::vector<Mapping>& mappings) {
  // The tables are the target's to write, so this bounds what a false one costs.
  constexpr size_t kMaxBytes = 16'000'000;
  std::set<uint64_t> displaced;
  for (const PatchTable& table : ReadPatchTables(pid, mappings)) {
    for (const pmud_undo& undo : table.undos) {
      if (displaced.size() > kMaxBytes) break;
      for (size_t i = 0; i < undo.displaced_bytes; ++i) displaced.insert(undo.address + i);
    }
  }
  return displaced;
}

std::shared_mutex& CodeChangeMutex() {
  static std::shared_mutex mutex;
  return mutex;
}

Result<> CheckNothingIsPatched(const std::vector<pid_t>& pids, const OffsetsByFile& sites) {
  for (const pid_t pid : pids) {
    if (!HasPatchAt(pid, sites)) continue;
    return Fail(
        "a trace with --fast has patched that code in process {0}, and a uprobe would corrupt it. "
        "Trace as root through the same daemon, or end that trace. If its pmud was killed, run "
        "pmuclient clean {0}.",
        pid);
  }
  return Ok{};
}

}  // namespace pmud
