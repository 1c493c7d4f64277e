#include "client/locks/lock_functions.h"

#include <array>
#include <cerrno>

#include "client/analysis/analysis_view.h"

namespace pmud {
namespace {

// The name of a probe's first value says what its function does.
constexpr std::string_view kLocksMutex = "mutex=arg0:ptr retval=retval:int";
constexpr std::string_view kTriesMutex = "tried_mutex=arg0:ptr retval=retval:int";
constexpr std::string_view kLocksForReading = "read_lock=arg0:ptr retval=retval:int";
constexpr std::string_view kLocksForWriting = "write_lock=arg0:ptr retval=retval:int";

constexpr pb::Spec::Samples kEntries = pb::Spec::SAMPLES_OF_ENTRIES;
// A wait on a condition gives its mutex up at its entry, and has it again at its end.
constexpr pb::Spec::Samples kBoth = pb::Spec::SAMPLES_OF_ENTRIES_AND_CALLS;

constexpr auto kLockFunctions = std::to_array<ProcessFunction>({
    {"pthread_mutex_lock", kLocksMutex},
    {"pthread_mutex_timedlock", kLocksMutex},
    {"pthread_mutex_clocklock", kLocksMutex},
    {"pthread_mutex_trylock", kTriesMutex},
    {"pthread_mutex_unlock", "unlocked_mutex=arg0:ptr", kEntries},

    {"pthread_rwlock_rdlock", kLocksForReading},
    {"pthread_rwlock_timedrdlock", kLocksForReading},
    {"pthread_rwlock_clockrdlock", kLocksForReading},
    {"pthread_rwlock_tryrdlock", "tried_read_lock=arg0:ptr retval=retval:int"},
    {"pthread_rwlock_wrlock", kLocksForWriting},
    {"pthread_rwlock_timedwrlock", kLocksForWriting},
    {"pthread_rwlock_clockwrlock", kLocksForWriting},
    {"pthread_rwlock_trywrlock", "tried_write_lock=arg0:ptr retval=retval:int"},
    {"pthread_rwlock_unlock", "unlocked_rwlock=arg0:ptr", kEntries},

    {"pthread_cond_wait", "waiting_mutex=arg1:ptr condition=arg0:ptr retval=retval:int", kBoth},
    {"pthread_cond_timedwait",
     "waiting_mutex=arg1:ptr condition=arg0:ptr deadline=*arg2*1000000000+*(arg2+8):u64 "
     "retval=retval:int",
     kBoth},
    {"pthread_cond_clockwait",
     "waiting_mutex=arg1:ptr condition=arg0:ptr deadline=*arg3*1000000000+*(arg3+8):u64 "
     "retval=retval:int",
     kBoth},
    {"pthread_cond_signal", "signalled=arg0:ptr", kEntries},
    {"pthread_cond_broadcast", "signalled=arg0:ptr", kEntries},

    // C11's functions call those above, but in musl these four can do their work without them.
    {"mtx_lock", kLocksMutex},
    {"mtx_trylock", kTriesMutex},
    {"cnd_signal", "signalled=arg0:ptr", kEntries},
    {"cnd_broadcast", "signalled=arg0:ptr", kEntries},
});

}  // namespace

std::vector<PlannedSpec> LockSpecs(const std::vector<FoundFile>& files) {
  std::vector<PlannedSpec> specs;
  for (const ProcessFunction& function : kLockFunctions) {
    PlannedSpec& spec = specs.emplace_back(SpecForProcess(function, files));
    spec.settings.set_names_address(function.samples != kEntries);
  }
  return specs;
}

LockProbe::LockProbe(const pb::Header& header, const pb::Probe& probe)
    : condition_(IndexOfNumber(probe, "condition")),
      deadline_(IndexOfNumber(probe, "deadline")),
      retval_(IndexOfNumber(probe, "retval")),
      wall_offset_ns_(header.start_wall_ns() - header.start_time_ns()) {
  struct Meaning {
    std::string_view name;
    Role role;
    LockMode mode = LockMode::kMutex;
  };
  static constexpr auto kMeanings = std::to_array<Meaning>({
      {"mutex", Role::kLock},
      {"read_lock", Role::kLock, LockMode::kRead},
      {"write_lock", Role::kLock, LockMode::kWrite},
      {"tried_mutex", Role::kTry},
      {"tried_read_lock", Role::kTry, LockMode::kRead},
      {"tried_write_lock", Role::kTry, LockMode::kWrite},
      {"unlocked_mutex", Role::kUnlock},
      {"unlocked_rwlock", Role::kUnlock, LockMode::kRead},
      {"waiting_mutex", Role::kConditionWait},
      {"signalled", Role::kSignal},
  });
  for (const Meaning& meaning : kMeanings) {
    lock_ = IndexOfNumber(probe, meaning.name);
    if (!lock_) continue;
    role_ = meaning.role;
    mode_ = meaning.mode;
    return;
  }
}

bool LockProbe::KnowsLock(const Sample& sample) const {
  const bool has_unseen_end = sample.call.ending == pb::ENDING_TAIL_CALL;
  return NumberAt(sample, lock_) && !has_unseen_end;
}

std::optional<LockEvent> LockProbe::LockCallEvent(const Sample& sample, LockEvent event) const {
  using enum LockEvent::Kind;
  if (sample.call.age_ns && role_ == Role::kLock) {
    event.kind = kStillWaiting;
    event.time_ns += *sample.call.age_ns;
    return event;
  }
  const std::optional<uint64_t> error = NumberAt(sample, retval_);
  // A robust mutex whose holder has died is locked all the same.
  const bool has_dead_holder = error == uint64_t{EOWNERDEAD};
  if (error == 0U || has_dead_holder) {
    event.kind = role_ == Role::kTry ? kTried : kLocked;
    return event;
  }
  event.kind = kTimedOut;
  return error == uint64_t{ETIMEDOUT} ? std::optional(event) : std::nullopt;
}

// A deadline is on the wall clock or on the samples' own, and only one of them fits the call.
std::optional<uint64_t> LockProbe::DeadlineOf(const Sample& sample) const {
  const std::optional<uint64_t> deadline = NumberAt(sample, deadline_);
  if (!deadline) return std::nullopt;
  for (const uint64_t time_ns : {*deadline, *deadline - wall_offset_ns_}) {
    if (time_ns >= sample.time_ns && time_ns <= sample.end_ns()) return time_ns;
  }
  return std::nullopt;
}

std::optional<LockEvent> LockProbe::ConditionWaitEvent(const Sample& sample,
                                                       LockEvent event) const {
  const bool is_entry = sample.call.ending == pb::ENDING_PENDING && !sample.call.age_ns;
  if (is_entry) {
    event.kind = LockEvent::Kind::kUnlocked;
    return event;
  }
  if (!sample.call.has_returned()) return std::nullopt;
  event.kind = LockEvent::Kind::kRelocked;
  event.condition = NumberAt(sample, condition_).value_or(0);
  const bool has_timed_out = NumberAt(sample, retval_) == uint64_t{ETIMEDOUT};
  if (has_timed_out || event.condition == 0) {
    event.condition = 0;
    event.timed_out_ns = DeadlineOf(sample).value_or(event.time_ns);
  }
  return event;
}

std::optional<LockEvent> LockProbe::EventOf(const Sample& sample) const {
  LockEvent event{.time_ns = sample.end_ns(),
                  .began_ns = sample.time_ns,
                  .address = NumberAt(sample, lock_).value_or(0),
                  .pid = sample.thread->pid,
                  .thread = {.tid = sample.thread->tid},
                  .mode = mode_};
  switch (role_) {
    case Role::kLock:
    case Role::kTry:
      return LockCallEvent(sample, event);
    case Role::kConditionWait:
      return ConditionWaitEvent(sample, event);
    case Role::kUnlock:
      event.kind = LockEvent::Kind::kUnlocked;
      return event;
    case Role::kSignal:
      event.kind = LockEvent::Kind::kSignalled;
      return event;
    case Role::kNone:
      break;
  }
  return std::nullopt;
}

}  // namespace pmud
