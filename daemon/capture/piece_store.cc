#include "daemon/capture/piece_store.h"

#include <algorithm>

namespace pmud {

void PieceStore::Add(const pmud_piece& piece) {
  constexpr size_t kBookkeepingBytes = 256;
  const auto [found, is_new] = by_serial_.try_emplace(piece.serial);
  Entry& entry = found->second;
  if (is_new) serials_by_age_[entry.age = next_age_++] = piece.serial;
  entry.blobs.resize(std::max<size_t>(entry.blobs.size(), piece.slot + 1));
  entry.blobs[piece.slot].append(piece.data, piece.bytes);
  entry.bytes += piece.bytes + kBookkeepingBytes;
  bytes_ += piece.bytes + kBookkeepingBytes;
  while (bytes_ > kMaxBytes) Take(serials_by_age_.begin()->second);
}

std::vector<std::string> PieceStore::Take(uint64_t serial) {
  auto node = by_serial_.extract(serial);
  if (node.empty()) return {};
  serials_by_age_.erase(node.mapped().age);
  bytes_ -= node.mapped().bytes;
  return std::move(node.mapped().blobs);
}

}  // namespace pmud
