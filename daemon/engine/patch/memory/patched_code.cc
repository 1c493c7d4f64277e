#include "daemon/engine/patch/memory/patched_code.h"

#include <algorithm>

#include "daemon/engine/patch/memory/patch_table.h"

namespace pmud {
namespace {

bool HasPatchAt(pid_t pid, const OffsetsByFile& sites) {
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
  if (!mappings.ok()) return false;
  const DisplacedCode displaced(pid, *mappings);
  if (displaced.empty()) return false;
  for (const auto& [file, offsets] : sites) {
    for (const Mapping& mapping : CodeMappingsOf(file, *mappings)) {
      for (const uint64_t offset : offsets) {
        if (displaced.Contains(AddressOfOffset(mapping, offset).value_or(0))) return true;
      }
    }
  }
  return false;
}

}  // namespace

DisplacedCode::DisplacedCode(pid_t pid, const std::vector<Mapping>& mappings) {
  for (const PatchTable& table : ReadPatchTables(pid, mappings)) {
    for (const pmud_undo& undo : table.undos) {
      if (undo.displaced_bytes > 0)
        windows_.push_back({undo.address, undo.address + undo.displaced_bytes});
    }
  }
  std::ranges::sort(windows_, {}, &Window::start);
  // A hop may lie inside another window.
  for (size_t i = 1; i < windows_.size(); ++i)
    windows_[i].end = std::max(windows_[i].end, windows_[i - 1].end);
}

bool DisplacedCode::Contains(uint64_t address) const {
  const auto next = std::ranges::upper_bound(windows_, address, {}, &Window::start);
  return next != windows_.begin() && address < std::prev(next)->end;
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
