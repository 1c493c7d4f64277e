#include "daemon/engine/uprobe/ring/value_chunks.h"

#include <algorithm>
#include <utility>

namespace pmud {

void ValueChunks::Add(const pmud_value_chunk& piece) {
  constexpr size_t kBookkeepingBytes = 1024;
  const auto [found, is_new] = by_serial_.try_emplace(piece.serial);
  Entry& entry = found->second;
  if (is_new) serials_by_age_[entry.age = next_age_++] = piece.serial;
  entry.blobs.resize(std::max<size_t>(entry.blobs.size(), piece.slot + 1));
  std::string& blob = entry.blobs[piece.slot];
  if (std::exchange(entry.slot, piece.slot) != piece.slot) entry.element_start = blob.size();
  blob.append(piece.data, piece.bytes);
  if (piece.element_end != PMUD_ELEMENT_GOES_ON) {
    const uint32_t length = piece.element_end == PMUD_ELEMENT_ENDS
                                ? static_cast<uint32_t>(blob.size() - entry.element_start)
                                : UINT32_MAX;
    static_assert(sizeof length == PMUD_ELEMENT_HEADER_BYTES);
    blob.insert(entry.element_start, reinterpret_cast<const char*>(&length), sizeof length);
    entry.element_start = blob.size();
  }
  const size_t cost = piece.bytes + (is_new ? kBookkeepingBytes : PMUD_ELEMENT_HEADER_BYTES);
  entry.bytes += cost;
  bytes_ += cost;
  while (bytes_ > kMaxBytes) Take(serials_by_age_.begin()->second);
}

std::vector<std::string> ValueChunks::Take(uint64_t serial) {
  auto node = by_serial_.extract(serial);
  if (node.empty()) return {};
  serials_by_age_.erase(node.mapped().age);
  bytes_ -= node.mapped().bytes;
  return std::move(node.mapped().blobs);
}

}  // namespace pmud
