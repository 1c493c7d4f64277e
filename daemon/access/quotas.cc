#include "daemon/access/quotas.h"

#include <unistd.h>

#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr uint64_t kMaxRootSessions = 1024;

std::string QuotaRefusal(const std::string& quota, const char* fix, const char* config_key) {
  return fmt::format(
      "this would go over your quota of {}. {}, or have quotas.{} raised in pmud's config.", quota,
      fix, config_key);
}

}  // namespace

bool Quotas::UserUsage::IsUnreferenced() const {
  for (const auto* usage : {&connections, &sessions, &probes, &memory, &tables, &counters}) {
    if (usage->use_count() > 1) return false;
  }
  return true;
}

Quota Quotas::Of(uid_t uid, const QuotaLimits& limits) {
  std::erase_if(usage_by_user_, [](const auto& entry) { return entry.second.IsUnreferenced(); });
  const UserUsage& usage = usage_by_user_[uid];

  Quota quota;
  if (uid == geteuid() || uid == 0) {
    quota.sessions =
        Budget(usage.sessions, kMaxRootSessions,
               fmt::format("root has its limit of {} sessions. End one with pmuclient stop.",
                           kMaxRootSessions));
    return quota;
  }
  quota.connections = Budget(
      usage.connections, limits.connections,
      QuotaRefusal(Counted(limits.connections, "connection"), "End a pmuclient", "connections"));
  quota.sessions = Budget(
      usage.sessions, limits.sessions,
      QuotaRefusal(Counted(limits.sessions, "session"), "End one with pmuclient stop", "sessions"));
  quota.probes =
      Budget(usage.probes, limits.probes,
             QuotaRefusal(Counted(limits.probes, "probe") +
                              ", which counts each site in each process until it has been removed",
                          "Probe less", "probes"));
  quota.memory = Budget(usage.memory, limits.memory_bytes,
                        QuotaRefusal(FormatSize(limits.memory_bytes) + " for rings and backlogs",
                                     "Lower --buffer or --backlog", "memory"));
  quota.tables = Budget(usage.tables, limits.table_bytes,
                        QuotaRefusal(FormatSize(limits.table_bytes) + " for the kernel's tables",
                                     "End a session with pmuclient stop", "tables"));
  quota.counters = Budget(usage.counters, limits.counters,
                          QuotaRefusal(Counted(limits.counters, "hardware counter"),
                                       "Ask for fewer with -e", "counters"));
  return quota;
}

}  // namespace pmud
