#include "daemon/engine/patch/agent/record_check.h"

#include <algorithm>

namespace pmud {
namespace {

static_assert(sizeof(pmud_agent_stack) <= PMUD_AGENT_MAX_RECORD_BYTES);

template <typename T>
const T& StructAt(std::span<const char> record, size_t offset = 0) {
  return *reinterpret_cast<const T*>(record.data() + offset);
}

inline bool IsValidHit(std::span<const char> record, const AgentLayout& layout) {
  const auto& header = StructAt<pmud_agent_header>(record);
  if (record.size() != layout.settings.hit_bytes) return false;
  if (header.probe >= layout.probe_count || header.ended > PMUD_ENDED_PENDING) return false;
  if (layout.settings.has_details == 0) return true;
  const auto& details = StructAt<pmud_agent_details>(record, layout.details_offset());
  return details.tail_caller_plus_one <= layout.probe_count;
}

// Other processes use the same lasting ids, so one must be the hash that it claims to be.
bool IsValidStack(std::span<const char> record, const AgentLayout& layout,
                  const SessionRules& rules) {
  if (record.size() < pmud_agent_stack_bytes(1)) return false;
  const auto& stack = StructAt<pmud_agent_stack>(record);
  if (stack.frame_count == 0 || stack.frame_count > PMUD_AGENT_FRAMES) return false;
  if (record.size() != pmud_agent_stack_bytes(stack.frame_count)) return false;
  if (stack.end == PMUD_STACK_UNFINISHED || stack.end > PMUD_STACK_NO_RULE) return false;
  const bool has_python = pmud_python_stack_id(stack.frames, stack.frame_count) != 0;
  const std::span native(stack.frames, stack.frame_count - (has_python ? PMUD_PYTHON_TAIL : 0));
  if (native.size() > layout.settings.max_stack) return false;
  if (std::ranges::max(native) >= rules.frame_limit()) return false;
  return stack.id % 2 == 0 || stack.id == pmud_lasting_stack_id(&stack);
}

bool IsValidPiece(std::span<const char> record) {
  if (record.size() < pmud_python_piece_bytes(0)) return false;
  const uint64_t count = StructAt<pmud_python_piece>(record).count;
  return count <= PMUD_PYTHON_PIECE_WORDS && record.size() == pmud_python_piece_bytes(count);
}

bool IsValidChunk(std::span<const char> record, const AgentLayout& layout) {
  if (record.size() < pmud_agent_chunk_bytes(0)) return false;
  const pmud_value_chunk& chunk = StructAt<pmud_agent_value_chunk>(record).chunk;
  return chunk.bytes <= PMUD_VALUE_CHUNK_BYTES &&
         record.size() == pmud_agent_chunk_bytes(chunk.bytes) &&
         chunk.slot < layout.settings.kept_registers;
}

}  // namespace

size_t CountValidHits(std::span<const char> records, const AgentLayout& layout) {
  const size_t hit_bytes = layout.settings.hit_bytes;
  size_t count = 0;
  for (; records.size() >= hit_bytes; records = records.subspan(hit_bytes)) {
    const auto& header = StructAt<pmud_agent_header>(records);
    if (header.type != PMUD_AGENT_HIT || header.bytes != hit_bytes) break;
    if (!IsValidHit(records.first(hit_bytes), layout)) break;
    ++count;
  }
  return count;
}

bool IsValidRecord(std::span<const char> record, const AgentLayout& layout,
                   const SessionRules& rules) {
  switch (StructAt<pmud_agent_header>(record).type) {
    case PMUD_AGENT_HIT:
      return IsValidHit(record, layout);
    case PMUD_AGENT_STACK:
      return IsValidStack(record, layout, rules);
    case PMUD_AGENT_VALUE_CHUNK:
      return IsValidChunk(record, layout);
    case PMUD_AGENT_COPIED_STACK:
      return layout.settings.max_stack > 0 && record.size() == sizeof(pmud_agent_copied_stack);
    case PMUD_AGENT_PYTHON_PIECE:
      return IsValidPiece(record);
    case PMUD_AGENT_UNUSED_CHUNKS:
      return record.size() == sizeof(pmud_agent_reference);
    default:
      return false;
  }
}

}  // namespace pmud
