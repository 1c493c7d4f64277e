// The functions that `pmuclient locks` probes, and what a sample of each means.
#pragma once

#include <optional>
#include <vector>

#include "client/analysis/probes/process_functions.h"
#include "client/locks/lock_event.h"

namespace pmud {

// `files` come from FilesToSearch.
std::vector<PlannedSpec> LockSpecs(const std::vector<FoundFile>& files);

// Turns the samples of one probe into events.
class LockProbe {
 public:
  LockProbe(const pb::Header& header, const pb::Probe& probe);

  // Returns nothing for a sample that changes nothing, such as a trylock that failed. The caller
  // fills in the stack and the thread's name.
  std::optional<LockEvent> EventOf(const Sample& sample) const;

  // Whether it is known which lock the sample is about. If not, it is as good as lost.
  bool KnowsLock(const Sample& sample) const;

 private:
  enum class Role { kNone, kLock, kTry, kUnlock, kConditionWait, kSignal };

  std::optional<LockEvent> LockCallEvent(const Sample& sample, LockEvent event) const;
  std::optional<LockEvent> ConditionWaitEvent(const Sample& sample, LockEvent event) const;
  std::optional<uint64_t> DeadlineOf(const Sample& sample) const;

  Role role_ = Role::kNone;
  LockMode mode_ = LockMode::kMutex;
  std::optional<size_t> lock_;
  std::optional<size_t> condition_;
  std::optional<size_t> deadline_;
  std::optional<size_t> retval_;
  // What to subtract from a time on the wall clock, to get it on the samples' clock.
  uint64_t wall_offset_ns_ = 0;
};

}  // namespace pmud
