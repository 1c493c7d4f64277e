#include "daemon/engine/leases/overwrite_watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <string>

#include "abi/hash.h"
#include "common/clock.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

constexpr off_t kMaxHashedBytes = off_t{1} << 30;

struct Guards {
  std::mutex mutex;
  std::multimap<std::pair<dev_t, ino_t>, const WriteGuard*> by_file;
};

Guards& AllGuards() {
  static Guards guards;
  return guards;
}

std::optional<uint64_t> HashOf(int file) {
  const off_t size = StatusOf(file).st_size;
  if (size > kMaxHashedBytes) return std::nullopt;
  std::string block(size_t{256} << 10, '\0');
  uint64_t hash = 0;
  for (off_t at = 0; at < size; at += std::ssize(block)) {
    const ssize_t count = pread(file, block.data(), block.size(), at);
    if (count < 0) return std::nullopt;
    hash = pmud_mix(hash, std::hash<std::string_view>()(std::string_view(block.data(), count)));
  }
  return hash;
}

// File times move in ticks, so a write within the same tick would leave this status as it is.
bool IsFresh(const struct stat& status) {
  constexpr uint64_t kTwoTicksNs = 20 * kNsPerMs;
  return NowNs(CLOCK_REALTIME) - ToNs(status.st_ctim) < kTwoTicksNs;
}

}  // namespace

struct stat VersionOf(int file) {
  const struct stat now = StatusOf(file);
  const std::lock_guard lock(AllGuards().mutex);
  const auto [first, last] = AllGuards().by_file.equal_range({now.st_dev, now.st_ino});
  for (auto entry = first; entry != last; ++entry) {
    const WriteGuard& guard = *entry->second;
    const std::shared_ptr<FileLease> lease = guard.whole_lease_.lock();
    if (LooksUnchanged(guard.unchanged_, now) || (lease && lease->IsHeld())) return guard.version_;
  }
  return now;
}

WriteGuard::WriteGuard(int file, Rights rights)
    : file_(fcntl(file, F_DUPFD_CLOEXEC, 0)),
      rights_(std::move(rights)),
      version_(VersionOf(file)),
      lease_(FileLease::Take(file, rights_)) {
  NoteUnchanged(StatusOf(file_.get()));
  // With a lease, this can wait until there is a writer.
  if (!lease_) content_hash_ = HashOf(file_.get());
  const std::lock_guard lock(AllGuards().mutex);
  AllGuards().by_file.emplace(std::pair(version_.st_dev, version_.st_ino), this);
}

WriteGuard::~WriteGuard() {
  const std::lock_guard lock(AllGuards().mutex);
  std::erase_if(AllGuards().by_file, [this](const auto& entry) { return entry.second == this; });
}

void WriteGuard::NoteUnchanged(const struct stat& now) {
  const std::lock_guard lock(AllGuards().mutex);
  unchanged_ = now;
  whole_lease_ = lease_;
}

bool WriteGuard::NeedsReview() {
  if (state_ == State::kOverwritten) return false;
  if (state_ == State::kUnchanged)
    return lease_ ? lease_->HasWriter() : !LooksUnchanged(unchanged_, StatusOf(file_.get()));
  // The kernel grants a lease once the writer has closed the file.
  if (!lease_ && NowNs() >= next_lease_ns_) lease_ = FileLease::Take(file_.get(), rights_);
  return lease_ != nullptr;
}

WriteGuard::State WriteGuard::Review() {
  if (!NeedsReview()) return state_;
  if (state_ == State::kUnchanged && lease_) {
    LetWriterIn();
    return state_ = State::kOpenForWriting;
  }
  const struct stat now = StatusOf(file_.get());
  const bool may_be_written_unseen = !lease_ && IsFresh(now);
  if (!HasSameContent(now)) {
    lease_.reset();
    return state_ = State::kOverwritten;
  }
  if (!may_be_written_unseen) NoteUnchanged(now);
  return state_ = State::kUnchanged;
}

void WriteGuard::LetWriterIn() {
  const struct stat before = StatusOf(file_.get());
  if (lease_->IsHeld()) NoteUnchanged(before);
  if (!content_hash_) {
    const std::optional<uint64_t> hash = HashOf(file_.get());
    if (LooksUnchanged(unchanged_, StatusOf(file_.get()))) content_hash_ = hash;
  }
  next_lease_ns_ = lease_->IsWriterPolling() ? NowNs() + kNsPerSecond : 0;
  lease_.reset();
}

bool WriteGuard::HasSameContent(const struct stat& now) const {
  if (LooksUnchanged(unchanged_, now)) return true;
  if (content_hash_)
    return now.st_size == unchanged_.st_size && HashOf(file_.get()) == content_hash_;
  // Renaming or deleting a file changes only its other time.
  return state_ == State::kUnchanged && !LooksOverwritten();
}

bool WriteGuard::LooksOverwritten() const {
  return LooksWritten(unchanged_, StatusOf(file_.get()));
}

void WriteGuard::Release() {
  const struct stat now = StatusOf(file_.get());
  if (state_ == State::kUnchanged && lease_ && lease_->IsHeld()) NoteUnchanged(now);
  lease_.reset();
}

}  // namespace pmud
