// Root uses no size or index from the symbolizer that it has not checked.
#include "daemon/plan/value_plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>

#include "common/limits.h"

namespace pmud {
namespace {

using Program = sym::Program;
using Op = sym::Op;

// It sends one string, if that matches "a".
sym::Site SoundSite() {
  sym::Site site;
  pb::Field& field = *site.add_fields();
  field.set_name("text");
  field.set_kind(pb::Field::KIND_STRING);
  field.set_bytes(1);
  Program& program = *site.mutable_program();
  program.set_kept_registers(1);
  program.add_patterns('a');
  program.add_patterns(PMUD_WILDCARD_END);
  Op& match = *program.add_at_entry();
  match.set_code(PMUD_CODE_MATCH);
  match.set_to(PMUD_REGISTER_TEMPORARY);
  Op& send = *program.add_at_end();
  send.set_code(PMUD_CODE_SEND);
  send.set_to(PMUD_REGISTER_KEPT);
  return site;
}

Result<> Add(const sym::Site& site) {
  TracePlan plan;
  plan.instrumentation.sites.emplace_back();
  return ValuePlan(plan).Add({}, site);
}

pb::Field& FieldOf(sym::Site& site) { return *site.mutable_fields(0); }
Program& ProgramOf(sym::Site& site) { return *site.mutable_program(); }
Op& MatchOf(sym::Site& site) { return *ProgramOf(site).mutable_at_entry(0); }
Op& SendOf(sym::Site& site) { return *ProgramOf(site).mutable_at_end(0); }

void Recode(Op& op, pmud_code code, int64_t operand) {
  op.set_code(code);
  op.set_operand(operand);
}

TEST(ValuePlan, TakesASoundSite) {
  EXPECT_TRUE(Add(SoundSite()).ok());
  EXPECT_TRUE(Add({}).ok());
}

TEST(ValuePlan, RefusesEachImpossibleSizeAndIndex) {
  using Site = sym::Site;
  const std::map<std::string, std::function<void(Site&)>> damages{
      {"fields without a program", [](Site& site) { site.clear_program(); }},
      {"more fields than registers", [](Site& site) { *site.add_fields() = site.fields(0); }},
      {"too many fields",
       [](Site& site) {
         ProgramOf(site).set_kept_registers(PMUD_MAX_KEPT_REGISTERS);
         for (size_t i = 0; i < kMaxFields; ++i) *site.add_fields() = site.fields(0);
       }},
      {"too many registers", [](Site& site) { ProgramOf(site).set_kept_registers(65); }},
      {"a wide field", [](Site& site) { FieldOf(site).set_bytes(9); }},
      {"a field without a size", [](Site& site) { FieldOf(site).set_bytes(0); }},
      {"a long name", [](Site& site) { FieldOf(site).mutable_name()->resize(kMaxNameBytes + 1); }},
      {"a list of arrays",
       [](Site& site) {
         FieldOf(site).set_is_list(true);
         FieldOf(site).set_is_array(true);
       }},
      {"an unknown code", [](Site& site) { MatchOf(site).set_code(PMUD_CODE_COUNT); }},
      {"a left past the registers",
       [](Site& site) { MatchOf(site).set_left(PMUD_REGISTER_COUNT); }},
      {"a right past the registers",
       [](Site& site) { SendOf(site).set_right(PMUD_REGISTER_COUNT); }},
      {"a result past the registers",
       [](Site& site) { MatchOf(site).set_to(PMUD_REGISTER_COUNT); }},
      {"a result in the register for 0",
       [](Site& site) { MatchOf(site).set_to(PMUD_REGISTER_ZERO); }},
      {"a result that is not kept",
       [](Site& site) { MatchOf(site).set_to(PMUD_REGISTER_KEPT + 1); }},
      {"too many bits", [](Site& site) { MatchOf(site).set_bits(65); }},
      {"a send to no field", [](Site& site) { SendOf(site).set_to(PMUD_REGISTER_TEMPORARY); }},
      {"a long row", [](Site& site) { Recode(SendOf(site), PMUD_CODE_SEND_LIST, -1); }},
      {"a check without a reason", [](Site& site) { Recode(MatchOf(site), PMUD_CODE_CHECK, 0); }},
      {"a jump before the first", [](Site& site) { Recode(MatchOf(site), PMUD_CODE_JUMP, -2); }},
      {"a jump past the last", [](Site& site) { Recode(MatchOf(site), PMUD_CODE_JUMP, 1); }},
      {"a loop around a match",
       [](Site& site) {
         Op& jump = *ProgramOf(site).add_at_entry();
         jump.set_to(PMUD_REGISTER_TEMPORARY);
         Recode(jump, PMUD_CODE_JUMP, -2);
       }},
      {"a piece of no contents", [](Site& site) { Recode(SendOf(site), PMUD_CODE_PUT_MEMORY, 0); }},
      {"contents without an end", [](Site& site) { Recode(SendOf(site), PMUD_CODE_OPEN, 0); }},
      {"no such exit register",
       [](Site& site) { Recode(SendOf(site), PMUD_CODE_EXIT_REGISTER, 33); }},
      {"a list without an element",
       [](Site& site) {
         FieldOf(site).set_kind(pb::Field::KIND_BYTES);
         FieldOf(site).add_parts()->set_form(pb::Field::FORM_LIST);
       }},
      {"a pattern before the first", [](Site& site) { MatchOf(site).set_operand(-1); }},
      {"a pattern past the last", [](Site& site) { MatchOf(site).set_operand(2); }},
      {"an endless pattern", [](Site& site) { ProgramOf(site).add_patterns('b'); }},
      {"an unknown wildcard", [](Site& site) { ProgramOf(site).set_patterns(0, 259); }}};
  for (const auto& [name, damage] : damages) {
    Site site = SoundSite();
    damage(site);
    const Result<> added = Add(site);
    EXPECT_THAT(added.ok() ? "" : added.error().message, ::testing::HasSubstr("the symbolizer's"))
        << name;
  }
}

}  // namespace
}  // namespace pmud
