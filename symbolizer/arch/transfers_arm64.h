// Says which registers an arm64 instruction loads, stores or writes.
#pragma once

#include <cstdint>
#include <optional>

#include "symbolizer/arch/decoding_arm64.h"

namespace pmud {

// A load or a store of one register or two, at a constant offset from a base register.
struct Transfer {
  int register_count = 1;
  int64_t bytes = 0;  // Of each register.
  int64_t offset = 0;
  // What it adds to the base register, if it writes that back.
  std::optional<int64_t> base_change;
  bool loads = false;
};

// Applies the two bits that say whether a transfer changes its base register, and when.
inline void ApplyIndexing(uint32_t mode, Transfer& transfer) {
  constexpr uint32_t kPostIndexed = 1;
  constexpr uint32_t kPreIndexed = 3;
  if (mode == kPostIndexed || mode == kPreIndexed) transfer.base_change = transfer.offset;
  if (mode == kPostIndexed) transfer.offset = 0;
}

inline Transfer PairTransfer(Word word) {
  const uint32_t size_shift = word.moves_vector() ? word.Field(30, 2) : word.Field(31, 1);
  Transfer transfer{.register_count = 2, .bytes = 4 << size_shift, .loads = word.Bit(22)};
  transfer.offset = word.imm7() * transfer.bytes;
  ApplyIndexing(word.Field(23, 2), transfer);
  return transfer;
}

inline Transfer SingleTransfer(Word word) {
  // Bit 23 selects all 16 bytes of a vector register. For a general one, it means a signed load.
  const bool is_whole_vector = word.moves_vector() && word.Bit(23);
  const bool is_signed_load = !word.moves_vector() && word.Bit(23);
  Transfer transfer{.bytes = is_whole_vector ? 16 : 1 << word.Field(30, 2),
                    .loads = word.Bit(22) || is_signed_load};
  if (word.Is(arm64::kLoadOrStoreUnsignedOffset)) {
    transfer.offset = word.imm12() * transfer.bytes;
  } else {
    transfer.offset = word.imm9();
    ApplyIndexing(word.Field(10, 2), transfer);
  }
  return transfer;
}

inline std::optional<Transfer> TransferOf(Word word) {
  if (word.Is(arm64::kLoadOrStorePair)) return PairTransfer(word);
  if (word.Is(arm64::kLoadOrStoreUnsignedOffset) || word.Is(arm64::kLoadOrStoreSignedOffset))
    return SingleTransfer(word);
  return std::nullopt;
}

// Whether rd may be a general register that it writes, or sp.
inline bool MayWriteRd(Word word) {
  const bool drops_result = word.rd() == kSpOrZero && !word.may_write_sp();
  if (drops_result) return false;
  const bool loads_integer =
      word.Is(arm64::kLoadOrStore) && !word.moves_vector() && word.Field(22, 2) != 0;
  return word.is_data_processing() || loads_integer || word.Is(arm64::kConvertFloatAndInteger) ||
         word.Is(arm64::kReadSystemRegister);
}

}  // namespace pmud
