#include "daemon/access/rights.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

// Values of kernel.yama.ptrace_scope. With a higher one, only root may ptrace.
constexpr int kYamaAllowsAny = 0;
constexpr int kYamaAllowsDescendants = 1;

int PtraceScope() {
  const Result<std::string> text = ReadFile("/proc/sys/kernel/yama/ptrace_scope");
  if (!text.ok()) return kYamaAllowsAny;
  return ParseNumber<int>(text->substr(0, 1)).value_or(kYamaAllowsAny);
}

// Returns 0 if the parent is unknown.
pid_t ParentOf(pid_t pid) {
  const Result<std::string> parent = ReadStatusField(pid, "PPid");
  return parent.ok() ? ParseNumber<pid_t>(*parent).value_or(0) : 0;
}

bool DescendsFrom(pid_t pid, pid_t ancestor) {
  constexpr int kMaxGenerations = 4096;
  for (int i = 0; i < kMaxGenerations && pid > 0 && pid != ancestor; ++i) pid = ParentOf(pid);
  return pid == ancestor && pid > 0;
}

// The kernel shows this link only to those who pass ptrace's own access check.
Result<> ReadExeLink(pid_t task) {
  char first_byte = 0;
  if (readlink(fmt::format("/proc/{}/exe", task).c_str(), &first_byte, 1) > 0) return Ok{};
  return Error{};
}

bool IsDaemonsOwnThread(pid_t task) {
  return access(fmt::format("/proc/self/task/{}", task).c_str(), F_OK) == 0;
}

std::vector<gid_t> OwnGroups() {
  std::vector<gid_t> groups(getgroups(0, nullptr));
  const int count = getgroups(static_cast<int>(groups.size()), groups.data());
  groups.resize(std::max(count, 0));
  return groups;
}

// These three use the bare system calls, because libc's wrappers change every thread.
bool SetThreadGroups(const std::vector<gid_t>& groups) {
  return syscall(SYS_setgroups, groups.size(), groups.data()) == 0;
}
bool SetThreadGid(gid_t effective) { return syscall(SYS_setresgid, -1, effective, -1) == 0; }
bool SetThreadUid(uid_t effective) { return syscall(SYS_setresuid, -1, effective, -1) == 0; }

}  // namespace

// Gives the current thread a caller's effective ids, and restores its own when destroyed.
//
// The real and saved ids stay root's, so the caller can neither signal nor trace the thread.
// Changing only the file system uid would not do: the thread would still own the user namespaces
// that root made.
class Rights::Impersonation {
 public:
  Impersonation() = default;
  Impersonation(const Impersonation&) = delete;

  ~Impersonation() {
    if (!has_changed_) return;
    const bool is_restored =
        SetThreadUid(own_uid_) && SetThreadGid(own_gid_) && SetThreadGroups(own_groups_);
    // The thread would go on to serve others with this caller's ids.
    if (!is_restored) std::abort();
  }

  // The uid changes last, since that takes away the right to change the others.
  bool Become(const Caller& caller) {
    if (!SetThreadGroups(caller.groups)) return false;
    has_changed_ = true;
    return SetThreadGid(caller.gid) && SetThreadUid(caller.uid);
  }

 private:
  const uid_t own_uid_ = geteuid();
  const gid_t own_gid_ = getegid();
  const std::vector<gid_t> own_groups_ = OwnGroups();
  bool has_changed_ = false;
};

Rights Rights::Unconfined(Caller caller) {
  Rights rights;
  rights.caller_ = std::move(caller);
  return rights;
}

Rights Rights::Confined(Caller caller) {
  Rights rights;
  rights.caller_ = std::move(caller);
  rights.is_confined_ = true;
  Result<Fd> root = rights.As([&]() -> Result<Fd> { return OpenRootOf(rights.caller_.pid); });
  rights.root_directory_ = std::make_shared<Fd>(root.ok() ? *std::move(root) : Fd());
  return rights;
}

Result<std::shared_ptr<Rights::Impersonation>> Rights::Impersonate() const {
  if (!is_confined_) return std::shared_ptr<Impersonation>();
  auto impersonation = std::make_shared<Impersonation>();
  if (!impersonation->Become(caller_))
    return Fail("pmud cannot act as uid {}. Give it CAP_SETUID and CAP_SETGID.", caller_.uid);
  return impersonation;
}

std::string Rights::Key() const {
  if (!is_confined_) return "root";
  struct stat root {};
  fstat(root_directory_->get(), &root);
  return fmt::format("{} {} {} {}:{}", caller_.uid, caller_.gid, fmt::join(caller_.groups, ","),
                     root.st_dev, root.st_ino);
}

Result<Fd> Rights::Open(const std::string& path) const {
  if (!is_confined_) return OpenRegularFile(path);
  return As([&] { return OpenInRoot(*root_directory_, path); });
}

bool Rights::MayGoOnTracing(pid_t task) const {
  if (!is_confined_) return true;
  // The kernel's check lets any thread see its own process, whatever its ids are.
  if (IsDaemonsOwnThread(task)) return false;
  return As([task] { return ReadExeLink(task); }).ok();
}

Result<> Rights::MayTrace(pid_t pid) const {
  if (!is_confined_) return Ok{};
  if (!MayGoOnTracing(LiveThreadOf(pid))) {
    return Fail(
        "you may trace only processes that you could ptrace, and {} is none. Run pmuclient with "
        "sudo.",
        pid);
  }
  // Yama restricts attaching but not reading /proc, so its rule has to be applied here.
  const int scope = PtraceScope();
  if (scope == kYamaAllowsAny) return Ok{};
  if (scope == kYamaAllowsDescendants && DescendsFrom(pid, caller_.pid)) return Ok{};
  return Fail(
      "kernel.yama.ptrace_scope is {}, so you could not ptrace process {}. {} pmuclient with "
      "sudo.",
      scope, pid, scope == kYamaAllowsDescendants ? "Start it with -- COMMAND, or run" : "Run");
}

}  // namespace pmud
