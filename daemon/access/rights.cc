#include "daemon/access/rights.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

int PtraceScope() {
  const Result<std::string> text = ReadFile("/proc/sys/kernel/yama/ptrace_scope");
  return text.ok() ? ParseNumber<int>(text->substr(0, 1)).value_or(0) : 0;
}

bool DescendsFrom(pid_t pid, pid_t ancestor) {
  constexpr int kMaxGenerations = 4096;
  for (int i = 0; i < kMaxGenerations && pid > 0 && pid != ancestor; ++i) {
    const Result<std::string> parent = ReadStatusField(pid, "PPid");
    pid = parent.ok() ? ParseNumber<pid_t>(*parent).value_or(0) : 0;
  }
  return pid == ancestor && pid > 0;
}

}  // namespace

// These are the bare system calls, because libc's change every thread. The real and saved ids stay
// root's, so the caller can neither signal nor trace the thread. The effective uid must change, and
// not only that for files, or the thread would still own the user namespaces that root made.
class Rights::Disguise {
 public:
  Disguise() : groups_(getgroups(0, nullptr)) {
    groups_.resize(std::max(getgroups(static_cast<int>(groups_.size()), groups_.data()), 0));
  }
  Disguise(const Disguise&) = delete;

  // A thread that is not itself again must not go on.
  ~Disguise() {
    if (has_changed_ &&
        (syscall(SYS_setresuid, -1, uid_, -1) != 0 || syscall(SYS_setresgid, -1, gid_, -1) != 0 ||
         syscall(SYS_setgroups, groups_.size(), groups_.data()) != 0)) {
      std::abort();
    }
  }

  bool Become(const Caller& caller) {
    has_changed_ = syscall(SYS_setgroups, caller.groups.size(), caller.groups.data()) == 0;
    return has_changed_ && syscall(SYS_setresgid, -1, caller.gid, -1) == 0 &&
           syscall(SYS_setresuid, -1, caller.uid, -1) == 0;
  }

 private:
  const uid_t uid_ = geteuid();
  const gid_t gid_ = getegid();
  std::vector<gid_t> groups_;
  bool has_changed_ = false;
};

Rights Rights::Unconfined(Caller caller) {
  Rights rights;
  rights.caller_ = std::move(caller);
  return rights;
}

Rights Rights::Confined(Caller caller) {
  Rights rights = Unconfined(std::move(caller));
  rights.is_confined_ = true;
  Result<Fd> root = rights.As([&]() -> Result<Fd> { return OpenRootOf(rights.caller_.pid); });
  rights.root_ = std::make_shared<Fd>(root.ok() ? *std::move(root) : Fd());
  return rights;
}

Result<std::shared_ptr<Rights::Disguise>> Rights::Assume() const {
  if (!is_confined_) return std::shared_ptr<Disguise>();
  auto disguise = std::make_shared<Disguise>();
  if (!disguise->Become(caller_))
    return Fail("pmud cannot act as uid {}. Give it CAP_SETUID and CAP_SETGID.", caller_.uid);
  return disguise;
}

std::string Rights::Key() const {
  if (!is_confined_) return "root";
  struct stat root {};
  fstat(root_->get(), &root);
  return fmt::format("{} {} {} {}:{}", caller_.uid, caller_.gid, fmt::join(caller_.groups, ","),
                     root.st_dev, root.st_ino);
}

Result<Fd> Rights::Open(const std::string& path) const {
  return is_confined_ ? As([&] { return OpenInRoot(*root_, path); }) : OpenRegularFile(path);
}

// The kernel shows a thread's program only to those who pass ptrace's own test.
bool Rights::MayGoOnTracing(pid_t task) const {
  const auto look = [task]() -> Result<> {
    char first = 0;
    return readlink(fmt::format("/proc/{}/exe", task).c_str(), &first, 1) > 0 ? Result<>(Ok{})
                                                                              : Error{};
  };
  // That test lets any thread see its own process.
  return !is_confined_ ||
         (access(fmt::format("/proc/self/task/{}", task).c_str(), F_OK) != 0 && As(look).ok());
}

Result<> Rights::MayTrace(pid_t pid) const {
  if (!is_confined_) return Ok{};
  if (!MayGoOnTracing(LiveThreadOf(pid))) {
    return Fail(
        "you may trace only processes that you could ptrace, and {} is none. Run pmuclient with "
        "sudo.",
        pid);
  }
  if (const int scope = PtraceScope();
      scope > 1 || (scope == 1 && !DescendsFrom(pid, caller_.pid))) {
    return Fail(
        "kernel.yama.ptrace_scope is {}, so you could not ptrace process {}. {} pmuclient with "
        "sudo.",
        scope, pid, scope == 1 ? "Start it with -- COMMAND, or run" : "Run");
  }
  return Ok{};
}

}  // namespace pmud
