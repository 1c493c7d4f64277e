#include "daemon/stacks/mappings/mapping_tracker.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>

#include "common/bytes.h"
#include "common/clock.h"
#include "daemon/threads/perf_event.h"

namespace pmud {
namespace {

constexpr size_t kMaxRecordBytes = PATH_MAX + 128;
// While a client stalls, its hits wait in the ring, and the events that they need pile up here.
constexpr size_t kMaxWaitingEvents = 200'000;

struct MmapRecord {
  pid_t pid, tid;
  uint64_t start, bytes, file_offset;
  uint32_t device_major, device_minor;
  uint64_t inode, inode_generation;
  uint32_t protection, flags;
};

struct TaskRecord {
  pid_t pid, parent_pid, tid, parent_tid;
};

Mapping ToMapping(std::string_view body) {
  const auto record = Load<MmapRecord>(body.data());
  const std::string_view path = body.substr(sizeof record);
  return {record.start,       record.start + record.bytes,
          record.file_offset, makedev(record.device_major, record.device_minor),
          record.inode,       WithoutDeletedMark(std::string(path.substr(0, path.find('\0'))))};
}

}  // namespace

Result<std::unique_ptr<MappingTracker>> MappingTracker::Start(std::vector<pid_t> pids,
                                                              bool follow) {
  std::sort(pids.begin(), pids.end());
  std::unique_ptr<MappingTracker> tracker(new MappingTracker(std::move(pids), follow));
  PMUD_TRY(tracker->ListenToNewCpus());
  // Dated before every event, so that a change during the reading wins.
  tracker->ReadExistingMappings(0);
  return tracker;
}

Result<bool> MappingTracker::ListenToNewCpus() {
  perf_event_attr attributes{
      .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .sample_type = PERF_SAMPLE_TIME};
  attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = attributes.task = 1;
  attributes.sample_id_all = attributes.use_clockid = attributes.watermark = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.wakeup_watermark = kBufferBytes / 8;
  const std::vector<int> cpus = cpus_.TakeNewCpus();
  for (const int cpu : cpus) {
    PMUD_ASSIGN(Fd event, OpenPerfEvent(attributes, -1, cpu).Context("cannot follow mappings"));
    PMUD_ASSIGN(auto memory,
                MapDescriptor<perf_event_mmap_page>(
                    event.get(), sysconf(_SC_PAGESIZE) + kBufferBytes, PROT_READ | PROT_WRITE));
    buffers_.insert_or_assign(cpu, Buffer{std::move(event), std::move(memory)});
  }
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
    for (Mapping& mapping : *mappings) history_.Add(pid, time_ns, std::move(mapping));
  }
  ForgetBefore(time_ns);
}

std::vector<int> MappingTracker::wake_fds() const {
  std::vector<int> fds;
  fds.reserve(buffers_.size());
  for (const auto& [cpu, buffer] : buffers_) fds.push_back(buffer.event.get());
  return fds;
}

void MappingTracker::Update() {
  bool is_whole = true;
  for (const auto& [cpu, buffer] : buffers_) is_whole = Drain(buffer) && is_whole;
  if (cpus_.IsDue()) {
    const Result<bool> has_new_cpus = ListenToNewCpus();
    if (!has_new_cpus.ok()) cpus_.Forget();
    if (!has_new_cpus.ok() || *has_new_cpus) is_whole = false;
  }
  if (!is_whole) {
    history_ = {};
    ReadExistingMappings(NowNs());
  } else if (history_.added_since_forgetting() > kMaxWaitingEvents) {
    ForgetBefore(NowNs());
  } else {
    return;
  }
  fell_behind_ = true;
}

bool MappingTracker::Drain(const Buffer& buffer) {
  perf_event_mmap_page& control = *buffer.memory;
  const char* data = reinterpret_cast<const char*>(&control) + control.data_offset;
  const uint64_t head = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
  // The kernel reports a loss only with the next event that fits, which may be long after.
  const bool is_whole = head - control.data_tail + kMaxRecordBytes < kBufferBytes;
  for (uint64_t tail = control.data_tail; tail < head;) {
    const size_t at = tail % kBufferBytes;
    const auto header = Load<perf_event_header>(data + at);
    const size_t before_wrap = std::min<size_t>(header.size, kBufferBytes - at);
    record_.assign(data + at, before_wrap).append(data, header.size - before_wrap);
    Apply(header, std::string_view(record_).substr(sizeof header));
    tail += header.size;
  }
  std::atomic_ref(control.data_tail).store(head, std::memory_order_release);
  return is_whole;
}

// Each of these records begins with a pid and ends with a time.
void MappingTracker::Apply(const perf_event_header& header, std::string_view body) {
  const auto pid = Load<pid_t>(body.data());
  const auto time_ns = Load<uint64_t>(body.data() + body.size() - sizeof(uint64_t));
  const bool is_wanted =
      pids_.empty() || follow_ || std::binary_search(pids_.begin(), pids_.end(), pid);
  if (pid <= 0 || !is_wanted) return;

  if (header.type == PERF_RECORD_MMAP2) {
    history_.Add(pid, time_ns, ToMapping(body));
  } else if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    history_.Add(pid, time_ns, MappingHistory::Execed{});
  } else if (header.type == PERF_RECORD_EXIT) {
    history_.Add(pid, time_ns, MappingHistory::ThreadExited{});
  } else if (header.type == PERF_RECORD_FORK) {
    const auto task = Load<TaskRecord>(body.data());
    if (task.pid == task.tid) history_.Add(pid, time_ns, MappingHistory::Forked{task.parent_pid});
  }
}

void MappingTracker::HitsReadUpTo(uint64_t time_ns) {
  // A hit gets its time a little before its record reaches the ring.
  constexpr uint64_t kMarginNs = 2 * kNsPerSecond;
  if (time_ns < last_forgotten_ns_ + 2 * kMarginNs) return;
  Update();
  ForgetBefore(time_ns - kMarginNs);
}

void MappingTracker::ForgetBefore(uint64_t time_ns) {
  last_forgotten_ns_ = time_ns;
  history_.ForgetBefore(time_ns, [](pid_t pid) { return kill(pid, 0) == 0 || errno != ESRCH; });
}

}  // namespace pmud
