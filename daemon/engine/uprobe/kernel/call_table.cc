#include "daemon/engine/uprobe/kernel/call_table.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "daemon/bpf/map_sizes.h"
#include "probe.skel.h"

namespace pmud {
namespace {

// `on_delete` is called for each entry that this has deleted.
Result<> VisitTable(int map, size_t entry_bytes, const CallVisitor& visit,
                    const std::function<void()>& on_delete) {
  constexpr uint32_t kEntriesPerBatch = 1024;
  std::vector<pmud_call_key> keys(kEntriesPerBatch);
  std::vector<char> entries(kEntriesPerBatch * entry_bytes);
  uint64_t cursor = 0;
  uint64_t* resume_at = nullptr;
  while (true) {
    uint32_t count = kEntriesPerBatch;
    const int status =
        bpf_map_lookup_batch(map, resume_at, &cursor, keys.data(), entries.data(), &count, nullptr);
    const bool is_last_batch = status == -ENOENT;
    if (status != 0 && !is_last_batch)
      return SystemError(-status, "cannot read the table of calls");
    for (uint32_t i = 0; i < count; ++i) {
      pmud_call call{};
      std::memcpy(&call, &entries[i * entry_bytes], entry_bytes);
      if (visit(keys[i], call) == CallEntry::kKeep) continue;
      if (bpf_map_delete_elem(map, &keys[i]) == 0) on_delete();
    }
    if (is_last_batch) return Ok{};
    resume_at = &cursor;
  }
}

}  // namespace

Result<> VisitCalls(const Programs& programs, const CallVisitor& visit) {
  const auto& maps = programs.object().skeleton().maps;
  const size_t entry_bytes = CallEntryBytes(programs.object().config());
  pmud_state& state = programs.state();
  // The programs know from this count whether the small table has room.
  const auto count_deletion = [&state] { --std::atomic_ref(state.near_calls); };
  PMUD_TRY(VisitTable(bpf_map__fd(maps.near_calls), entry_bytes, visit, count_deletion));
  if (std::atomic_ref(state.has_far_calls) == 0) return Ok{};
  return VisitTable(bpf_map__fd(maps.far_calls), entry_bytes, visit, [] {});
}

Result<bool> EndCall(const Programs& programs, const pmud_verdict& verdict) {
  bpf_test_run_opts options{
      .sz = sizeof options, .ctx_in = &verdict, .ctx_size_in = sizeof verdict};
  if (bpf_prog_test_run_opts(programs.end_call_program(), &options) != 0)
    return FailErrno("cannot end a call");
  return options.retval == 0;
}

}  // namespace pmud
