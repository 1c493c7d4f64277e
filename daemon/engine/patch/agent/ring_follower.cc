#include "daemon/engine/patch/agent/ring_follower.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "daemon/engine/patch/agent/record_check.h"
#include "daemon/stacks/named_stacks.h"

namespace pmud {
namespace {

// The agents are told to stop at half of this, and of NamedStacks::kMaxLasting.
constexpr size_t kMaxLastingFrames = size_t{64} << 20;

void FreePagesWithin(const char* start, size_t bytes) {
  static const uintptr_t page_bytes = sysconf(_SC_PAGESIZE);
  const uintptr_t first = (reinterpret_cast<uintptr_t>(start) + page_bytes - 1) / page_bytes;
  const uintptr_t last = reinterpret_cast<uintptr_t>(start + bytes) / page_bytes;
  if (first >= last) return;
  madvise(reinterpret_cast<void*>(first * page_bytes), (last - first) * page_bytes, MADV_REMOVE);
}

}  // namespace

// Records are whole words, so what is read stays aligned whatever the target has written.
uint64_t RingFollower::UnreadBytes(const AgentThread& thread, size_t ring) const {
  const uint64_t unread = ReadShared(thread.memory->rings[ring].head) - thread.bytes_read[ring];
  return unread - unread % sizeof(uint64_t);
}

bool RingFollower::HasRecords(const AgentThread& thread) const {
  return UnreadBytes(thread, PMUD_RING_USUAL) > 0 || UnreadBytes(thread, PMUD_RING_SPARE) > 0;
}

bool RingFollower::has_enough_stacks() const {
  return lasting_stacks_.size() > NamedStacks::kMaxLasting / 2 ||
         lasting_frames_ > kMaxLastingFrames / 2;
}

// A thread says in one ring that it turns to the other, before it writes there. So if only the
// other has records, that word was lost, as after damage.
bool RingFollower::FindNextRecord(AgentThread& thread) const {
  const size_t other = 1 - thread.current_ring;
  const bool other_has_records = UnreadBytes(thread, other) > 0;
  if (UnreadBytes(thread, thread.current_ring) > 0) return true;
  if (other_has_records) thread.current_ring = other;
  return other_has_records;
}

// A thread may write as fast as this reads, so it stops after what was there when it began.
void RingFollower::CopyRecords(AgentThread& thread, WhenFull when_full) {
  // Whatever the rings hold, a step counts as this much, so that a target cannot keep us here.
  constexpr uint64_t kLeastStepBytes = 1024;
  constexpr uint64_t kMaxTurns = 16;
  uint64_t limit = kMaxTurns * kLeastStepBytes;
  for (size_t ring = 0; ring < PMUD_RINGS; ++ring)
    limit += std::min<uint64_t>(UnreadBytes(thread, ring), layout_.settings.rings[ring].capacity);

  for (uint64_t done = 0; done < limit && FindNextRecord(thread);) {
    const bool is_full = queue_.is_full();
    if (is_full && when_full == WhenFull::kLeave) return;
    const size_t bytes = CopySome(thread, /*drops=*/is_full);
    done += std::max<uint64_t>(bytes, kLeastStepBytes);
  }
}

// Returns how many bytes of records it has taken.
size_t RingFollower::CopySome(AgentThread& thread, bool drops) {
  const pmud_ring_layout& ring = layout_.settings.rings[thread.current_ring];
  const uint64_t unread = UnreadBytes(thread, thread.current_ring);
  if (unread > ring.capacity) {
    SkipDamage(thread);
    return 0;
  }
  const uint64_t position = thread.bytes_read[thread.current_ring] % ring.capacity;
  const uint64_t to_end_of_ring = ring.capacity - position;
  const uint64_t available = std::min(unread, to_end_of_ring);
  const std::span<char> room = queue_.Room();
  const std::span<char> copy = room.first(std::min(room.size(), available));
  std::memcpy(copy.data(), thread.PartAt<char>(ring.offset + position), copy.size());

  const Scan scan = ScanCopy(copy);
  if (drops) {
    sums_.left_out.ring_was_full += scan.hits;
  } else {
    sums_.queued_hits += scan.hits;
    // The sooner the session uploads the missing rules, the fewer stacks are copied.
    using enum RecordQueue::Urgency;
    queue_.Push(thread.identity, scan.bytes, scan.has_copied_stack ? kWakeReader : kCanWait);
  }
  Consume(thread, scan.bytes);

  using enum Scan::Next;
  // A record that only the size of the copy has cut off is read whole at the next step.
  const bool has_rest_in_ring = scan.next == kPartOfRecord && copy.size() < available;
  if (scan.next == kEndOfRing && unread >= to_end_of_ring) {
    Consume(thread, to_end_of_ring - scan.bytes);
  } else if (scan.next == kOtherRing) {
    Consume(thread, sizeof(pmud_agent_header));
    thread.current_ring = 1 - thread.current_ring;
  } else if (scan.next != kNothing && !has_rest_in_ring) {
    SkipDamage(thread);
  }
  return scan.bytes;
}

RingFollower::Scan RingFollower::ScanCopy(std::span<const char> copy) {
  using enum Scan::Next;
  Scan scan;
  while (scan.bytes < copy.size() && scan.next == kNothing) {
    const std::span<const char> rest = copy.subspan(scan.bytes);
    const auto& header = *reinterpret_cast<const pmud_agent_header*>(rest.data());
    const size_t hits = CountValidHits(rest, layout_);
    if (hits > 0) {
      scan.hits += hits;
      scan.bytes += hits * layout_.settings.hit_bytes;
    } else if (header.type == PMUD_AGENT_END_OF_RING) {
      scan.next = kEndOfRing;
    } else if (header.type == PMUD_AGENT_OTHER_RING) {
      scan.next = kOtherRing;
    } else if (header.bytes > rest.size()) {
      scan.next = header.bytes <= PMUD_AGENT_MAX_RECORD_BYTES ? kPartOfRecord : kDamage;
    } else if (!IsAcceptable(rest.first(header.bytes))) {
      scan.next = kDamage;
    } else {
      scan.bytes += header.bytes;
      if (header.type == PMUD_AGENT_COPIED_STACK) scan.has_copied_stack = true;
    }
  }
  return scan;
}

// This also counts the lasting stacks, and refuses those that the session would have no room for.
bool RingFollower::IsAcceptable(std::span<const char> record) {
  if (record.size() < sizeof(pmud_agent_header) || !IsValidRecord(record, layout_, rules_))
    return false;
  if (reinterpret_cast<const pmud_agent_header*>(record.data())->type != PMUD_AGENT_STACK)
    return true;
  const auto& stack = *reinterpret_cast<const pmud_agent_stack*>(record.data());
  if (stack.id % 2 == 0 || lasting_stacks_.contains(stack.id)) return true;
  if (lasting_stacks_.size() == NamedStacks::kMaxLasting || lasting_frames_ > kMaxLastingFrames)
    return false;
  lasting_stacks_.insert(stack.id);
  lasting_frames_ += stack.frame_count;
  return true;
}

// The bytes must not go past the end of the ring.
void RingFollower::Consume(AgentThread& thread, uint64_t bytes) const {
  const size_t number = thread.current_ring;
  const pmud_ring_layout& ring = layout_.settings.rings[number];
  uint64_t& read = thread.bytes_read[number];
  if (number == PMUD_RING_SPARE)
    FreePagesWithin(thread.PartAt<char>(ring.offset + read % ring.capacity), bytes);
  read += bytes;
  std::atomic_ref(thread.memory->rings[number].tail).store(read, std::memory_order_release);
}

void RingFollower::SkipDamage(AgentThread& thread) {
  const size_t number = thread.current_ring;
  const uint64_t unread = UnreadBytes(thread, number);
  const bool is_possible = unread <= layout_.settings.rings[number].capacity;
  sums_.damaged_hits +=
      is_possible ? std::max<uint64_t>(unread / layout_.settings.hit_bytes, 1) : 1;
  thread.bytes_read[number] += unread;
  Consume(thread, 0);
}

}  // namespace pmud
