// Something that a thread did to a lock.
#pragma once

#include <cstdint>

#include "client/analysis/kept_stacks.h"

namespace pmud {

enum class LockMode : uint8_t { kMutex, kRead, kWrite };

struct LockThread {
  uint32_t tid = 0;
  // The view's number for the thread's name.
  uint32_t name = 0;
};

struct LockEvent {
  enum class Kind : uint8_t {
    // A call that may wait has ended in one of these three ways.
    kLocked,
    kTimedOut,
    kStillWaiting,
    // A trylock has succeeded.
    kTried,
    kUnlocked,
    // A wait on a condition variable has ended, and has taken its mutex again.
    kRelocked,
    // The address is that of a condition variable.
    kSignalled,
  };

  // A lock is held from when its call ends until its unlock begins, so those are the times.
  uint64_t time_ns = 0;
  uint64_t began_ns = 0;
  uint64_t address = 0;
  // For kRelocked, one of these is not 0: what it waited on, or when that wait timed out.
  uint64_t condition = 0;
  uint64_t timed_out_ns = 0;
  uint32_t pid = 0;
  LockThread thread;
  StackNumber stack = 0;
  Kind kind = Kind::kLocked;
  // The unlock of an rwlock does not say which side it held, and has kRead.
  LockMode mode = LockMode::kMutex;
  // Whether its wait is to be reported.
  bool is_wanted = true;
};

}  // namespace pmud
