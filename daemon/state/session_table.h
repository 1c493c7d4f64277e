// The sessions that exist, by their ids. Each has an audit line when it begins and when it ends.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "daemon/access/budget.h"
#include "daemon/access/rights.h"
#include "proto/control.pb.h"

namespace pmud {

// A session stays in the table for as long as anyone holds this.
struct Listing {
  pb::SessionInfo info;
  Share slot;
  bool is_paused = false;      // some of its probes are out while their file has a writer
  std::function<void()> stop;  // empty unless it is running
};

class SessionTable {
 public:
  // Gives it its id. `what` is for the audit line.
  std::shared_ptr<Listing> Add(Listing listing, const Caller& caller, const std::string& what);
  static void NoteEnd(const Listing& listing, const Result<pb::Summary>& outcome);

  // Another user's session is as if it did not exist.
  Result<std::shared_ptr<Listing>> Find(uint64_t id, const Rights& rights) const;
  pb::SessionList List(const Rights& rights) const;

  uint64_t begun() const { return last_id_; }

 private:
  std::map<uint64_t, std::weak_ptr<Listing>> listings_;
  uint64_t last_id_ = 0;
};

}  // namespace pmud
