// What the daemon may do on a caller's behalf. For root that is anything. For a member of the
// allowed group the kernel decides, since the thread takes on the member's ids to ask it:
//
//   PMUD_ASSIGN(Fd file, rights.As([&] { return OpenRegularFile(path); }));
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// Who connected, as the kernel saw it. Nothing that a client says changes this.
struct Caller {
  pid_t pid = 0;  // 0 if it is outside the daemon's pid namespace
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

class Rights {
 public:
  // The daemon's own.
  Rights() = default;
  static Rights Unconfined(Caller caller);
  static Rights Confined(Caller caller);

  const Caller& caller() const { return caller_; }
  bool is_confined() const { return is_confined_; }
  // The same for callers who can open the same files.
  std::string Key() const;

  // `act` returns a Result, and must not suspend.
  template <typename Act>
  auto As(Act act) const -> decltype(act()) {
    PMUD_ASSIGN(const auto disguise, Assume());
    return act();
  }

  // A regular file, as the caller would find and open it.
  Result<Fd> Open(const std::string& path) const;

  // Whether the caller could ptrace the process. The error says nothing else of it.
  Result<> MayTrace(pid_t pid) const;
  // The same, for a thread of a process that was allowed or that descends from one.
  bool MayGoOnTracing(pid_t task) const;

 private:
  class Disguise;
  Result<std::shared_ptr<Disguise>> Assume() const;

  Caller caller_;
  bool is_confined_ = false;
  std::shared_ptr<Fd> root_;
};

}  // namespace pmud
