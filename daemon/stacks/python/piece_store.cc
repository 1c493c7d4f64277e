#include "daemon/stacks/python/piece_store.h"

#include <utility>

namespace pmud {

void PieceStore::Add(const pmud_python_piece& piece) {
  constexpr size_t kOverheadBytes = 96;
  const auto [entry, is_new] = pieces_.try_emplace(pmud_python_piece_id(&piece));
  if (!is_new) return;
  entry->second = {piece.previous, {piece.words, piece.words + piece.count}};
  bytes_ += kOverheadBytes + piece.count * sizeof(uint64_t);
  if (bytes_ < bytes_per_epoch_) return;
  older_pieces_ = std::exchange(pieces_, {});
  bytes_ = 0;
  ++epoch_;
}

const PieceStore::Piece* PieceStore::Find(uint64_t id) const {
  if (const auto found = pieces_.find(id); found != pieces_.end()) return &found->second;
  const auto older = older_pieces_.find(id);
  return older != older_pieces_.end() ? &older->second : nullptr;
}

std::vector<uint64_t> PieceStore::Stream(uint64_t id) const {
  // This is enough for the deepest stack, even if each of its frames has a run of its own.
  constexpr size_t kMaxPieces = 1024;
  std::vector<const Piece*> last_first;
  for (; id != 0; id = last_first.back()->previous) {
    const Piece* piece = Find(id);
    if (piece == nullptr || last_first.size() == kMaxPieces) return {};
    last_first.push_back(piece);
  }
  std::vector<uint64_t> words;
  for (size_t i = last_first.size(); i-- > 0;)
    words.insert(words.end(), last_first[i]->words.begin(), last_first[i]->words.end());
  return words;
}

}  // namespace pmud
