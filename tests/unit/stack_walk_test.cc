#include "daemon/stacks/stack_walk.h"

#include <gtest/gtest.h>

namespace pmud {
namespace {

using Op = sym::Operation;
using Program = google::protobuf::RepeatedPtrField<Op>;

constexpr uint64_t kStack = 0x7000;
constexpr uint32_t kRbx = 3;

struct Step {
  Op::Code code;
  int64_t operand = 0;
  uint32_t reg = 0;
};

Program ProgramOf(std::initializer_list<Step> steps) {
  Program program;
  for (const Step& step : steps) {
    Op& op = *program.Add();
    op.set_code(step.code);
    op.set_operand(step.operand);
    op.set_reg(step.reg);
  }
  return program;
}

void Save(sym::Rule& rule, uint32_t reg, int64_t cfa_offset) {
  sym::Restore& restore = *rule.add_restores();
  restore.set_reg(reg);
  *restore.mutable_value() = ProgramOf({{Op::CODE_CFA, cfa_offset}, {Op::CODE_LOAD}});
}

sym::Rule CallWithCfa(std::initializer_list<Step> cfa) {
  sym::Rule rule;
  rule.set_kind(sym::Rule::KIND_CALL);
  *rule.mutable_cfa() = ProgramOf(cfa);
  Save(rule, PMUD_REG_PC, -8);
  return rule;
}

// Word i of the stack holds kStack + 64 + 8 i.
void AddChunk(StackCopy& copy, uint64_t time_ns, uint64_t hash) {
  StackCopy::Words words{};
  for (size_t i = 0; i < words.size(); ++i) words[i] = kStack + 64 + 8 * i;
  copy.AddChunk({time_ns, kStack, hash}, words);
}

StackCopy CopyAt(uint64_t pc) {
  std::array<__u64, PMUD_REGISTERS> registers{};
  registers[PMUD_REG_SP] = kStack;
  registers[PMUD_REG_PC] = pc;
  StackCopy copy;
  AddChunk(copy, 1, 42);
  copy.SetHit(1, registers.data());
  return copy;
}

TEST(StackWalk, FollowsThePltsExpressionWhichTheKernelHasNoRuleFor) {
  const sym::Rule plt = CallWithCfa({{Op::CODE_REGISTER, 8, PMUD_REG_SP},
                                     {Op::CODE_REGISTER, 0, PMUD_REG_PC},
                                     {Op::CODE_CONSTANT, 15},
                                     {Op::CODE_AND},
                                     {Op::CODE_CONSTANT, 11},
                                     {Op::CODE_NOT_LESS},
                                     {Op::CODE_CONSTANT, 3},
                                     {Op::CODE_SHIFT_LEFT},
                                     {Op::CODE_ADD}});
  for (const auto& [pc, word] : {std::pair(0x1006, 0), std::pair(0x100b, 1)}) {
    const StackCopy copy = CopyAt(pc);
    StackWalk walk(copy);
    ASSERT_EQ(walk.Step(plt, false), std::nullopt);
    EXPECT_EQ(walk.pc(), kStack + 64 + 8 * word);
  }
  EXPECT_FALSE(ToKernelRule(plt));
}

TEST(StackWalk, FindsAFrameByARegisterThatAnInnerFrameSaved) {
  sym::Rule saves_rbx = CallWithCfa({{Op::CODE_REGISTER, 16, PMUD_REG_SP}});
  Save(saves_rbx, kRbx, -16);
  const sym::Rule uses_rbx = CallWithCfa({{Op::CODE_REGISTER, 32, kRbx}});
  const StackCopy copy = CopyAt(1);
  StackWalk walk(copy);
  ASSERT_EQ(walk.Step(saves_rbx, false), std::nullopt);
  ASSERT_EQ(walk.Step(uses_rbx, false), std::nullopt);
  EXPECT_EQ(walk.pc(), kStack + 64 + (64 + 24));
  EXPECT_TRUE(ToKernelRule(saves_rbx));
  EXPECT_FALSE(ToKernelRule(uses_rbx));
}

TEST(StackWalk, EndsAtMalformedRulesAndAtMissingMemory) {
  const StackCopy copy = CopyAt(1);
  for (const sym::Rule& rule :
       {CallWithCfa({}), CallWithCfa({{Op::CODE_ADD}}), CallWithCfa({{Op::CODE_LOAD}}),
        CallWithCfa({{Op::CODE_REGISTER, 0, 999}}), CallWithCfa({{Op::CODE_CFA}})}) {
    EXPECT_EQ(StackWalk(copy).Step(rule, false), pb::STACK_END_NO_RULE);
    EXPECT_FALSE(ToKernelRule(rule));
  }
  EXPECT_EQ(StackWalk(copy).Step(CallWithCfa({{Op::CODE_REGISTER, 4096, PMUD_REG_SP}}), false),
            pb::STACK_END_NOT_COPIED);
}

TEST(StackCopy, UsesAnEarlierChunkOnlyIfTheHitNamesItByItsHash) {
  const std::array<__u64, PMUD_REGISTERS> registers{};
  StackCopy copy = CopyAt(1);
  copy.SetHit(2, registers.data());
  EXPECT_EQ(copy.LoadWord(kStack), std::nullopt);
  copy.ReuseChunk({3, kStack, 43});
  EXPECT_EQ(copy.LoadWord(kStack), std::nullopt);
  copy.ReuseChunk({4, kStack, 42});
  EXPECT_EQ(copy.LoadWord(kStack), kStack + 64);
}

}  // namespace
}  // namespace pmud
