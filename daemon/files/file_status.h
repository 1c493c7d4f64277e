// What a file's size and times say of whether it has been written to.
#pragma once

#include <sys/stat.h>

#include <cstdint>

#include "common/clock.h"

namespace pmud {

inline uint64_t ToNs(const timespec& time) { return time.tv_sec * kNsPerSecond + time.tv_nsec; }

// As fstat. All is zero if that fails.
inline struct stat StatusOf(int file) {
  struct stat status {};
  fstat(file, &status);
  return status;
}

// A write never leaves all three as they were, but `touch`, `chmod` and `mv` do not either.
inline bool LooksUnchanged(const struct stat& before, const struct stat& after) {
  return before.st_size == after.st_size && ToNs(before.st_mtim) == ToNs(after.st_mtim) &&
         ToNs(before.st_ctim) == ToNs(after.st_ctim);
}

// `chmod` and `mv` leave these two alone, but so may a writer that puts the old time back.
inline bool LooksWritten(const struct stat& before, const struct stat& after) {
  return before.st_size != after.st_size || ToNs(before.st_mtim) != ToNs(after.st_mtim);
}

}  // namespace pmud
