#include "client/filter/sample_filter.h"

#include <algorithm>
#include <map>

#include "common/near_matches.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

using Field = pb::Field;
using Kind = Expression::Kind;
using Maybe = std::optional<uint64_t>;

// Whatever the spaces, and whether a member is reached by . or by ->.
bool IsSame(const Expression& a, const Expression& b) {
  return a.kind == b.kind && a.text == b.text && a.integer == b.integer &&
         std::ranges::equal(a.operands, b.operands, IsSame);
}

FilterTerm TextTerm(std::function<std::string_view(const Sample&)> text) {
  FilterTerm term{{}, [text = std::move(text)](const Sample& sample) {
                    return Value{pb::VALUE_KNOWN, 0, text(sample)};
                  }};
  term.type.set_kind(Field::KIND_STRING);
  return term;
}

// The names that every sample of a trace has.
std::map<std::string, FilterTerm> BuiltInsOf(const pb::Header& header) {
  const auto number = [](auto get) { return IntegerTerm(Field::KIND_SIGNED, get); };
  auto functions = std::make_shared<std::vector<std::string>>();
  for (const pb::Probe& probe : header.probes()) functions->push_back(probe.function());
  std::map<std::string, FilterTerm> names{
      {"pid", number([](const Sample& sample) { return sample.thread->pid; })},
      {"tid", number([](const Sample& sample) { return sample.thread->tid; })},
      {"cpu", number([](const Sample& sample) { return sample.cpu; })},
      {"comm",
       TextTerm([](const Sample& sample) { return std::string_view(sample.thread->comm); })},
      {"host", TextTerm([own = header.origin().host()](const Sample& sample) {
         return sample.thread->host.empty() ? std::string_view(own) : sample.thread->host;
       })},
      {"function", TextTerm([functions](const Sample& sample) {
         return std::string_view((*functions)[sample.probe]);
       })},
      {"true", IntegerLiteral(1)}};
  for (const char* zero : {"false", "null", "NULL"}) names.emplace(zero, IntegerLiteral(0));
  for (int i = 0; i < header.counters_size(); ++i) {
    std::string name = header.counters(i);
    std::ranges::replace_if(
        name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    names.emplace(name, number([i](const Sample& sample) { return sample.counters[i]; }));
  }
  if (!header.has_returns()) return names;
  names["duration"] = names["duration_ns"] = number([](const Sample& sample) {
    return sample.call.has_returned() ? Maybe(sample.call.duration_ns) : std::nullopt;
  });
  FilterTerm& ended = names["ended"] =
      number([](const Sample& sample) { return sample.call.ending; });
  AddEndingNames(ended.type);
  return names;
}

// For the samples of one probe.
class Binder {
 public:
  Binder(std::string_view source, const pb::Probe& probe,
         const std::map<std::string, FilterTerm>& built_ins)
      : source_(source), probe_(probe), built_ins_(built_ins) {
    for (const Field& field : probe.fields()) field_names_.push_back(ParseFilter(field.name()));
  }

  Result<FilterTerm> Condition(const Expression& whole) {
    PMUD_ASSIGN(const FilterTerm term, Bind(whole));
    return At(whole, TruthOf(term));
  }

 private:
  Result<FilterTerm> At(const Expression& part, Result<FilterTerm> result) const {
    return result.ok() ? std::move(result) : FaultAt(source_, part.at, result.error().message);
  }

  // A value that was captured without a NAME has its expression for one.
  Result<FilterTerm> Bind(const Expression& part) {
    for (int i = 0; i < probe_.fields_size() && part.kind >= Kind::kName; ++i) {
      if (field_names_[i].ok() && IsSame(*field_names_[i], part))
        return FilterTerm{probe_.fields(i), [i](const Sample& sample) { return sample.values[i]; }};
    }
    switch (part.kind) {
      case Kind::kInteger:
        return IntegerLiteral(part.integer);
      case Kind::kReal:
        return RealLiteral(part.real);
      case Kind::kString:
        return StringLiteral(part.text);
      case Kind::kName:
        return built_ins_.contains(part.text) ? built_ins_.at(part.text) : NotRecorded(part);
      case Kind::kMember:
        return NotRecorded(part);
      case Kind::kUnary:
        return part.text == "*" ? NotRecorded(part) : Unary(part);
      default:
        return Binary(part);
    }
  }

  Result<FilterTerm> Unary(const Expression& unary) {
    const Expression& operand = unary.operands[0];
    if (unary.text == "-" && operand.kind == Kind::kReal) return RealLiteral(-operand.real);
    PMUD_ASSIGN(const FilterTerm term, Bind(operand));
    const char* op = unary.text == "-" ? "-" : (unary.text == "~" ? "^" : "==");
    FilterTerm other = IntegerLiteral(unary.text == "~" ? ~uint64_t{0} : 0);
    other.type.set_kind(Field::KIND_SIGNED);
    PMUD_ASSIGN(FilterTerm result, At(unary, Combine(op, other, term)));
    if (unary.text == "-") result.type.set_kind(Field::KIND_SIGNED);
    return result;
  }

  Result<FilterTerm> Binary(const Expression& binary) {
    PMUD_ASSIGN(const FilterTerm left, Bind(binary.operands[0]));
    const Expression& second = binary.operands[1];
    const bool is_enumerator =
        second.kind == Kind::kName &&
        std::ranges::any_of(left.type.enumerators(),
                            [&](const pb::Enumerator& own) { return own.name() == second.text; });
    PMUD_ASSIGN(const FilterTerm right,
                is_enumerator ? Result<FilterTerm>(StringLiteral(second.text)) : Bind(second));
    return At(binary, binary.kind == Kind::kIndex ? ElementOf(left, right)
                                                  : Combine(binary.text, left, right));
  }

  Result<FilterTerm> NotRecorded(const Expression& part) const {
    const std::string& name = part.text;
    if (name == "duration" || name == "duration_ns" || name == "ended" || name == "retval")
      return FaultAt(source_, part.at,
                     fmt::format("{} needs a trace that was made with -r.", name));
    NearMatches near(name);
    std::vector<std::string> recorded;
    for (const Field& field : probe_.fields()) near.Consider(recorded.emplace_back(field.name()));
    for (const auto& [built_in, term] : built_ins_) near.Consider(built_in);
    const std::string fix =
        recorded.empty() ? "Capture it with -a."
                         : fmt::format("They have {}. Capture others with -a.", Several(recorded));
    if (part.kind != Kind::kName)
      return FaultAt(source_, part.at, "the samples do not have this. " + fix);
    return FaultAt(source_, part.at,
                   fmt::format("the samples have no \"{}\". {}", name, near.Suggestion(fix)));
  }

  std::string_view source_;
  const pb::Probe& probe_;
  const std::map<std::string, FilterTerm>& built_ins_;
  std::vector<Result<Expression>> field_names_;
};

}  // namespace

