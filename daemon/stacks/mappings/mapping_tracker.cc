#include "daemon/stacks/mappings/mapping_tracker.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/interpreters.h"

namespace pmud {
namespace {

constexpr size_t kMaxRecordBytes = PATH_MAX + 128;
// While a client stalls, its hits wait in their engine, and the events that they need pile up here.
constexpr size_t kMaxWaitingEvents = 200'000;

// The fixed part of PERF_RECORD_MMAP2. The path follows it.
struct MmapRecord {
  pid_t pid, tid;
  uint64_t start, bytes, file_offset;
  uint32_t device_major, device_minor;
  uint64_t inode, inode_generation;
  uint32_t protection, flags;
};

// The start of PERF_RECORD_FORK.
struct TaskRecord {
  pid_t pid, parent_pid, tid, parent_tid;
};

Mapping ToMapping(std::string_view body) {
  const auto record = Load<MmapRecord>(body.data());
  const std::string_view padded_path = body.substr(sizeof record);
  const std::string path(padded_path.substr(0, padded_path.find('\0')));
  return {.start = record.start,
          .end = record.start + record.bytes,
          .file_offset = record.file_offset,
          .device = makedev(record.device_major, record.device_minor),
          .inode = record.inode,
          .path = WithoutDeletedMark(path)};
}

// An event that counts nothing, and only carries the records about mappings and processes.
perf_event_attr MappingEventAttributes() {
  perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
  attributes.mmap = 1;
  attributes.mmap2 = 1;
  attributes.comm = 1;
  attributes.comm_exec = 1;
  attributes.task = 1;
  // Every record ends with its time, by the same clock as the hits.
  attributes.sample_type = PERF_SAMPLE_TIME;
  attributes.sample_id_all = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.watermark = 1;
  attributes.wakeup_watermark = MappingTracker::kBufferBytes / 8;
  return attributes;
}

}  // namespace

Result<std::unique_ptr<MappingTracker>> MappingTracker::Start(std::vector<pid_t> pids, bool follow,
                                                              bool has_strangers) {
  std::sort(pids.begin(), pids.end());
  std::unique_ptr<MappingTracker> tracker(
      new MappingTracker(std::move(pids), follow, has_strangers));
  PMUD_TRY(tracker->ListenToNewCpus());
  // These are dated before every event, so that a change during the reading overrides them.
  tracker->ReadExistingMappings(0);
  return tracker;
}

// Returns whether there were any.
Result<bool> MappingTracker::ListenToNewCpus() {
  const std::vector<int> cpus = cpus_.TakeNewCpus();
  PMUD_ASSIGN(auto rings, PerfRing::Open(MappingEventAttributes(), cpus, kBufferBytes)
                              .Context("cannot follow mappings"));
  for (auto& [cpu, ring] : rings) rings_.insert_or_assign(cpu, std::move(ring));
  return !cpus.empty();
}

void MappingTracker::ReadExistingMappings(uint64_t time_ns) {
  std::vector<pid_t> pids = pids_.empty() ? ListProcesses() : pids_;
  if (follow_) {
    for (const pid_t pid : ListDescendants(pids_)) pids.push_back(pid);
  }
  for (const pid_t pid : pids) {
    Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
    if (!mappings.ok() || mappings->empty()) continue;
    history_.Add(pid, time_ns, MappingHistory::Execed{});
    for (Mapping& mapping : *mappings) AddMapping(pid, time_ns, std::move(mapping), Seen::kLater);
  }
  ForgetBefore(time_ns);
}

// Every process's changes are tracked, so only what it had before the trace can be missing. If it
// is gone by now, then that came from its parent.
void MappingTracker::LearnOfStranger(pid_t pid, uint64_t time_ns) {
  if (pids_.empty() || known_strangers_.contains(pid)) return;
  Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
  // This comes second, so that it shows any exec from before the reading.
  Update();
  const MappingHistory::Origin origin = history_.OriginOf(pid, time_ns);
  if (origin.is_complete) return;
  if (origin.is_replaced || !mappings.ok() || mappings->empty()) {
    if (origin.parent != 0) LearnOfStranger(origin.parent, origin.since_ns - 1);
    return;
  }
  known_strangers_.insert(pid);
  for (Mapping& mapping : *mappings) {
    const bool is_known = history_.Find(pid, NowNs(), mapping.start) != nullptr;
    if (is_known) {
      runtimes_.NoteMapping(pid, mapping, std::nullopt);
    } else {
      AddMapping(pid, origin.since_ns, std::move(mapping), Seen::kLater);
    }
  }
}

std::vector<int> MappingTracker::wake_fds() const {
  std::vector<int> fds;
  fds.reserve(rings_.size());
  for (const auto& [cpu, ring] : rings_) fds.push_back(ring.fd());
  return fds;
}

void MappingTracker::Update() {
  bool has_all_events = DrainRings();
  if (cpus_.IsDue()) {
    const Result<bool> found_new_cpus = ListenToNewCpus();
    if (!found_new_cpus.ok()) cpus_.Forget();  // The next look tries again.
    if (!found_new_cpus.ok() || *found_new_cpus) has_all_events = false;
  }
  if (!has_all_events) {
    fell_behind_ = true;
    ++overflows_;
    history_ = {};
    known_strangers_.clear();
    ReadExistingMappings(NowNs());
  } else if (history_.added_since_forgetting() > kMaxWaitingEvents) {
    fell_behind_ = true;
    ForgetBefore(NowNs());
  }
}

// Returns false if the kernel may have dropped an event. It reports that only with the next event
// that fits, which may be long after, so a ring that was nearly full counts as having lost one.
bool MappingTracker::DrainRings() {
  const PerfRing::RecordHandler on_record =
      [this](const perf_event_header& header, std::string_view body) { OnRecord(header, body); };
  bool has_all_events = true;
  for (auto& [cpu, ring] : rings_) {
    const size_t used_bytes = ring.Drain(on_record);
    if (used_bytes + kMaxRecordBytes >= kBufferBytes) has_all_events = false;
  }
  return has_all_events;
}

// Each of these records begins with a pid and ends with a time.
void MappingTracker::OnRecord(const perf_event_header& header, std::string_view body) {
  const auto pid = Load<pid_t>(body.data());
  const auto time_ns = Load<uint64_t>(body.data() + body.size() - sizeof(uint64_t));
  const bool is_wanted = pids_.empty() || follow_ || has_strangers_ ||
                         std::binary_search(pids_.begin(), pids_.end(), pid);
  if (pid <= 0 || !is_wanted) return;

  if (header.type == PERF_RECORD_MMAP2) {
    AddMapping(pid, time_ns, ToMapping(body), Seen::kAsItWasMade);
  } else if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    history_.Add(pid, time_ns, MappingHistory::Execed{});
    if (keeps_execs_) KeepExec({pid, time_ns});
  } else if (header.type == PERF_RECORD_EXIT) {
    history_.Add(pid, time_ns, MappingHistory::ThreadExited{});
  } else if (header.type == PERF_RECORD_FORK) {
    const auto task = Load<TaskRecord>(body.data());
    const bool is_new_process = task.pid == task.tid;
    if (!is_new_process) return;
    history_.Add(pid, time_ns, MappingHistory::Forked{task.parent_pid});
    known_strangers_.erase(pid);
  }
}

