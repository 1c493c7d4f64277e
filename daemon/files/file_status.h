// Tells from a file's size and times whether it has been written to. Neither test is exact, and
// they err in opposite directions.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>

#include "common/clock.h"

namespace pmud {

// Identifies a file, whatever its content is.
struct InodeId {
  dev_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const InodeId&) const = default;
};

inline InodeId InodeOf(const struct stat& status) { return {status.st_dev, status.st_ino}; }

inline uint64_t ToNs(const timespec& time) { return time.tv_sec * kNsPerSecond + time.tv_nsec; }

// Calls fstat. Every field is zero if that fails.
inline struct stat StatusOf(int file) {
  struct stat status {};
  fstat(file, &status);
  return status;
}

// This is false after a write, but also after `touch`, `chmod` or `mv`.
inline bool LooksUnchanged(const struct stat& before, const struct stat& after) {
  return before.st_size == after.st_size && ToNs(before.st_mtim) == ToNs(after.st_mtim) &&
         ToNs(before.st_ctim) == ToNs(after.st_ctim);
}

// This is not fooled by `chmod` or `mv`, but misses a writer that restores the size and the mtime.
inline bool LooksWritten(const struct stat& before, const struct stat& after) {
  return before.st_size != after.st_size || ToNs(before.st_mtim) != ToNs(after.st_mtim);
}

}  // namespace pmud
