#include "daemon/plan/value_plan.h"

#include <algorithm>
#include <set>

#include "common/near_matches.h"
#include "common/text.h"
#include "expr/expression.h"
#include "trace/model.h"

namespace pmud {
namespace {

using Program = sym::Program;
using Step = sym::Step;

static_assert(int{PMUD_REGISTER_ZERO} == Program::SLOT_ZERO &&
              int{PMUD_REGISTER_RETVAL} == Program::SLOT_RETVAL &&
              int{PMUD_REGISTER_KEPT} == Program::SLOT_KEPT &&
              int{PMUD_MACHINE_REGISTERS} == Program::SLOT_END &&
              PMUD_MAX_KEPT_REGISTERS == Program::SLOT_TEMPORARY - Program::SLOT_KEPT);
static_assert(int{PMUD_CODE_BOTH} == Step::CODE_BOTH &&
              int{PMUD_CODE_SEND_LIST} == Step::CODE_SEND_LIST &&
              int{PMUD_CODE_CHECK} == Step::CODE_CHECK &&
              int{PMUD_WILDCARD_ANY_TEXT} == sym::WILDCARD_ANY_TEXT);
static_assert(int{PMUD_VALUE_OUT_OF_BOUNDS} == pb::VALUE_OUT_OF_BOUNDS &&
              int{PMUD_VALUE_NEGATIVE_LENGTH} == pb::VALUE_NEGATIVE_LENGTH);

constexpr size_t kMaxOps = 4'000'000;
constexpr size_t kMaxPatternBytes = 16'000'000;

bool IsSound(const pb::Field& field) {
  if (!pb::Field::Kind_IsValid(field.kind()) || field.bytes() > sizeof(uint64_t)) return false;
  if (field.name().size() > kMaxNameBytes || field.missing().size() > kMaxNameBytes) return false;
  if (field.is_list() && (field.is_array() || !IsBlob(field))) return false;
  // Only one that is never known may lack a size.
  return field.bytes() > 0 || (!field.missing().empty() && !field.is_array());
}

// Of the recorded slots, it may write only those that the program says it keeps.
bool HasSoundSlots(const Step& step, const Program& program) {
  if (std::max({step.to(), step.left(), step.right()}) >= Program::SLOT_END) return false;
  return step.to() >= Program::SLOT_TEMPORARY ||
         step.to() - Program::SLOT_KEPT < program.kept_registers();
}

bool IsSound(const Step& step, const sym::Site& site) {
  if (!Step::Code_IsValid(step.code()) || step.bits() >= 64) return false;
  if (!HasSoundSlots(step, site.program())) return false;
  const auto operand = static_cast<uint64_t>(step.operand());
  const bool fills_field =
      step.to() - Program::SLOT_KEPT < static_cast<uint32_t>(site.fields_size());
  switch (step.code()) {
    case Step::CODE_LOAD:
      return step.bits() % 8 == 0;
    case Step::CODE_MATCH:
    case Step::CODE_MATCH_COMM:
      return operand < static_cast<uint64_t>(site.program().patterns_size());
    case Step::CODE_SEND:
      return fills_field;
    case Step::CODE_SEND_LIST:
      return fills_field && operand <= kMaxListElements;
    case Step::CODE_CHECK:
      return operand > pb::VALUE_MISSING && operand <= pb::ValueState_MAX;
    default:
      return true;
  }
}

// The symbolizer reads hostile files, so every size and index in its answer is checked before root
// uses it. A site without a program keeps no slots, and so can have no fields.
Result<> CheckValues(const sym::Site& site) {
  const Program& program = site.program();
  const size_t most_fields = std::min<size_t>(program.kept_registers(), kMaxFields);
  if (program.kept_registers() > PMUD_MAX_KEPT_REGISTERS ||
      static_cast<size_t>(site.fields_size()) > most_fields) {
    return Fail("the symbolizer's answer has too many values");
  }
  for (const pb::Field& field : site.fields()) {
    if (!IsSound(field)) return Fail("the symbolizer's answer has a value of an impossible type");
  }
  for (const auto* steps : {&program.at_entry(), &program.at_end()}) {
    for (const Step& step : *steps) {
      if (!IsSound(step, site)) return Fail("the symbolizer's answer has an impossible step");
    }
  }
  const auto& patterns = program.patterns();
  if (!patterns.empty() && (*patterns.rbegin() != sym::WILDCARD_END ||
                            std::ranges::max(patterns) > sym::WILDCARD_ANY_TEXT)) {
    return Fail("the symbolizer's answer has an impossible pattern");
  }
  return Ok{};
}

bool AnyStep(const google::protobuf::RepeatedPtrField<Step>& steps, bool (Step::*has)() const) {
  return std::any_of(steps.begin(), steps.end(), [has](const Step& step) { return (step.*has)(); });
}

uint8_t SpareBits(const Step& step) { return (64 - step.bits()) % 64; }

bool OnlyKeepsRetval(const Step& step) {
  return step.code() == Step::CODE_ADD && step.left() == Program::SLOT_ZERO &&
         step.right() == Program::SLOT_RETVAL && step.operand() == 0 && !step.is_required() &&
         step.to() - Program::SLOT_KEPT < PMUD_MAX_KEPT_REGISTERS;
}

std::optional<uint8_t> FieldNamed(const pb::Probe& probe, const std::string& name) {
  for (int i = 0; i < probe.fields_size(); ++i) {
    if (probe.fields(i).name() == name) return i;
  }
  return std::nullopt;
}

// The slot of one that is always missing holds nothing.
bool IsPlainNumber(const pb::Probe& probe, std::optional<uint8_t> field) {
  return field && !IsBlob(probe.fields(*field)) && probe.fields(*field).missing().empty();
}

Result<> CheckName(const pb::Header& header, const char* flag, const std::string& name,
                   bool needs_number) {
  NearMatches near(name);
  for (const char* key : {"stack", "caller", "pid", "comm"}) near.Consider(needs_number ? "" : key);
  for (const pb::Probe& probe : header.probes()) {
    for (const pb::Field& field : probe.fields()) {
      near.Consider(field.name());
      if (field.name() != name) continue;
      if (!needs_number || !IsBlob(field)) return Ok{};
      return Error{fmt::format("{} needs a number, and {} is none.", flag, Printable(name)),
                   kWrongUsage};
    }
  }
  return Error{
      Printable(fmt::format("{} has no \"{}\". {}", flag, name,
                            near.Suggestion("Name a captured value, or a member of one."))),
      kWrongUsage};
}

}  // namespace

pmud_program ValuePlan::Store(const Program& program) {
  Instrumentation& instrumentation = plan_.instrumentation;
  const auto patterns = static_cast<int64_t>(instrumentation.patterns.size());
  instrumentation.patterns.insert(instrumentation.patterns.end(), program.patterns().begin(),
                                  program.patterns().end());
  const auto store = [&](auto first, auto last) {
    const pmud_op_range range{static_cast<uint32_t>(instrumentation.ops.size()),
                              static_cast<uint32_t>(last - first)};
    std::transform(first, last, std::back_inserter(instrumentation.ops), [&](const Step& step) {
      const bool matches = step.code() == Step::CODE_MATCH || step.code() == Step::CODE_MATCH_COMM;
      sends_ = sends_ || step.code() == Step::CODE_SEND || step.code() == Step::CODE_SEND_LIST;
      return pmud_op{static_cast<uint8_t>(step.code()),
                     static_cast<uint8_t>(step.to()),
                     static_cast<uint8_t>(step.left()),
                     static_cast<uint8_t>(step.right()),
                     SpareBits(step),
                     static_cast<uint8_t>(step.is_signed()),
                     static_cast<uint8_t>(step.negates()),
                     static_cast<uint8_t>(step.is_required()),
                     static_cast<uint8_t>(step.ends_at_nul()),
                     step.operand() + (matches ? patterns : 0)};
    });
    return range;
  };
  const auto& at_entry = program.at_entry();
  const auto filtered = std::find_if(at_entry.rbegin(), at_entry.rend(), [](const Step& step) {
                          return step.is_required();
                        }).base();
  pmud_program stored{store(at_entry.begin(), filtered), store(filtered, at_entry.end())};
  const auto& at_end = program.at_end();
  if (at_end.size() == 1 && OnlyKeepsRetval(at_end[0])) {
    stored.retval_place = at_end[0].to() - Program::SLOT_KEPT + 1;
    stored.retval_spare_bits = SpareBits(at_end[0]);
    stored.retval_is_signed = static_cast<uint8_t>(at_end[0].is_signed());
  } else {
    stored.at_end = store(at_end.begin(), at_end.end());
  }
  return stored;
}

Result<> ValuePlan::Add(const pb::Spec& spec, const sym::Site& site) {
  PMUD_TRY(CheckValues(site));
  if (!site.has_program()) return Ok{};
  const Program& program = site.program();
  Instrumentation& instrumentation = plan_.instrumentation;
  const auto [stored, is_new] = programs_.try_emplace(program.SerializeAsString());
  if (is_new) stored->second = Store(program);
  if (instrumentation.ops.size() > kMaxOps)
    return Fail("the values take over {} steps in all. Probe fewer functions.",
                WithCommas(kMaxOps));
  if (instrumentation.patterns.size() > kMaxPatternBytes)
    return Fail("the filters compare over {} bytes of text in all. Probe fewer functions.",
                WithCommas(kMaxPatternBytes));
  instrumentation.sites.back().action.program = stored->second;
  instrumentation.sites.back().may_fault = AnyStep(program.at_entry(), &Step::may_fault);
  may_fault_at_end_ = may_fault_at_end_ || AnyStep(program.at_end(), &Step::may_fault);
  filters_at_end_ = filters_at_end_ || AnyStep(program.at_end(), &Step::is_required);
  instrumentation.may_fault =
      instrumentation.may_fault || instrumentation.sites.back().may_fault || may_fault_at_end_;
  instrumentation.settings.kept_registers =
      std::max<uint32_t>(instrumentation.settings.kept_registers, program.kept_registers());

  for (const std::string& source : spec.captures()) ++expressions_[source].uses;
  ++expressions_[spec.filter()].uses;
  if (spec.all_args()) ++expressions_["--args"].uses;
  std::set<std::string_view> seen;
  for (const sym::Fault& fault : site.faults()) {
    if (!seen.insert(fault.expression()).second) continue;
    Expression& expression = expressions_[fault.expression()];
    if (expression.faults++ == 0) expression.first_fault = fault.message();
    const std::string name = plan_.ProbeName(plan_.probes.size() - 1);
    if (expression.probes.empty() || expression.probes.back() != name)
      expression.probes.push_back(name);
  }
  return Ok{};
}

Result<> ValuePlan::ReportFaults() {
  for (const auto& [source, expression] : expressions_) {
    if (expression.faults == 0) continue;
    const std::string& fault = expression.first_fault;
    if (expression.faults >= expression.uses)
      return Error{fmt::format("{}: {}", Printable(expression.probes.front()), fault), kWrongUsage};
    plan_.notices.push_back(fmt::format("\"{}\" has no value at {} of {} sites, in {}: {}", source,
                                        WithCommas(expression.faults), WithCommas(expression.uses),
                                        Several(expression.probes),
                                        fault.substr(0, fault.find('\n'))));
  }
  return Ok{};
}

Result<> ValuePlan::PlanGroups() {
  const pb::Grouping& grouping = plan_.grouping;
  for (const std::string& name : grouping.values())
    PMUD_TRY(CheckName(plan_.header, "--by", name, false));
  if (!grouping.sum().empty()) PMUD_TRY(CheckName(plan_.header, "--sum", grouping.sum(), true));
  HitSettings& settings = plan_.instrumentation.settings;
  if (settings.output != PMUD_OUTPUT_GROUPS) return Ok{};
  settings.key_values = std::min(grouping.values_size(), PMUD_MAX_KEY_VALUES);
  settings.has_sum = static_cast<uint8_t>(!grouping.sum().empty());
  for (int index = 0; index < plan_.header.probes_size(); ++index) {
    const pb::Probe& probe = plan_.header.probes(index);
    pmud_program& program = plan_.instrumentation.sites[index].action.program;
    bool is_countable = grouping.values_size() <= PMUD_MAX_KEY_VALUES;
    for (int i = 0; i < settings.key_values; ++i) {
      const std::optional<uint8_t> field = FieldNamed(probe, grouping.values(i));
      is_countable = is_countable && IsPlainNumber(probe, field);
      program.key_values[i] = field.value_or(0);
    }
    if (settings.has_sum != 0) {
      const std::optional<uint8_t> field = FieldNamed(probe, grouping.sum());
      is_countable = is_countable && IsPlainNumber(probe, field) &&
                     probe.fields(*field).kind() != pb::Field::KIND_FLOAT;
      program.sum = field.value_or(0);
    }
    program.needs_records = static_cast<uint8_t>(!is_countable);
  }
  return Ok{};
}

Result<> ValuePlan::Finish(const pb::TraceRequest& request) {
  PMUD_TRY(ReportFaults());
  PMUD_TRY(PlanGroups());
  HitSettings& settings = plan_.instrumentation.settings;
  const bool rejects_at_end = filters_at_end_ || request.slower_than_ns() > 0;
  const bool counts = settings.output == PMUD_OUTPUT_GROUPS;
  settings.holds_value_chunks = static_cast<uint8_t>(
      request.returns() && sends_ && (rejects_at_end || settings.slowest_calls > 0));
  settings.takes_stacks_late =
      static_cast<uint8_t>(request.returns() && settings.max_stack > 0 &&
                           (rejects_at_end || (counts && settings.by_stack == 0)));
  return Ok{};
}

}  // namespace pmud
