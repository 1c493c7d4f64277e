// Says what an instruction does to the registers that an unwinder needs: the stack pointer, the
// frame pointer and the link register.
//
//   push %rbp    stores rbp at rsp - 8, and then sets rsp to rsp - 8
//   leave        sets rsp to rbp, loads rbp from rsp, and then sets rsp to rsp + 8
//
// frame_steps_x86.cc and frame_steps_arm64.cc implement this.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pmud {

struct FrameStep {
  enum class Kind {
    kSet,        // reg = base + offset
    kLoad,       // reg = the word at base + offset
    kStore,      // the word at base + offset = reg
    kOverwrite,  // reg gets some other value
  };

  Kind kind = Kind::kOverwrite;
  uint32_t reg = 0;
  uint32_t base = 0;
  int64_t offset = 0;
};

// The steps of the first instruction of `code`, in order. They may concern other registers too.
// What a call or a return does with the return address is left out.
std::vector<FrameStep> FrameStepsOf(std::string_view code);

}  // namespace pmud
