#include "daemon/engine/leases/overwrite_watch.h"

#include <fcntl.h>

#include "common/clock.h"
#include "daemon/files/content_hash.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

// File times advance in ticks, so another write in the same tick would not change this status.
bool ChangedJustNow(const struct stat& status) {
  constexpr uint64_t kTwoTicksNs = 20 * kNsPerMs;
  return NowNs(CLOCK_REALTIME) - ToNs(status.st_ctim) < kTwoTicksNs;
}

}  // namespace

OverwriteWatch::OverwriteWatch(int file, Rights rights)
    : file_(fcntl(file, F_DUPFD_CLOEXEC, 0)),
      rights_(std::move(rights)),
      version_(file),
      lease_(FileLease::Take(file, rights_)) {
  ConfirmUnchanged(StatusOf(file_.get()));
  // With a lease, the hash can wait until there is a writer.
  if (!lease_) content_hash_ = HashContent(file_.get());
}

void OverwriteWatch::ConfirmUnchanged(const struct stat& status) {
  // The pointer is weak, since a strong one would keep writers waiting.
  version_.ConfirmUnchanged(status, [weak_lease = std::weak_ptr<FileLease>(lease_)] {
    const std::shared_ptr<FileLease> lease = weak_lease.lock();
    return lease && lease->IsHeld();
  });
}

bool OverwriteWatch::NeedsReview() {
  if (state_ == State::kOverwritten) return false;
  if (state_ == State::kUnchanged) {
    if (lease_) return lease_->HasWriter();
    return !LooksUnchanged(version_.confirmed_status(), StatusOf(file_.get()));
  }
  // The kernel grants a new lease once the writer has closed the file.
  if (!lease_ && NowNs() >= next_lease_attempt_ns_) lease_ = FileLease::Take(file_.get(), rights_);
  return lease_ != nullptr;
}

OverwriteWatch::State OverwriteWatch::Review() {
  if (!NeedsReview()) return state_;
  const bool is_writer_waiting = state_ == State::kUnchanged && lease_;
  if (is_writer_waiting) {
    LetWriterIn();
    state_ = State::kOpenForWriting;
  } else {
    state_ = CompareContent();
  }
  return state_;
}

void OverwriteWatch::LetWriterIn() {
  const struct stat status = StatusOf(file_.get());
  if (lease_->IsHeld()) ConfirmUnchanged(status);
  if (!content_hash_) {
    const std::optional<uint64_t> hash = HashContent(file_.get());
    // The hash is of the old content only if the writer has not got in meanwhile.
    if (LooksUnchanged(version_.confirmed_status(), StatusOf(file_.get()))) content_hash_ = hash;
  }
  next_lease_attempt_ns_ = lease_->IsWriterPolling() ? NowNs() + kNsPerSecond : 0;
  lease_.reset();
}

OverwriteWatch::State OverwriteWatch::CompareContent() {
  const struct stat status = StatusOf(file_.get());
  // In that case the status is not confirmed, so the next review compares the content again.
  const bool may_be_written_unseen = !lease_ && ChangedJustNow(status);
  if (!HasSameContent(status)) {
    lease_.reset();
    return State::kOverwritten;
  }
  if (!may_be_written_unseen) ConfirmUnchanged(status);
  return State::kUnchanged;
}

bool OverwriteWatch::HasSameContent(const struct stat& status) const {
  const struct stat& confirmed = version_.confirmed_status();
  if (LooksUnchanged(confirmed, status)) return true;
  if (content_hash_)
    return status.st_size == confirmed.st_size && HashContent(file_.get()) == content_hash_;
  // Without a hash, only a change of the ctime alone passes, as from renaming or deleting the file.
  return state_ == State::kUnchanged && !LooksOverwritten();
}

bool OverwriteWatch::LooksOverwritten() const {
  return LooksWritten(version_.confirmed_status(), StatusOf(file_.get()));
}

void OverwriteWatch::Release() {
  const struct stat status = StatusOf(file_.get());
  if (state_ == State::kUnchanged && lease_ && lease_->IsHeld()) ConfirmUnchanged(status);
  lease_.reset();
}

}  // namespace pmud