Result<SampleFilter> SampleFilter::Bind(std::string_view source, const pb::Header& header) {
  PMUD_ASSIGN(const Expression whole, ParseFilter(source));
  const std::map<std::string, FilterTerm> built_ins = BuiltInsOf(header);
  SampleFilter filter;
  std::map<std::string, size_t> by_fields;
  std::vector<Error> faults;
  for (const pb::Probe& probe : header.probes()) {
    pb::Probe fields;
    *fields.mutable_fields() = probe.fields();
    const auto [known, is_new] =
        by_fields.try_emplace(fields.SerializeAsString(), by_fields.size());
    filter.condition_of_probe_.push_back(known->second);
    if (!is_new) continue;
    Result<FilterTerm> condition = Binder(source, probe, built_ins).Condition(whole);
    if (!condition.ok()) faults.push_back(condition.error());
    filter.conditions_.push_back(condition.ok() ? *std::move(condition) : FilterTerm());
  }
  if (!faults.empty() && faults.size() == by_fields.size()) return faults.front();
  std::vector<std::string> left_out;
  for (int i = 0; i < header.probes_size(); ++i) {
    if (!filter.conditions_[filter.condition_of_probe_[i]].value)
      left_out.push_back(NameOf(header.probes(i)));
  }
  if (!left_out.empty()) {
    const std::string& fault = faults.front().message;
    filter.notice_ = fmt::format("\"{}\" matches nothing in {}: {}", source, Several(left_out),
                                 fault.substr(0, fault.find('\n')));
  }
  return filter;
}

bool SampleFilter::Matches(const Sample& sample) const {
  const FilterTerm& condition = conditions_[condition_of_probe_[sample.probe]];
  const Value value = condition.value ? condition.value(sample) : Value();
  return value.is_known() && value.number != 0;
}

}  // namespace pmud
