#include "daemon/why/bpf/event_reader.h"

#include <algorithm>
#include <cstring>

namespace pmud {
namespace {

using EventType = SchedulerEvent::Type;

// The two enums have the same order.
constexpr EventType TypeOf(uint8_t type) {
  return static_cast<EventType>(type - PMUD_EVENT_BLOCKED);
}
static_assert(TypeOf(PMUD_EVENT_WOKEN) == EventType::kWoken &&
              TypeOf(PMUD_EVENT_EXITED) == EventType::kExited);

bool IsDetailed(EventType type) {
  return type == EventType::kBlocked || type == EventType::kStopped || type == EventType::kWoken ||
         type == EventType::kSampled;
}

}  // namespace

// The first byte of every record is its type.
std::optional<SchedulerEvent> EventReader::Read(const void* record) {
  const uint8_t type = *static_cast<const uint8_t*>(record);
  if (type == PMUD_RECORD_CHUNK || type == PMUD_RECORD_SAME_CHUNK) {
    ReadChunk(*static_cast<const pmud_chunk*>(record));
    return std::nullopt;
  }
  const auto& plain = *static_cast<const pmud_event*>(record);
  SchedulerEvent event{TypeOf(type), plain.tid, plain.time_ns, plain.absence, plain.period};
  if (IsDetailed(event.type))
    event.snapshot = SnapshotOf(*static_cast<const pmud_detailed_event*>(record));
  return event;
}

void EventReader::ReadChunk(const pmud_chunk& record) {
  CpuState& cpu = cpus_[record.cpu];
  // The event that the earlier chunks were for has been lost, if they are still here.
  if (cpu.time_ns != record.time_ns) cpu.chunks.clear();
  cpu.time_ns = record.time_ns;
  RememberedChunk& remembered =
      cpu.remembered[record.address / PMUD_CHUNK_BYTES % PMUD_REMEMBERED_CHUNKS];
  if (record.type == PMUD_RECORD_CHUNK) {
    const auto chunk = std::make_shared_for_overwrite<StackChunk>();
    chunk->address = record.address;
    std::ranges::copy(record.words, chunk->words.begin());
    remembered = {record.hash, chunk};
  }
  if (remembered.chunk && remembered.hash == record.hash) cpu.chunks.push_back(remembered.chunk);
}

std::shared_ptr<ThreadSnapshot> EventReader::SnapshotOf(const pmud_detailed_event& record) {
  auto snapshot = std::make_shared<ThreadSnapshot>();
  const std::span frames(reinterpret_cast<const uint64_t*>(record.kernel_frames),
                         record.kernel_frame_count);
  snapshot->time_ns = record.event.time_ns;
  snapshot->kernel_stack = &kernel_stacks_.Find(frames, frames.size() < PMUD_KERNEL_STACK_FRAMES);
  snapshot->is_hidden = record.acquaintance == PMUD_THREAD_HIDDEN;
  if (snapshot->is_hidden) return snapshot;

  snapshot->is_traced = record.acquaintance == PMUD_THREAD_TRACED;
  snapshot->is_in_iowait = record.is_in_iowait != 0;
  snapshot->pid = record.pid;
  snapshot->tid = record.tid;
  snapshot->comm.assign(record.comm, strnlen(record.comm, sizeof record.comm));
  snapshot->syscall = record.syscall;
  snapshot->first_argument = record.registers[PMUD_REG_FIRST_ARGUMENT];
  if (record.has_stack == 0) return snapshot;

  snapshot->saved_stack = std::make_unique<SavedStack>();
  std::ranges::copy(record.registers, snapshot->saved_stack->registers.begin());
  CpuState& cpu = cpus_[record.cpu];
  if (cpu.time_ns == record.event.time_ns) snapshot->saved_stack->chunks = std::move(cpu.chunks);
  cpu.chunks.clear();
  return snapshot;
}

}  // namespace pmud
