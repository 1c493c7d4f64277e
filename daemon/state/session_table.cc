#include "daemon/state/session_table.h"

#include <fmt/format.h>

#include "daemon/log/log.h"

namespace pmud {

std::shared_ptr<Listing> SessionTable::Add(Listing listing, const Caller& caller,
                                           const std::string& what) {
  std::erase_if(listings_, [](const auto& entry) { return entry.second.expired(); });
  auto kept = std::make_shared<Listing>(std::move(listing));
  pb::SessionInfo& info = kept->info;
  info.set_id(++last_id_);
  info.set_uid(caller.uid);
  listings_[last_id_] = kept;
  // What the caller chose comes last, so that it cannot pass for another field.
  Log(fmt::format("audit: session={} began uid={} gid={} pid={} targets={} {} specs={}", info.id(),
                  caller.uid, caller.gid, caller.pid,
                  info.pids().empty() ? "all" : fmt::to_string(fmt::join(info.pids(), ",")), what,
                  ShellWords({info.specs().begin(), info.specs().end()})));
  return kept;
}

void SessionTable::NoteEnd(const Listing& listing, const Result<pb::Summary>& outcome) {
  Log(fmt::format("audit: session={} ended uid={} {}", listing.info.id(), listing.info.uid(),
                  outcome.ok() ? fmt::format("hits={} samples={} lost={}", outcome->hits(),
                                             outcome->samples(), outcome->lost())
                               : "cause=" + outcome.error().message));
}

Result<std::shared_ptr<Listing>> SessionTable::Find(uint64_t id, const Rights& rights) const {
  const auto found = listings_.find(id);
  std::shared_ptr<Listing> listing = found == listings_.end() ? nullptr : found->second.lock();
  if (listing && (!rights.is_confined() || listing->info.uid() == rights.caller().uid))
    return listing;
  return Fail("there is no session {}. See yours with: pmuclient sessions", id);
}

pb::SessionList SessionTable::List(const Rights& rights) const {
  pb::SessionList list;
  for (const auto& entry : listings_) {
    if (const auto listing = Find(entry.first, rights); listing.ok())
      *list.add_sessions() = (*listing)->info;
  }
  return list;
}

}  // namespace pmud
