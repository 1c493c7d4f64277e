// Keeps track of where the values that the registers had at one instruction are after some more
// have run, and rewrites a site's program to read them there.
//
//   mov %rdx,%r8      A program that read rdx now reads r8,
//   add $16,%rdi      one that read rdi now subtracts 16,
//   xor %esi,%esi     and one that read rsi cannot be rewritten.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "proto/symbolizer.pb.h"
#include "symbolizer/arch/effects.h"

namespace pmud {

class RegisterHistory {
 public:
  // `address` is that of the first instruction.
  explicit RegisterHistory(uint64_t address);

  void Run(const Effects& effects);

  // Takes a program for the first instruction, and returns one that computes the same after the
  // last. It returns nothing if a value that the program reads is gone.
  std::optional<sym::Program> Rewrite(sym::Program program) const;

 private:
  // The low `bits` of a register are those that `original` had at first, plus a constant.
  struct Content {
    uint32_t original = 0;
    int64_t plus = 0;
    uint32_t bits = 0;
  };

  // Returns the register that one side of the op must read in place of `original`, and corrects the
  // op's operand for what has been added to it.
  std::optional<uint32_t> RewriteSide(uint32_t original, sym::Op& op) const;

  const uint64_t first_address_;
  std::vector<Content> registers_;  // By number.
};

}  // namespace pmud
