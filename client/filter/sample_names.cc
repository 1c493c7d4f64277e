#include "client/filter/sample_names.h"

#include <algorithm>
#include <cctype>

#include "common/limits.h"
#include "common/near_matches.h"
#include "common/text.h"
#include "expr/capture_syntax.h"
#include "expr/compile/built_ins.h"
#include "expr/compile/operators.h"
#include "trace/contents.h"
#include "trace/unknown_cpu.h"

namespace pmud {
namespace {

enum InputNumber : uint32_t {
  kCommInput = PMUD_INPUT_COMM,
  kPidInput,
  kTidInput,
  kCpuInput,
  kHostInput,
  kContainerInput,
  kPodInput,
  kNamespaceInput,
  kFunctionInput,
  kDurationInput,
  kEndingInput,
  kFirstCounterInput,
  kFirstFieldInput = kFirstCounterInput + kMaxCounters,
  kFirstPartInput = kFirstFieldInput + kMaxFields,
};

// Spaces do not matter, nor whether a member is reached by . or by ->.
bool IsSameExpression(const Expression& a, const Expression& b) {
  return a.kind == b.kind && a.text == b.text && a.integer == b.integer && a.real == b.real &&
         std::ranges::equal(a.operands, b.operands, IsSameExpression);
}

bool IsFirstResult(const Expression& part) {
  if (part.kind != Expression::Kind::kIndex) return false;
  const Expression& index = part.operands[1];
  return part.operands[0].kind == Expression::Kind::kName &&
         part.operands[0].text == kResultsName && index.kind == Expression::Kind::kInteger &&
         index.integer == 0;
}

// "page-faults" is page_faults in an expression.
std::string AsIdentifier(std::string name) {
  const auto is_punctuation = [](unsigned char c) { return std::isalnum(c) == 0; };
  std::ranges::replace_if(name, is_punctuation, '_');
  return name;
}

Value KnownNumber(uint64_t number) { return {.state = pb::VALUE_KNOWN, .number = number}; }
Value KnownText(std::string_view text) { return {.state = pb::VALUE_KNOWN, .blob = text}; }

}  // namespace

SampleNames::SampleNames(const pb::Header& header, const pb::Probe& probe)
    : probe_(probe), paths_{kFirstPartInput} {
  for (const pb::Field& field : probe.fields())
    parsed_field_names_.push_back(ParseFilter(field.name()));

  const pb::Field integer = ScalarType(pb::Field::KIND_SIGNED);
  built_ins_ = {{"pid", {kPidInput, integer}},        {"tid", {kTidInput, integer}},
                {"cpu", {kCpuInput, integer}},        {"comm", {kCommInput, StringType()}},
                {"host", {kHostInput, StringType()}}, {"function", {kFunctionInput, StringType()}}};
  if (header.names_containers()) {
    built_ins_["container"] = {kContainerInput, StringType()};
    built_ins_["pod"] = {kPodInput, StringType()};
    built_ins_["namespace"] = {kNamespaceInput, StringType()};
  }
  if (header.has_returns()) {
    built_ins_["duration"] = {kDurationInput, integer};
    built_ins_["duration_ns"] = {kDurationInput, integer};
    built_ins_["ended"] = {kEndingInput, EndingType()};
  }
  uint32_t counter_input = kFirstCounterInput;
  for (const std::string& counter : header.counters()) {
    built_ins_.emplace(AsIdentifier(counter), Input{counter_input, integer});
    ++counter_input;
  }
}

std::optional<int> SampleNames::FieldOf(const Expression& part) const {
  if (part.is_literal()) return std::nullopt;
  for (int i = 0; i < probe_.fields_size(); ++i) {
    const Result<Expression>& name = parsed_field_names_[i];
    if (name.ok() && IsSameExpression(*name, part)) return i;
    if (probe_.fields(i).role() == pb::Field::ROLE_ONLY_RESULT && IsFirstResult(part)) return i;
  }
  return std::nullopt;
}

Operand SampleNames::Read(const Input& input, OpBuilder& ops) {
  if (IsBlob(input.type)) return Blob::OfInput(input.number, input.type);
  return Number{ops.InputNumber(input.number), input.type};
}

std::optional<Operand> SampleNames::PartOfContents(const Expression& part,
                                                   ExpressionCompiler& compiler) {
  if (part.operands.empty()) return std::nullopt;
  const Result<Operand> whole = compiler.Compile(part.operands[0]);
  if (!whole.ok()) return std::nullopt;
  if (part.kind == Expression::Kind::kMember) return MemberOfContents(*whole, part.text);
  return TargetOfContents(*whole);
}

Operand SampleNames::ReadField(int index, OpBuilder& ops) {
  const pb::Field& field = probe_.fields(index);
  if (HasContents(field)) return OperandOfContents(field, index, paths_);
  return Read({kFirstFieldInput + index, field}, ops);
}

std::optional<Operand> SampleNames::GoError(OpBuilder& ops) {
  for (int i = 0; i < probe_.fields_size(); ++i) {
    const pb::Field& field = probe_.fields(i);
    if (!HasContents(field)) continue;
    const pb::Field& root = field.parts(0);
    if (field.role() == pb::Field::ROLE_ONLY_RESULT && root.label() == kGoErrorName)
      return ReadField(i, ops);
    const int last = root.parts_size() - 1;
    if (field.role() != pb::Field::ROLE_ALL_RESULTS || last < 0) continue;
    Result<Operand> result = ApplyIndex(ReadField(i, ops), Term::Constant(last), ops);
    if (result.ok() && root.parts(last).label() == kGoErrorName) return *std::move(result);
  }
  return std::nullopt;
}

Result<Operand> SampleNames::Resolve(const Expression& part, ExpressionCompiler& compiler) {
  if (const std::optional<int> field = FieldOf(part)) return ReadField(*field, compiler.ops());
  if (std::optional<Operand> inside = PartOfContents(part, compiler)) return *std::move(inside);
  if (part.kind == Expression::Kind::kName) {
    if (const std::optional<Number> constant = ConstantNamed(part.text)) return {*constant};
    const auto built_in = built_ins_.find(part.text);
    if (built_in != built_ins_.end()) return Read(built_in->second, compiler.ops());
    if (part.text == kGoErrorName) {
      if (std::optional<Operand> error = GoError(compiler.ops())) return *std::move(error);
    }
  }
  return compiler.ErrorAt(part, ExplainNotRecorded(part));
}

std::string SampleNames::ExplainNotRecorded(const Expression& part) const {
  const std::string& name = part.text;
  if (IsNameOfCallEnd(name)) return fmt::format("{} needs a trace that was made with -r.", name);
  std::vector<std::string> recorded;
  for (const pb::Field& field : probe_.fields()) recorded.push_back(field.name());
  const std::string fix =
      recorded.empty() ? "Capture it with -a."
                       : fmt::format("They have {}. Capture others with -a.", Several(recorded));
  if (part.kind != Expression::Kind::kName) return "the samples do not have this. " + fix;

  NearMatches near(name);
  for (const std::string& field : recorded) near.Consider(field);
  for (const auto& [built_in, input] : built_ins_) near.Consider(built_in);
  for (const std::string_view constant : kConstantNames) near.Consider(constant);
  return fmt::format("the samples have no \"{}\". {}", name, near.Suggestion(fix));
}

Value SampleInputs::Get(uint32_t input) const {
  if (input >= kFirstPartInput) return ValueAtPath(paths_[input - kFirstPartInput], sample_);
  if (input >= kFirstFieldInput) return sample_.values[input - kFirstFieldInput];
  switch (input) {
    case kCommInput:
      return KnownText(sample_.thread->comm);
    case kPidInput:
      return KnownNumber(sample_.thread->pid);
    case kTidInput:
      return KnownNumber(sample_.thread->tid);
    case kCpuInput:
      return sample_.cpu == kUnknownCpu ? Value{} : KnownNumber(sample_.cpu);
    case kHostInput:
      // A thread names its host only where the recordings of several hosts are merged.
      return KnownText(sample_.thread->host.empty() ? host_ : sample_.thread->host);
    case kContainerInput:
      return KnownText(sample_.thread->in.container);
    case kPodInput:
      return KnownText(sample_.thread->in.pod);
    case kNamespaceInput:
      return KnownText(sample_.thread->in.pod_namespace);
    case kFunctionInput:
      return KnownText(function_);
    case kDurationInput:
      return sample_.call.has_returned() ? KnownNumber(sample_.call.duration_ns) : Value{};
    case kEndingInput:
      return KnownNumber(sample_.call.ending);
    default: {
      const std::optional<uint64_t>& count = sample_.counters[input - kFirstCounterInput];
      return count ? KnownNumber(*count) : Value{};
    }
  }
}

}  // namespace pmud
