// Says when a file's probes must come out because it may be overwritten in place, as by
// `cp new old`, and whether they may then go back.
//
// The kernel would go on placing the probes at their old offsets, in the middle of the new code's
// instructions. A lease keeps the writer waiting until they are gone. Once the writer has closed
// the file, its content decides. Where a lease is not to be had, a change is noticed only after it
// has begun.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/engine/leases/file_lease.h"

namespace pmud {

// As fstat, but a guarded file keeps the times that it had for as long as it keeps its content.
struct stat VersionOf(int file);

class WriteGuard {
 public:
  enum class State { kUnchanged, kOpenForWriting, kOverwritten };

  // Blocks.
  WriteGuard(int file, Rights rights);
  WriteGuard(const WriteGuard&) = delete;
  ~WriteGuard();

  State state() const { return state_; }
  // Whoever removes probes holds this until they are gone. It may be null.
  const std::shared_ptr<FileLease>& lease() const { return lease_; }

  bool NeedsReview();
  // Blocks, to read the file. It lets go of the lease if there is a writer.
  State Review();

  // Without reading the file: whether a writer that has not been reviewed seems to have written.
  bool LooksOverwritten() const;

  // For when the probes are gone. VersionOf goes on working, for the hits that are yet to be read.
  void Release();

 private:
  friend struct ::stat VersionOf(int file);

  void LetWriterIn();
  bool HasSameContent(const struct stat& now) const;
  void NoteUnchanged(const struct stat& now);

  const Fd file_;
  const Rights rights_;
  const struct stat version_;
  State state_ = State::kUnchanged;
  std::shared_ptr<FileLease> lease_;
  std::optional<uint64_t> content_hash_;
  uint64_t next_lease_ns_ = 0;

  // VersionOf reads these two from other threads.
  struct stat unchanged_ {};  // the latest status with which the content is known to be the same
  std::weak_ptr<FileLease> whole_lease_;  // one that was taken while it was
};

}  // namespace pmud
