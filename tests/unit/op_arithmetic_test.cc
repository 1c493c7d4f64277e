// The kernel and a replay share their arithmetic, so their agreement says nothing of whether it is
// right. Its floating point, which is done with integers, is held against the processor's here.
#include "abi/op_arithmetic.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>
#include <vector>

namespace pmud {
namespace {

uint64_t RunFloatOp(pmud_code code, uint64_t left, uint64_t right, bool is_signed = false) {
  const pmud_op op{.code = static_cast<uint8_t>(code),
                   .is_signed = static_cast<uint8_t>(is_signed)};
  return pmud_compute_float_op(&op, left, right);
}

// Numbers of every length, with the ties of rounding and the special doubles among them.
std::vector<uint64_t> InterestingBits() {
  std::vector<uint64_t> all{PMUD_DOUBLE_INFINITY, PMUD_DOUBLE_INFINITY + 1, 0x7f800000, 0x7f800001};
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp)
  for (int shift = 0; shift < 64; ++shift) {
    for (const uint64_t bits : {0UL, ~0UL, 0x8000000000000400UL, 0x8000000000000c00UL, random()}) {
      all.push_back(bits >> shift);
      all.push_back(bits >> shift ^ PMUD_DOUBLE_SIGN);
    }
  }
  return all;
}

TEST(OpArithmetic, ConvertsToTheDoubleThatTheProcessorGives) {
  for (const uint64_t bits : InterestingBits()) {
    SCOPED_TRACE(bits);
    EXPECT_EQ(RunFloatOp(PMUD_CODE_INTEGER_TO_DOUBLE, 0, bits),
              std::bit_cast<uint64_t>(static_cast<double>(bits)));
    EXPECT_EQ(RunFloatOp(PMUD_CODE_INTEGER_TO_DOUBLE, 0, bits, /*is_signed=*/true),
              std::bit_cast<uint64_t>(static_cast<double>(static_cast<int64_t>(bits))));
    const double widened = std::bit_cast<float>(static_cast<uint32_t>(bits));
    const uint64_t computed = RunFloatOp(PMUD_CODE_FLOAT_TO_DOUBLE, 0, bits);
    if (std::isnan(widened)) {
      EXPECT_TRUE(pmud_is_nan(computed));
    } else {
      EXPECT_EQ(computed, std::bit_cast<uint64_t>(widened));
    }
  }
}

TEST(OpArithmetic, ComparesDoublesAsTheProcessorDoes) {
  const std::vector<uint64_t> all = InterestingBits();
  for (const uint64_t a : all) {
    for (const uint64_t b : all) {
      const auto left = std::bit_cast<double>(a);
      const auto right = std::bit_cast<double>(b);
      ASSERT_EQ(RunFloatOp(PMUD_CODE_DOUBLE_EQUAL, a, b), left == right) << left << ' ' << right;
      ASSERT_EQ(RunFloatOp(PMUD_CODE_DOUBLE_LESS, a, b), left < right) << left << ' ' << right;
      ASSERT_EQ(RunFloatOp(PMUD_CODE_DOUBLE_AT_MOST, a, b), left <= right) << left << ' ' << right;
    }
  }
}

}  // namespace
}  // namespace pmud
