#include "daemon/engine/value_chunks.h"

#include <algorithm>
#include <utility>

namespace pmud {

void ValueChunks::Add(uint64_t serial, const pmud_value_chunk& chunk) {
  constexpr size_t kBookkeepingBytes = 1024;
  const auto [found, is_new] = by_serial_.try_emplace(serial);
  Pending& pending = found->second;
  if (is_new) {
    pending.arrival = arrivals_++;
    serials_by_arrival_[pending.arrival] = serial;
  }
  Append(chunk, pending);

  const size_t cost = chunk.bytes + (is_new ? kBookkeepingBytes : PMUD_ELEMENT_HEADER_BYTES);
  pending.bytes += cost;
  bytes_ += cost;
  while (bytes_ > kMaxBytes) {
    const uint64_t oldest = serials_by_arrival_.begin()->second;
    Take(oldest);
  }
}

void ValueChunks::Append(const pmud_value_chunk& chunk, Pending& pending) {
  pending.blobs.resize(std::max<size_t>(pending.blobs.size(), chunk.slot + 1));
  std::string& blob = pending.blobs[chunk.slot];
  if (pending.open_blob != chunk.slot) {
    pending.open_blob = chunk.slot;
    pending.element_start = blob.size();
  }
  blob.append(chunk.data, chunk.bytes);
  if (chunk.element_end == PMUD_ELEMENT_GOES_ON) return;

  // An element of a list has ended. It gets its length in front, or all ones if it was unreadable.
  uint32_t length = UINT32_MAX;
  if (chunk.element_end == PMUD_ELEMENT_ENDS) length = blob.size() - pending.element_start;
  static_assert(sizeof length == PMUD_ELEMENT_HEADER_BYTES);
  blob.insert(pending.element_start, reinterpret_cast<const char*>(&length), sizeof length);
  pending.element_start = blob.size();
}

std::vector<std::string> ValueChunks::Take(uint64_t serial) {
  auto node = by_serial_.extract(serial);
  if (node.empty()) return {};
  Pending& pending = node.mapped();
  serials_by_arrival_.erase(pending.arrival);
  bytes_ -= pending.bytes;
  return std::move(pending.blobs);
}

}  // namespace pmud
