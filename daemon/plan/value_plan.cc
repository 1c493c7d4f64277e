#include "daemon/plan/value_plan.h"

#include <algorithm>
#include <set>

#include "common/near_matches.h"
#include "common/probe_names.h"
#include "common/text.h"
#include "daemon/symbols/value_check.h"
#include "expr/expression.h"
#include "expr/ops/abi_op.h"
#include "trace/model.h"

namespace pmud {
namespace {

using OpList = google::protobuf::RepeatedPtrField<sym::Op>;

// These limit all the programs of a trace together.
constexpr size_t kMaxOps = 4'000'000;
constexpr size_t kMaxPatternBytes = 16'000'000;

bool IsSend(const sym::Op& op) {
  return op.code() == PMUD_CODE_SEND || op.code() == PMUD_CODE_SEND_LIST ||
         op.code() == PMUD_CODE_OPEN;
}

// The filter is the ops up to the last one that can reject a hit.
uint32_t CountFilterOps(const OpList& ops) {
  int count = ops.size();
  while (count > 0 && !ops[count - 1].is_required()) --count;
  return count;
}

// The program's patterns begin at the index `first_pattern` of the trace's table of patterns.
pmud_op_range AppendOps(const OpList& ops, size_t first_pattern, std::vector<pmud_op>& table) {
  const pmud_op_range range{static_cast<uint32_t>(table.size()), static_cast<uint32_t>(ops.size())};
  for (const sym::Op& op : ops) {
    pmud_op stored = ToAbiOp(op);
    if (op.code() == PMUD_CODE_MATCH || op.code() == PMUD_CODE_INPUT_MATCH)
      stored.operand += static_cast<int64_t>(first_pattern);
    table.push_back(stored);
  }
  return range;
}

bool OnlyKeepsRetval(const OpList& ops) {
  if (ops.size() != 1) return false;
  const sym::Op& op = ops[0];
  const bool copies_retval = op.code() == PMUD_CODE_ADD && op.left() == PMUD_REGISTER_ZERO &&
                             op.right() == PMUD_REGISTER_RETVAL && op.operand() == 0;
  const bool is_kept = op.to() >= PMUD_REGISTER_KEPT && op.to() < PMUD_REGISTER_TEMPORARY;
  return copies_retval && is_kept && !op.is_required();
}

std::optional<uint8_t> FieldNamed(const pb::Probe& probe, const std::string& name) {
  for (int i = 0; i < probe.fields_size(); ++i) {
    if (probe.fields(i).name() == name) return i;
  }
  return std::nullopt;
}

// The register of a string holds only its length, and that of a field that is always missing holds
// nothing.
bool IsNumberInRegister(const pb::Probe& probe, std::optional<uint8_t> field) {
  return field && !IsBlob(probe.fields(*field)) && probe.fields(*field).missing().empty();
}

// Tells a probe's program which of its registers to group by and to add up. If the engine cannot do
// that, as for a string, the hits go to the daemon as records.
void SetGroupRegisters(const pb::Grouping& grouping, const pb::Probe& probe,
                       pmud_program& program) {
  bool can_group = grouping.values_size() <= PMUD_MAX_KEY_VALUES;
  for (int i = 0; i < std::min(grouping.values_size(), PMUD_MAX_KEY_VALUES); ++i) {
    const std::optional<uint8_t> field = FieldNamed(probe, grouping.values(i));
    program.key_values[i] = field.value_or(0);
    if (!IsNumberInRegister(probe, field)) can_group = false;
  }
  if (!grouping.sum().empty()) {
    const std::optional<uint8_t> field = FieldNamed(probe, grouping.sum());
    program.sum = field.value_or(0);
    if (!IsNumberInRegister(probe, field) || probe.fields(*field).kind() == pb::Field::KIND_FLOAT)
      can_group = false;
  }
  program.needs_records = static_cast<uint8_t>(!can_group);
}

// Returns the first field of that name that any probe has. If there is none, the error suggests
// those, and the `other_keys`, that are spelt like it.
Result<const pb::Field*> FindGroupedField(const pb::Header& header, std::string_view flag,
                                          const std::string& name,
                                          std::initializer_list<std::string_view> other_keys) {
  NearMatches near(name);
  for (const std::string_view key : other_keys) near.Consider(key);
  for (const pb::Probe& probe : header.probes()) {
    for (const pb::Field& field : probe.fields()) {
      if (field.name() == name) return &field;
      near.Consider(field.name());
    }
  }
  const std::string fix = near.Suggestion("Name a captured value, or a member of one.");
  return Error{Printable(fmt::format("{} has no \"{}\". {}", flag, name, fix)), kWrongUsage};
}

Result<> CheckGroupedNames(const pb::Header& header, const pb::Grouping& grouping) {
  for (const std::string& name : grouping.values())
    PMUD_TRY(FindGroupedField(header, "--by", name, {"stack", "caller", "pid", "comm"}));
  if (grouping.sum().empty()) return Ok{};
  PMUD_ASSIGN(const pb::Field* sum, FindGroupedField(header, "--sum", grouping.sum(), {}));
  if (!IsBlob(*sum)) return Ok{};
  return Error{fmt::format("--sum needs a number, and {} is none.", Printable(grouping.sum())),
               kWrongUsage};
}

static_assert(int{PMUD_SAMPLES_OF_ENTRIES} == pb::Spec::SAMPLES_OF_ENTRIES &&
              int{PMUD_SAMPLES_OF_ENTRIES_AND_CALLS} == pb::Spec::SAMPLES_OF_ENTRIES_AND_CALLS);

// The engines report an entry with its values, and do nothing of what belongs to a call's end.
Result<> CheckEntryReports(const pb::Spec& spec, const sym::Site& site) {
  if (spec.samples() == pb::Spec::SAMPLES_OF_CALLS) return Ok{};
  if (!pb::Spec::Samples_IsValid(spec.samples()))
    return Fail("this pmud does not have that kind of samples. Is the client newer?");
  const OpList& at_end = site.program().at_end();
  if (spec.captures().empty() || !site.has_program() ||
      !(at_end.empty() || OnlyKeepsRetval(at_end))) {
    return Fail("samples of entries need a capture, and can read nothing at the end but retval.");
  }
  return Ok{};
}

}  // namespace

pmud_program ValuePlan::Store(const sym::Program& program) {
  std::vector<pmud_op>& ops = plan_.instrumentation.ops;
  std::vector<uint32_t>& patterns = plan_.instrumentation.patterns;
  const size_t first_pattern = patterns.size();
  patterns.insert(patterns.end(), program.patterns().begin(), program.patterns().end());

  const pmud_op_range entry = AppendOps(program.at_entry(), first_pattern, ops);
  const uint32_t filter_ops = CountFilterOps(program.at_entry());
  pmud_program stored{.filter = {entry.first, filter_ops},
                      .at_entry = {entry.first + filter_ops, entry.count - filter_ops}};
  if (OnlyKeepsRetval(program.at_end())) {
    const pmud_op copy = ToAbiOp(program.at_end(0));
    stored.retval_register_plus_one = copy.to - PMUD_REGISTER_KEPT + 1;
    stored.retval_spare_bits = copy.spare_bits;
    stored.retval_is_signed = copy.is_signed;
  } else {
    stored.at_end = AppendOps(program.at_end(), first_pattern, ops);
  }

  if (std::ranges::any_of(program.at_entry(), IsSend) ||
      std::ranges::any_of(program.at_end(), IsSend)) {
    sends_value_chunks_ = true;
  }
  if (std::ranges::any_of(program.at_end(), &sym::Op::may_fault)) may_fault_at_end_ = true;
  if (std::ranges::any_of(program.at_end(), &sym::Op::is_required)) filters_at_end_ = true;
  return stored;
}

Result<> ValuePlan::Add(const pb::Spec& spec, const sym::Site& site, const std::string& key) {
  PMUD_TRY(CheckSiteValues(site));
  PMUD_TRY(CheckEntryReports(spec, site));
  if (!site.has_program()) return Ok{};
  const sym::Program& program = site.program();
  Instrumentation& instrumentation = plan_.instrumentation;
  const auto [stored, is_new] = programs_.try_emplace(program.SerializeAsString());
  if (is_new) stored->second = Store(program);
  if (instrumentation.ops.size() > kMaxOps) {
    return Fail("the values take over {} steps in all. Probe fewer functions.",
                WithCommas(kMaxOps));
  }
  if (instrumentation.patterns.size() > kMaxPatternBytes) {
    return Fail("the filters compare over {} bytes of text in all. Probe fewer functions.",
                WithCommas(kMaxPatternBytes));
  }

  ProbeSite& probe_site = instrumentation.sites.back();
  probe_site.action.program = stored->second;
  probe_site.action.program.samples = spec.samples();
  if (spec.samples() != pb::Spec::SAMPLES_OF_CALLS) instrumentation.settings.reports_entries = true;
  probe_site.may_fault = std::ranges::any_of(program.at_entry(), &sym::Op::may_fault);
  if (probe_site.may_fault || may_fault_at_end_) instrumentation.may_fault = true;
  uint32_t& kept_registers = instrumentation.settings.kept_registers;
  kept_registers = std::max(kept_registers, program.kept_registers());
  CountUses(spec, key, site);
  return Ok{};
}

void ValuePlan::CountUses(const pb::Spec& spec, const std::string& key, const sym::Site& site) {
  if (std::ranges::count(spec.captures(), key) == 0) ++uses_by_source_[key].sites;
  for (const std::string& source : spec.captures()) ++uses_by_source_[source].sites;
  ++uses_by_source_[spec.filter()].sites;
  if (spec.all_args()) ++uses_by_source_["--args"].sites;

  std::set<std::string_view> counted;
  for (const sym::ExpressionError& error : site.errors()) {
    if (counted.contains(error.expression())) continue;
    counted.insert(error.expression());
    ExpressionUse& use = uses_by_source_[error.expression()];
    if (use.failed_sites == 0) use.first_error = error.message();
    ++use.failed_sites;
    // The copies of a function are probes of one name, which follow each other.
    const std::string probe = plan_.ProbeName(plan_.probes.size() - 1);
    if (use.failed_probes.empty() || use.failed_probes.back() != probe)
      use.failed_probes.push_back(probe);
  }
}

Result<> ValuePlan::ReportExpressionErrors() {
  for (const auto& [source, use] : uses_by_source_) {
    if (use.failed_sites == 0) continue;
    const std::string& error = use.first_error;
    if (use.failed_sites >= use.sites)
      return Error{fmt::format("{}: {}", Printable(use.failed_probes.front()), error), kWrongUsage};
    plan_.notices.push_back(fmt::format("\"{}\" has no value at {} of {} sites, in {}: {}", source,
                                        WithCommas(use.failed_sites), WithCommas(use.sites),
                                        SeveralProbes(use.failed_probes),
                                        error.substr(0, error.find('\n'))));
  }
  return Ok{};
}

Result<> ValuePlan::PlanGroups() {
  const pb::Grouping& grouping = plan_.grouping;
  PMUD_TRY(CheckGroupedNames(plan_.header, grouping));
  HitSettings& settings = plan_.instrumentation.settings;
  if (settings.output != PMUD_OUTPUT_GROUPS) return Ok{};
  settings.key_values = std::min(grouping.values_size(), PMUD_MAX_KEY_VALUES);
  settings.has_sum = !grouping.sum().empty();
  for (int i = 0; i < plan_.header.probes_size(); ++i)
    SetGroupRegisters(grouping, plan_.header.probes(i),
                      plan_.instrumentation.sites[i].action.program);
  return Ok{};
}

Result<> ValuePlan::Finish(const pb::TraceRequest& request) {
  PMUD_TRY(ReportExpressionErrors());
  PMUD_TRY(PlanGroups());
  HitSettings& settings = plan_.instrumentation.settings;
  const bool rejects_at_end = filters_at_end_ || request.slower_than_ns() > 0;
  const bool may_not_report_call = rejects_at_end || settings.slowest_calls > 0;
  settings.holds_value_chunks = settings.returns && sends_value_chunks_ && may_not_report_call;
  const bool has_only_calls = settings.returns && settings.output == PMUD_OUTPUT_RECORDS &&
                              !may_not_report_call && plan_.instrumentation.counters.empty();
  if (settings.reports_entries && (!has_only_calls || plan_.instrumentation.ops.empty()))
    return Fail("samples of entries need returns, and no counters, totals or filter on the end.");
  // Totals that are not grouped by stack need one only for a call that is among the slowest.
  const bool totals_ignore_stack = settings.output == PMUD_OUTPUT_GROUPS && !settings.by_stack;
  settings.takes_stacks_late =
      settings.returns && settings.max_stack > 0 && (rejects_at_end || totals_ignore_stack);
  return Ok{};
}

}  // namespace pmud
