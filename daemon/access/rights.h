// The daemon runs as root, and must not lend that to its clients. Rights say what it may do on one
// caller's behalf.
//
// For root that is anything. A user in the allowed group is a "confined" caller, who may trace only
// the processes that they could ptrace, and read only the files that they could open. The daemon
// does not imitate the kernel's checks. Its thread takes on the caller's ids, and tries:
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
  pid_t pid = 0;  // 0 if it is outside the daemon's pid namespace.
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

class Rights {
 public:
  // The daemon's own rights, as for standing probes.
  Rights() = default;
  static Rights Unconfined(Caller caller);
  static Rights Confined(Caller caller);

  const Caller& caller() const { return caller_; }
  bool is_confined() const { return is_confined_; }

  // Returns a key that is equal for callers who can open the same files.
  std::string Key() const;

  // Calls `action` with the caller's ids. It must return a Result. It must not suspend, or other
  // tasks would run with those ids.
  template <typename Action>
  auto As(Action action) const -> decltype(action()) {
    PMUD_ASSIGN(const auto impersonation, Impersonate());
    return action();
  }

  // Opens a regular file as the caller would, in their root directory.
  Result<Fd> Open(const std::string& path) const;

  // Succeeds if the caller could ptrace the process. The error reveals nothing else about it.
  Result<> MayTrace(pid_t pid) const;

  // Repeats that check, without Yama's part, for a thread of a process that was allowed or that
  // descends from one. The answer changes when it runs a setuid program, for example.
  bool MayGoOnTracing(pid_t task) const;

 private:
  class Impersonation;
  // The thread has the caller's ids for as long as the result exists.
  Result<std::shared_ptr<Impersonation>> Impersonate() const;

  Caller caller_;
  bool is_confined_ = false;
  std::shared_ptr<Fd> root_directory_;  // Null unless the caller is confined.
};

}  // namespace pmud