void MappingTracker::AddMapping(pid_t pid, uint64_t time_ns, Mapping mapping, Seen seen) {
  runtimes_.NoteMapping(pid, mapping, seen == Seen::kLater ? std::nullopt : std::optional(time_ns));
  constexpr size_t kMaxPythonMappings = 64;
  const auto is_same_file = [&](const NewMapping& other) {
    return other.mapping.inode == mapping.inode && other.mapping.device == mapping.device;
  };
  if (HasPythonsName(mapping.path) && python_mappings_.size() < kMaxPythonMappings &&
      std::ranges::none_of(python_mappings_, is_same_file))
    python_mappings_.push_back({pid, mapping});
  history_.Add(pid, time_ns, std::move(mapping));
}

void MappingTracker::KeepExec(Exec exec) {
  if (execs_.size() < kMaxWaitingEvents) {
    execs_.push_back(exec);
  } else {
    ++overflows_;
  }
}

void MappingTracker::HitsReadUpTo(uint64_t time_ns) {
  // A hit gets its time a little before it can be drained.
  constexpr uint64_t kMarginNs = 2 * kNsPerSecond;
  if (time_ns < last_forgotten_ns_ + 2 * kMarginNs) return;
  Update();
  ForgetBefore(time_ns - kMarginNs);
}

void MappingTracker::ForgetBefore(uint64_t time_ns) {
  last_forgotten_ns_ = time_ns;
  const auto exists = [](pid_t pid) { return kill(pid, 0) == 0 || errno != ESRCH; };
  history_.ForgetBefore(time_ns, exists);
  runtimes_.KeepOnlyThoseOf(history_);
}

}  // namespace pmud
