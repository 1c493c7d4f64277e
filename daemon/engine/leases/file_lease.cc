#include "daemon/engine/leases/file_lease.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <vector>

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

struct LeaseRegistry {
  // Returns null if the file has no lease. The caller holds the mutex.
  std::shared_ptr<FileLease> Find(InodeId inode) {
    std::erase_if(by_inode, [](const auto& entry) { return entry.second.expired(); });
    const auto found = by_inode.find(inode);
    return found == by_inode.end() ? nullptr : found->second.lock();
  }

  std::mutex mutex;
  std::map<InodeId, std::weak_ptr<FileLease>> by_inode;
};

LeaseRegistry& AllLeases() {
  static LeaseRegistry registry;
  return registry;
}

uint64_t LeaseBreakTimeNs() {
  constexpr uint64_t kKernelsDefaultSeconds = 45;
  const Result<std::string> text = ReadFile("/proc/sys/fs/lease-break-time");
  const std::string line = text.ok() ? text->substr(0, text->find('\n')) : "";
  const uint64_t seconds = ParseNumber<uint32_t>(line).value_or(kKernelsDefaultSeconds);
  // With 0, the kernel keeps a writer waiting for ever.
  return seconds == 0 ? kMaxDurationNs : seconds * kNsPerSecond;
}

bool SetReadLease(const Fd& file) { return fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0; }
void RemoveLease(const Fd& file) { fcntl(file.get(), F_SETLEASE, F_UNLCK); }

// The file is opened anew, because a lease lasts until every copy of its descriptor is closed.
Result<Fd> ReopenWithLease(int file) {
  Fd reopened(open(PathToDescriptor(file).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!SetReadLease(reopened)) return FailErrno("cannot take a lease");
  return reopened;
}

}  // namespace

FileLease::FileLease(Fd file, uint64_t taken_ns)
    : file_(std::move(file)),
      break_time_ns_(LeaseBreakTimeNs()),
      last_unbroken_ns_(taken_ns),
      last_status_(StatusOf(file_.get())) {}

std::shared_ptr<FileLease> FileLease::Take(int file, const Rights& rights) {
  const struct stat status = StatusOf(file);
  if (rights.is_confined() && status.st_uid != rights.caller().uid) return nullptr;
  const InodeId inode = InodeOf(status);
  LeaseRegistry& registry = AllLeases();

  std::unique_lock lock(registry.mutex);
  std::shared_ptr<FileLease> lease = registry.Find(inode);
  lock.unlock();
  if (lease) return lease->HasWriter() ? nullptr : lease;

  const uint64_t now_ns = NowNs();
  Result<Fd> leased = rights.As([file] { return ReopenWithLease(file); });
  if (!leased.ok()) return nullptr;

  lock.lock();
  lease = registry.Find(inode);  // Another thread may have been faster.
  if (!lease) lease.reset(new FileLease(*std::move(leased), now_ns));
  registry.by_inode[inode] = lease;
  return lease;
}

bool FileLease::IsBroken() const { return fcntl(file_.get(), F_GETLEASE) != F_RDLCK; }

bool FileLease::HasWriter() {
  const std::lock_guard lock(mutex_);
  const uint64_t now_ns = NowNs();
  if (has_writer_) return true;
  if (IsBroken()) has_writer_ = !Renew();
  if (!has_writer_) last_unbroken_ns_ = now_ns;
  return has_writer_;
}

bool FileLease::Renew() {
  if (NowNs() >= EarliestExpiryNs()) return false;
  // A writer that is blocked in open() already counts as one, so the kernel then refuses this.
  if (!SetReadLease(file_)) return false;

  // Whoever broke the lease did not wait. `touch` goes on to change the times, but may not have
  // done so yet. So it takes two breaks in a row with no change to show a writer that keeps trying.
  const struct stat status = StatusOf(file_.get());
  const bool is_unchanged = LooksUnchanged(last_status_, status);
  is_writer_polling_ = is_unchanged && was_unchanged_at_last_break_;
  was_unchanged_at_last_break_ = is_unchanged;
  last_status_ = status;
  if (is_writer_polling_) return false;

  // A broken lease stays broken, so it has to be replaced. A writer may slip in between the two.
  RemoveLease(file_);
  const bool has_new_lease = SetReadLease(file_);
  is_given_up_ = !has_new_lease || !LooksUnchanged(status, StatusOf(file_.get()));
  return !is_given_up_;
}

bool FileLease::IsWriterPolling() const {
  const std::lock_guard lock(mutex_);
  return is_writer_polling_;
}

bool FileLease::IsHeld() const {
  const std::lock_guard lock(mutex_);
  if (is_given_up_) return false;
  if (NowNs() < EarliestExpiryNs()) return true;
  return !has_writer_ && !IsBroken();
}

void FileLease::TendAll() {
  std::vector<std::shared_ptr<FileLease>> leases;
  {
    const std::lock_guard lock(AllLeases().mutex);
    for (const auto& [inode, lease] : AllLeases().by_inode) leases.push_back(lease.lock());
  }
  for (const std::shared_ptr<FileLease>& lease : leases) {
    if (lease && lease->HasWriter()) lease->CloseGateIfExpiring();
  }
}

void FileLease::CloseGateIfExpiring() {
  const uint64_t margin_ns = std::min(5 * kNsPerSecond, break_time_ns_ / 2);
  const std::lock_guard lock(mutex_);
  if (gate_) return;
  const bool has_time_left = !is_given_up_ && NowNs() + margin_ns < EarliestExpiryNs();
  if (has_time_left) return;

  Result<std::unique_ptr<OpenGate>> gate = OpenGate::Close(file_.get());
  if (!gate.ok()) return;  // The lease then holds the writer back for as long as it can.
  gate_ = *std::move(gate);
  is_given_up_ = true;
  RemoveLease(file_);
}

}  // namespace pmud
