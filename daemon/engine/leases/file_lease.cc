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

struct Leases {
  std::mutex mutex;
  std::map<std::pair<dev_t, ino_t>, std::weak_ptr<FileLease>> by_file;
};

Leases& AllLeases() {
  static Leases leases;
  return leases;
}

uint64_t LeaseBreakNs() {
  constexpr uint64_t kKernelsDefault = 45;
  const Result<std::string> text = ReadFile("/proc/sys/fs/lease-break-time");
  const std::string line = text.ok() ? text->substr(0, text->find('\n')) : "";
  const uint64_t seconds = ParseNumber<uint32_t>(line).value_or(kKernelsDefault);
  return seconds == 0 ? kMaxDurationNs : seconds * kNsPerSecond;
}

}  // namespace

FileLease::FileLease(Fd file, uint64_t taken_ns)
    : file_(std::move(file)), break_ns_(LeaseBreakNs()), unbroken_ns_(taken_ns) {}

std::shared_ptr<FileLease> FileLease::Take(int file, const Rights& rights) {
  const struct stat status = StatusOf(file);
  if (rights.is_confined() && status.st_uid != rights.caller().uid) return nullptr;
  const std::pair key(status.st_dev, status.st_ino);
  Leases& leases = AllLeases();
  const auto find = [&] {
    std::erase_if(leases.by_file, [](const auto& entry) { return entry.second.expired(); });
    const auto found = leases.by_file.find(key);
    return found == leases.by_file.end() ? nullptr : found->second.lock();
  };

  std::unique_lock lock(leases.mutex);
  std::shared_ptr<FileLease> lease = find();
  lock.unlock();
  if (lease) return lease->HasWriter() ? nullptr : lease;

  const uint64_t now_ns = NowNs();
  // Opened anew, because a lease lasts until every copy of its descriptor is closed.
  Result<Fd> leased = rights.As([file]() -> Result<Fd> {
    Fd own(open(PathToDescriptor(file).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (fcntl(own.get(), F_SETLEASE, F_RDLCK) != 0) return FailErrno("cannot take a lease");
    return own;
  });
  if (!leased.ok()) return nullptr;
  lock.lock();
  lease = find();  // another thread may have been faster
  if (!lease) lease.reset(new FileLease(*std::move(leased), now_ns));
  leases.by_file[key] = lease;
  return lease;
}

bool FileLease::HasWriter() {
  const std::lock_guard lock(mutex_);
  const uint64_t now_ns = NowNs();
  if (!has_writer_ && fcntl(file_.get(), F_GETLEASE) != F_RDLCK) has_writer_ = !Renew();
  if (!has_writer_) unbroken_ns_ = now_ns;
  return has_writer_;
}

bool FileLease::Renew() {
  // A writer that waits already counts as one, so the kernel refuses this.
  if (NowNs() >= unbroken_ns_ + break_ns_ || fcntl(file_.get(), F_SETLEASE, F_RDLCK) != 0)
    return false;
  // `touch` changes the times. Whoever is refused twice and changes nothing wants to write.
  const struct stat before = StatusOf(file_.get());
  is_writer_polling_ = LooksUnchanged(std::exchange(at_last_break_, before), before);
  if (is_writer_polling_) return false;

  // Only a new lease is unbroken, and a writer may slip in between the two.
  fcntl(file_.get(), F_SETLEASE, F_UNLCK);
  is_given_up_ = fcntl(file_.get(), F_SETLEASE, F_RDLCK) != 0 ||
                 !LooksUnchanged(before, StatusOf(file_.get()));
  return !is_given_up_;
}

bool FileLease::IsWriterPolling() const {
  const std::lock_guard lock(mutex_);
  return is_writer_polling_;
}

bool FileLease::IsHeld() const {
  const std::lock_guard lock(mutex_);
  if (is_given_up_) return false;
  return NowNs() < unbroken_ns_ + break_ns_ ||
         (!has_writer_ && fcntl(file_.get(), F_GETLEASE) == F_RDLCK);
}

void FileLease::TendAll() {
  std::vector<std::shared_ptr<FileLease>> all;
  {
    const std::lock_guard lock(AllLeases().mutex);
    for (const auto& [key, lease] : AllLeases().by_file) all.push_back(lease.lock());
  }
  for (const std::shared_ptr<FileLease>& lease : all) {
    if (lease && lease->HasWriter()) lease->Tend();
  }
}

void FileLease::Tend() {
  const uint64_t margin_ns = std::min(5 * kNsPerSecond, break_ns_ / 2);
  const std::lock_guard lock(mutex_);
  if (gate_ || (!is_given_up_ && NowNs() + margin_ns < unbroken_ns_ + break_ns_)) return;
  Result<std::unique_ptr<OpenGate>> gate = OpenGate::Close(file_.get());
  if (!gate.ok()) return;  // the lease then does what it can
  gate_ = *std::move(gate);
  is_given_up_ = true;
  fcntl(file_.get(), F_SETLEASE, F_UNLCK);
}

}  // namespace pmud
