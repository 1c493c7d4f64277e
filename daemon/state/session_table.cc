#include "daemon/state/session_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/text.h"
#include "daemon/log/log.h"

namespace pmud {
namespace {

bool MaySeeSession(const Rights& rights, const Listing& entry) {
  return !rights.is_confined() || entry.info.uid() == rights.caller().uid;
}

}  // namespace

std::shared_ptr<Listing> SessionTable::Add(Listing entry, const Caller& caller,
                                           const std::string& audit_fields) {
  std::erase_if(entries_, [](const auto& id_and_entry) { return id_and_entry.second.expired(); });
  auto added = std::make_shared<Listing>(std::move(entry));
  ++last_id_;
  entries_[last_id_] = added;
  pb::SessionInfo& info = added->info;
  info.set_id(last_id_);
  info.set_uid(caller.uid);

  const std::string targets =
      info.pids().empty() ? "all" : fmt::to_string(fmt::join(info.pids(), ","));
  const std::string specs = ShellWords({info.specs().begin(), info.specs().end()});
  // The caller chose the text of the SPECs, so it comes last, where it cannot pass for another
  // field.
  Log(fmt::format("audit: session={} began uid={} gid={} pid={} targets={} {} specs={}", info.id(),
                  caller.uid, caller.gid, caller.pid, targets, audit_fields, specs));
  return added;
}

void SessionTable::NoteEnd(const Listing& entry, const Result<pb::Summary>& outcome) {
  const std::string result = outcome.ok()
                                 ? fmt::format("hits={} samples={} lost={}", outcome->hits(),
                                               outcome->samples(), outcome->lost())
                                 : "cause=" + outcome.error().message;
  Log(fmt::format("audit: session={} ended uid={} {}", entry.info.id(), entry.info.uid(), result));
}

Result<std::shared_ptr<Listing>> SessionTable::Find(uint64_t id, const Rights& rights) const {
  const auto found = entries_.find(id);
  std::shared_ptr<Listing> entry = found == entries_.end() ? nullptr : found->second.lock();
  if (entry && MaySeeSession(rights, *entry)) return entry;
  return Fail("there is no session {}. See yours with: pmuclient sessions", id);
}

pb::SessionList SessionTable::List(const Rights& rights) const {
  pb::SessionList list;
  for (const auto& [id, weak_entry] : entries_) {
    const std::shared_ptr<Listing> entry = weak_entry.lock();
    if (entry && MaySeeSession(rights, *entry)) *list.add_sessions() = entry->info;
  }
  return list;
}

}  // namespace pmud
