// Numbers the daemon's sessions, so that `pmuclient sessions` can list them and another client can
// attach to one or stop it. It also writes an audit line when each one begins and ends.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "daemon/access/budget.h"
#include "daemon/access/rights.h"
#include "proto/control.pb.h"

namespace pmud {

// A session's entry. It stays in the table for as long as anyone holds a pointer to it.
struct Listing {
  pb::SessionInfo info;
  Share quota_share;           // One of the user's sessions.
  bool is_paused = false;      // Some of its probes are removed while their file has a writer.
  std::function<void()> stop;  // Empty unless the session is running.
};

class SessionTable {
 public:
  // Gives the session its id. `audit_fields` is added to the audit line.
  std::shared_ptr<Listing> Add(Listing entry, const Caller& caller,
                               const std::string& audit_fields);
  // Writes the audit line for the session's end.
  static void NoteEnd(const Listing& entry, const Result<pb::Summary>& outcome);

  // To a confined caller, other users' sessions look as if they did not exist.
  Result<std::shared_ptr<Listing>> Find(uint64_t id, const Rights& rights) const;
  pb::SessionList List(const Rights& rights) const;

  // How many sessions have begun since the daemon started.
  uint64_t begun() const { return last_id_; }

 private:
  std::map<uint64_t, std::weak_ptr<Listing>> entries_;
  uint64_t last_id_ = 0;
};

}  // namespace pmud
