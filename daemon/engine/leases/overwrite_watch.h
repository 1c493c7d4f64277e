// Says when a file's probes must be removed because the file may be overwritten in place, as by
// `cp new old`, and whether they may be attached again afterwards.
//
// The kernel would go on placing the probes at their old offsets, in the middle of the new code's
// instructions. So a FileLease keeps the writer waiting until they are gone. Once the writer has
// closed the file, a hash of the content tells whether it is the same. Where no lease can be taken,
// a change is noticed only after it has begun.
//
//   kUnchanged --a writer comes--> kOpenForWriting --it closes the file--> kUnchanged
//                                                                      or kOverwritten, for good
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/engine/leases/file_lease.h"
#include "daemon/files/file_version.h"

namespace pmud {

class OverwriteWatch {
 public:
  enum class State { kUnchanged, kOpenForWriting, kOverwritten };

  // Blocks, since it may have to read the file.
  OverwriteWatch(int file, Rights rights);

  State state() const { return state_; }

  // Whoever removes the probes keeps a copy of this, to hold the writer back until they are gone.
  // It may be null.
  const std::shared_ptr<FileLease>& lease() const { return lease_; }

  // A quick test of whether Review may change the state.
  bool NeedsReview();
  // Updates the state, and lets go of the lease if there is a writer. Blocks, to read the file.
  State Review();

  // Whether the size or mtime shows a write that no review has dealt with. It does not block.
  bool LooksOverwritten() const;

  // Lets go of the lease, once the probes are gone. The file's version stays pinned, for the hits
  // that have yet to be read.
  void Release();

 private:
  void LetWriterIn();
  State CompareContent();
  bool HasSameContent(const struct stat& status) const;
  void ConfirmUnchanged(const struct stat& status);

  const Fd file_;
  const Rights rights_;
  VersionPin version_;
  State state_ = State::kUnchanged;
  std::shared_ptr<FileLease> lease_;
  std::optional<uint64_t> content_hash_;  // Of the content that the probes were planned for.
  uint64_t next_lease_attempt_ns_ = 0;
};

}  // namespace pmud
