// An op has two forms. The builder writes a sym::Op, which can travel from the symbolizer to the
// daemon, and whatever runs it takes the compact struct pmud_op.
#pragma once

#include <cstdint>

#include "abi/ops.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// The numbers of the registers are cut to 8 bits.
inline pmud_op ToAbiOp(const sym::Op& op) {
  return {.code = static_cast<uint8_t>(op.code()),
          .to = static_cast<uint8_t>(op.to()),
          .left = static_cast<uint8_t>(op.left()),
          .right = static_cast<uint8_t>(op.right()),
          .spare_bits = static_cast<uint8_t>((64 - op.bits()) % 64),
          .is_signed = static_cast<uint8_t>(op.is_signed()),
          .negates = static_cast<uint8_t>(op.negates()),
          .is_required = static_cast<uint8_t>(op.is_required()),
          .ends_at_nul = static_cast<uint8_t>(op.ends_at_nul()),
          .operand = op.operand()};
}

}  // namespace pmud
