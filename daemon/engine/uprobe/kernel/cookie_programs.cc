#include "daemon/engine/uprobe/kernel/cookie_programs.h"

#include <bpf/bpf.h>

#include <cstddef>
#include <vector>

#include "abi/bpf/settings.h"

namespace pmud {
namespace {

bpf_insn Instruction(uint8_t code, uint8_t to, uint8_t from, int16_t offset, int32_t constant) {
  bpf_insn instruction{.code = code, .off = offset, .imm = constant};
  instruction.dst_reg = to & 0xf;
  instruction.src_reg = from & 0xf;
  return instruction;
}

}  // namespace

Result<std::shared_ptr<CookiePrograms>> CookiePrograms::LeadingTo(int program, int cookie_map) {
  Fd array(
      bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "destination", sizeof(int), sizeof(int), 1, nullptr));
  const uint32_t index = 0;
  if (!array.valid() || bpf_map_update_elem(array.get(), &index, &program, BPF_ANY) != 0)
    return FailErrno("cannot attach a probe");
  return std::shared_ptr<CookiePrograms>(new CookiePrograms(std::move(array), cookie_map));
}

Result<Fd> CookiePrograms::Load(uint64_t cookie) const {
  constexpr uint8_t kCopy = BPF_ALU64 | BPF_MOV | BPF_X;
  constexpr uint8_t kSet = BPF_ALU64 | BPF_MOV;
  constexpr uint8_t kAdd = BPF_ALU64 | BPF_ADD;
  // This takes two instructions, and the second has the upper half.
  constexpr uint8_t kSetWide = BPF_LD | BPF_DW;
  constexpr uint8_t kCall = BPF_JMP | BPF_CALL;
  constexpr int16_t kKey = -4;
  const std::vector<bpf_insn> code{
      Instruction(kCopy, BPF_REG_6, BPF_REG_1, 0, 0),
      // r0 = bpf_map_lookup_elem(&passed_cookies, &zero)
      Instruction(BPF_ST | BPF_MEM, BPF_REG_10, 0, kKey, 0),
      Instruction(kSetWide, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, cookie_map_),
      {},
      Instruction(kCopy, BPF_REG_2, BPF_REG_10, 0, 0),
      Instruction(kAdd, BPF_REG_2, 0, 0, kKey),
      Instruction(kCall, 0, 0, 0, BPF_FUNC_map_lookup_elem),
      // if (!r0) return 0
      Instruction(BPF_JMP | BPF_JEQ, BPF_REG_0, 0, 8, 0),
      // r0->cookie = cookie
      Instruction(kSetWide, BPF_REG_1, 0, 0, static_cast<int32_t>(cookie)),
      {.imm = static_cast<int32_t>(cookie >> 32)},
      Instruction(BPF_STX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_1,
                  offsetof(pmud_passed_cookie, cookie), 0),
      // bpf_tail_call(regs, &destination, r0->zero). With a constant index the kernel would keep a
      // list of these programs, and patch the code of each when the array is emptied.
      Instruction(kCopy, BPF_REG_1, BPF_REG_6, 0, 0),
      Instruction(kSetWide, BPF_REG_2, BPF_PSEUDO_MAP_FD, 0, destination_.get()),
      {},
      Instruction(BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_3, BPF_REG_0,
                  offsetof(pmud_passed_cookie, zero), 0),
      Instruction(kCall, 0, 0, 0, BPF_FUNC_tail_call),
      // return 0
      Instruction(kSet, BPF_REG_0, 0, 0, 0),
      Instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)};
  Fd program(
      bpf_prog_load(BPF_PROG_TYPE_KPROBE, "pass_cookie", "GPL", code.data(), code.size(), nullptr));
  if (!program.valid()) return FailErrno("cannot attach a probe");
  return program;
}

}  // namespace pmud
