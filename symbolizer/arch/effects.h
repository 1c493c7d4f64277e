// Says all that a simple instruction does, so that a probe can be placed after it and still report
// what was there before it.
//
//   mov %rdx,%r8        changes r8, and copies rdx to it
//   mov %rdi,8(%rsp)    writes 8 bytes of the stack
//   mov (%rdi),%rax     is not simple, because a bad pointer would stop the thread there
//
// effects_x86.cc and effects_arm64.cc implement this.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace pmud {

struct Effects {
  // The low `bits` of the register `to` become those of `from` plus a constant.
  struct Copy {
    uint32_t to = 0;
    uint32_t from = 0;
    int64_t plus = 0;
    uint32_t bits = 0;
  };

  struct Access {
    // What the offset counts from: the stack pointer before the instruction, the file's address 0,
    // or the thread pointer.
    enum class Base { kStack, kFile, kThread };

    Base base = Base::kStack;
    int64_t offset = 0;
    int64_t bytes = 0;
    bool writes = false;
  };

  uint64_t end = 0;
  // The general registers that it writes, apart from the stack pointer.
  std::vector<uint32_t> changed;
  std::optional<Copy> copy;
  int64_t stack_growth = 0;
  std::vector<Access> accesses;
};

// Returns nothing unless the first instruction of `code` is simple. Such an instruction goes on to
// the next one, can trap only through its accesses, and changes no register that a function must
// preserve for its caller.
std::optional<Effects> EffectsOf(std::string_view code, uint64_t address);

}  // namespace pmud
