#include "daemon/engine/patch/memory/patched_code.h"

#include <set>

#include "daemon/engine/patch/memory/patch_table.h"

namespace pmud {
namespace {

bool HasPatchAt(pid_t pid, const OffsetsByFile& sites) {
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
  if (!mappings.ok()) return false;
  std::set<uint64_t> displaced;
  for (const PatchTable& table : ReadPatchTables(pid, *mappings)) {
    for (const pmud_undo& undo : table.undos) {
      for (size_t i = 0; i < undo.displaced_bytes; ++i) displaced.insert(undo.address + i);
    }
  }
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

std::shared_mutex& CodeChangeMutex() {
  static std::shared_mutex mutex;
  return mutex;
}

Result<> CheckNothingIsPatched(const std::vector<pid_t>& pids, const OffsetsByFile& sites) {
  for (const pid_t pid : pids) {
    if (!HasPatchAt(pid, sites)) continue;
    return Fail(
        "a trace with --fast has patched that code in process {0}, and a uprobe would corrupt it. "
        "End that trace or, if its pmud was killed, run pmuclient clean {0}.",
        pid);
  }
  return Ok{};
}

}  // namespace pmud
