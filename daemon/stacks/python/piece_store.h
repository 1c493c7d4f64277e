// Keeps the pieces of abi/python.h that a session's engines have sent, and joins them into streams.
//
// A program can make new code and new stacks for ever, so old pieces have to be dropped. When the
// store has taken in enough, a new epoch begins, and the engines send again whatever they still
// use. The pieces of the epoch before are kept, for the hits that are still on their way.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <vector>

#include "abi/python.h"

namespace pmud {

class PieceStore {
 public:
  explicit PieceStore(size_t bytes_per_epoch = size_t{32} << 20)
      : bytes_per_epoch_(bytes_per_epoch) {}

  // The piece's count must be valid. Its id is worked out here, so no target can forge one.
  void Add(const pmud_python_piece& piece);
  uint32_t epoch() const { return epoch_; }

  // Returns no words if a piece is missing, or if the stream is longer than an engine makes any.
  std::vector<uint64_t> Stream(uint64_t id) const;

 private:
  struct Piece {
    uint64_t previous = 0;
    std::vector<uint64_t> words;
  };
  using Pieces = boost::unordered_flat_map<uint64_t, Piece>;

  const Piece* Find(uint64_t id) const;

  const size_t bytes_per_epoch_;
  uint32_t epoch_ = 0;
  size_t bytes_ = 0;
  Pieces pieces_;
  Pieces older_pieces_;
};

}  // namespace pmud
