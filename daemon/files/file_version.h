// Says which content a file has, without reading it.
//
// A file's version is its inode, size and times, and what pmud has learnt about a file is keyed by
// that. `touch` or `chmod` would thus turn a file into a new one in the middle of a trace. So code
// that can prove that the content is the same pins the version, and VersionOf goes on returning it.
//
// Any thread may call VersionOf.
#pragma once

#include <sys/stat.h>

#include <functional>

namespace pmud {

// Like fstat, but a file that has a VersionPin keeps its times for as long as it keeps its content.
struct stat VersionOf(int file);

class VersionPin {
 public:
  // Pins the version that the file has now. That takes effect with the first ConfirmUnchanged.
  explicit VersionPin(int file);
  VersionPin(const VersionPin&) = delete;
  ~VersionPin();

  // Records that the file, when it has this status, still has the pinned content. It is also taken
  // to have it for as long as `is_write_protected` returns true. Any thread may call that function.
  void ConfirmUnchanged(const struct stat& status, std::function<bool()> is_write_protected);

  // The status of the latest ConfirmUnchanged.
  const struct stat& confirmed_status() const { return confirmed_status_; }

 private:
  friend struct ::stat VersionOf(int file);

  bool HoldsAt(const struct stat& status) const;

  const struct stat version_;
  // These two change only under the lock that VersionOf takes.
  struct stat confirmed_status_ {};
  std::function<bool()> is_write_protected_;
};

}  // namespace pmud
