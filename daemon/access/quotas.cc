#include "daemon/access/quotas.h"

#include <unistd.h>

#include <algorithm>

#include "common/quantities.h"
#include "common/text.h"

namespace pmud {

Quota Quotas::Of(uid_t uid, const QuotaLimits& limits) {
  constexpr uint64_t kMaxRootSessions = 1024;
  std::erase_if(held_, [](const auto& entry) {
    return std::ranges::all_of(entry.second,
                               [](const Count& count) { return count.use_count() == 1; });
  });
  auto& counts = held_[uid];
  for (Count& count : counts) {
    if (!count) count = std::make_shared<std::atomic<uint64_t>>();
  }
  const auto& [connections, sessions, probes, memory, tables, counters] = counts;
  if (uid == geteuid() || uid == 0) {
    return {
        .sessions = {sessions, kMaxRootSessions,
                     fmt::format("root has its limit of {} sessions. End one with pmuclient stop.",
                                 kMaxRootSessions)}};
  }
  const auto refusal = [](const std::string& quota, const char* fix, const char* key) {
    return fmt::format(
        "this would go over your quota of {}. {}, or have quotas.{} raised in pmud's config.",
        quota, fix, key);
  };
  return {
      {connections, limits.connections,
       refusal(Counted(limits.connections, "connection"), "End a pmuclient", "connections")},
      {sessions, limits.sessions,
       refusal(Counted(limits.sessions, "session"), "End one with pmuclient stop", "sessions")},
      {probes, limits.probes,
       refusal(Counted(limits.probes, "probe") +
                   ", which counts each site in each process until it has been removed",
               "Probe less", "probes")},
      {memory, limits.memory_bytes,
       refusal(FormatSize(limits.memory_bytes) + " for rings and backlogs",
               "Lower --buffer or --backlog", "memory")},
      {tables, limits.table_bytes,
       refusal(FormatSize(limits.table_bytes) + " for the kernel's tables",
               "End a session with pmuclient stop", "tables")},
      {counters, limits.counters,
       refusal(Counted(limits.counters, "hardware counter"), "Ask for fewer with -e", "counters")}};
}

}  // namespace pmud
