#include "symbolizer/values/site_resolver.h"

#include <algorithm>

#include "common/near_matches.h"
#include "common/text.h"
#include "symbolizer/values/objects/arrays.h"
#include "symbolizer/values/operators.h"
#include "trace/model.h"

namespace pmud {
namespace {

using Field = pb::Field;
using Kind = Expression::Kind;
using Program = sym::Program;

// Captures may refer to each other, and each use is compiled anew.
constexpr int kMaxExpansions = 4096;

Number Ending() {
  Number ending{{Program::SLOT_ENDING, 0, true}};
  AddEndingNames(ending.type);
  return ending;
}

bool HasEnumerator(const Operand& operand, const std::string& name) {
  std::optional<Field> type;
  if (const auto* number = std::get_if<Number>(&operand)) type = number->type;
  if (const auto* object = std::get_if<Object>(&operand)) type = object->type.AsNumber();
  return type && std::ranges::any_of(type->enumerators(),
                                     [&](const pb::Enumerator& own) { return own.name() == name; });
}

Number ElementOfBlob(const Blob& blob, Term index, OpBuilder& steps) {
  Field type = blob.type.is_array() ? blob.type : NumberType(Field::KIND_UNSIGNED, 1);
  type.set_is_array(false);
  const Term element_bytes = Term::Constant(type.bytes());
  const Term count = steps.Apply(sym::Step::CODE_DIVIDE, blob.span.bytes, element_bytes);
  const Term checked = steps.Below(index, count, pb::VALUE_OUT_OF_BOUNDS);
  const Term offset = steps.Apply(sym::Step::CODE_MULTIPLY, checked, element_bytes);
  return {steps.Load(steps.Add(blob.span.address, offset), WidthOf(type), false), type};
}

}  // namespace

template <typename T>
Result<T> Evaluator::At(size_t at, Result<T> result) const {
  return result.ok() ? std::move(result) : FaultAt(source_, at, result.error().message);
}

Result<Operand> Evaluator::EvaluateCapture(const Capture& capture) {
  if (++expansions_ > kMaxExpansions)
    return FaultAt(capture.source, 0, "the captures refer to each other too often. Simplify them.");
  if (capture.at_return && !returns_)
    return FaultAt(capture.source, capture.source.rfind('@'), "@return needs -r.");
  const std::string_view outer_source = std::exchange(source_, capture.source);
  const bool outer_timing = steps_.reads_at_end();
  steps_.set_reads_at_end(capture.at_return);
  inside_.push_back(&capture);
  Result<Operand> value = [&]() -> Result<Operand> {
    // To give the return value a TYPE is to know better than the debug info.
    const bool is_retval = returns_ && capture.type && capture.value.kind == Kind::kName &&
                           capture.value.text == kRetvalName;
    PMUD_ASSIGN(const Operand operand,
                is_retval ? Result<Operand>(Scope::RetvalRegister()) : Evaluate(capture.value));
    if (!capture.type) return operand;
    std::optional<Number> count;
    if (capture.count) {
      PMUD_ASSIGN(count, Integer(*capture.count));
    }
    PMUD_ASSIGN(Operand converted,
                At(capture.type_at, Convert(operand, *capture.type, count, steps_)));
    if (auto* blob = std::get_if<Blob>(&converted)) {
      blob->list.row_length = capture.row_length;
      PMUD_ASSIGN(const Number lengths, capture.lengths ? Integer(*capture.lengths) : Number{});
      blob->list.lengths = lengths.term;
    }
    return converted;
  }();
  inside_.pop_back();
  steps_.set_reads_at_end(outer_timing);
  source_ = outer_source;
  return value;
}

Result<Term> Evaluator::EvaluateCondition(const Expression& condition, std::string_view source) {
  source_ = source;
  PMUD_ASSIGN(const Number number, Integer(condition));
  return number.term;
}

Result<Number> Evaluator::Integer(const Expression& expression) {
  PMUD_ASSIGN(const Operand operand, Evaluate(expression));
  PMUD_ASSIGN(Number number, At(expression.at, ToNumber(operand, steps_)));
  if (number.type.kind() == Field::KIND_FLOAT)
    return FaultAt(source_, expression.at, "an integer is needed here.");
  return number;
}

Result<Operand> Evaluator::Evaluate(const Expression& expression) {
  switch (expression.kind) {
    case Kind::kInteger:
      return {Number{
          Term::Constant(expression.integer),
          NumberType(expression.integer > INT64_MAX ? Field::KIND_UNSIGNED : Field::KIND_SIGNED)}};
    case Kind::kReal:
      return {expression.real};
    case Kind::kString:
      return {expression.text};
    case Kind::kName:
      return Name(expression);
    case Kind::kMember:
      return Member(expression);
    case Kind::kIndex:
      return Index(expression);
    case Kind::kUnary:
      return Unary(expression);
    default:
      return Binary(expression);
  }
}

// In a filter a capture hides the program's own name. In a capture it is the other way round.
Result<Operand> Evaluator::Name(const Expression& name) {
  const bool is_filter = inside_.empty();
  std::optional<Result<Operand>> found =
      is_filter || name.text == kRetvalName ? CaptureName(name) : OwnName(name);
  if (!found && is_filter) found = BuiltIn(name);
  if (!found) found = is_filter ? OwnName(name) : CaptureName(name);
  if (!found) found = BuiltIn(name);
  if (!found) found = Located(name, scope_.FindFurtherOut(name.text));
  return found ? *std::move(found) : NoSuchName(name);
}

std::optional<Result<Operand>> Evaluator::OwnName(const Expression& name) {
  if (const std::optional<uint32_t> number = ArgumentNumber(name.text))
    return At(name.at, scope_.Argument(*number));
  return Located(name, scope_.Find(name.text));
}

std::optional<Result<Operand>> Evaluator::Located(const Expression& name,
                                                  std::optional<Result<Operand>> found) const {
  if (!found) return std::nullopt;
  return At(name.at, *std::move(found));
}

std::optional<Result<Operand>> Evaluator::CaptureName(const Expression& name) {
  for (const Capture& capture : captures_) {
    if (capture.name != name.text || std::ranges::count(inside_, &capture) > 0) continue;
    // The caller reads what this yields, and must do so when the capture would.
    if (capture.at_return) {
      PMUD_ASSIGN(Operand operand, EvaluateCapture(capture));
      const bool timing = steps_.reads_at_end();
      steps_.set_reads_at_end(true);
      Result<Operand> simple = At(name.at, Simplify(operand, steps_));
      if (auto* blob = simple.ok() ? std::get_if<Blob>(&*simple) : nullptr) {
        blob->span.address =
            steps_.Add(blob->span.address, steps_.Apply(sym::Step::CODE_AND, Ending().term, {}));
      }
      steps_.set_reads_at_end(timing);
      return simple;
    }
    return EvaluateCapture(capture);
  }
  return std::nullopt;
}

std::optional<Result<Operand>> Evaluator::BuiltIn(const Expression& name) {
  const std::string& text = name.text;
  for (const auto& [own, slot] : {std::pair("pid", Program::SLOT_PID),
                                  {"tid", Program::SLOT_TID},
                                  {"cpu", Program::SLOT_CPU},
                                  {"null", Program::SLOT_ZERO},
                                  {"NULL", Program::SLOT_ZERO},
                                  {"false", Program::SLOT_ZERO}}) {
    if (text == own) return Operand(Number{{static_cast<uint32_t>(slot)}});
  }
  if (text == "true") return Operand(Number{Term::Constant(1)});
  if (text == "comm")
    return Operand(
        Blob{{{}, Term::Constant(UINT32_MAX), true}, NumberType(Field::KIND_STRING, 1), true});
  if (text != kRetvalName && text != "ended" && text != "duration" && text != "duration_ns")
    return std::nullopt;
  if (!returns_) return FaultAt(source_, name.at, fmt::format("{} needs -r.", text));
  if (text == kRetvalName) return scope_.Retval();
  return Operand(text == "ended" ? Ending() : Number{{Program::SLOT_DURATION, 0, true}});
}

Error Evaluator::NoSuchName(const Expression& name) {
  NearMatches near(name.text);
  for (const Capture& capture : captures_) {
    if (std::ranges::count(inside_, &capture) == 0) near.Consider(capture.name);
  }
  for (const std::string& variable : scope_.Names()) near.Consider(variable);
  for (const char* built_in : {"pid", "tid", "cpu", "comm", "retval", "duration", "ended"})
    near.Consider(built_in);
  std::vector<std::string> parameters;
  for (const Scope::Variable& parameter : scope_.parameters()) parameters.push_back(parameter.name);
  std::string fix = "The function has no debug info, so capture by position, as in -a n=arg0:u64.";
  if (const std::optional<UnreadDebugInfo>& unread = scope_.unread()) {
    return FaultAt(source_, name.at,
                   fmt::format("\"{}\" needs debug info, which was not read: {}. {} Or capture by "
                               "position, as in -a n=arg0:u64.",
                               name.text, unread->cause, unread->fix));
  }
  if (scope_.lacks_types()) {
    fix =
        "The function's debug info has no types, as with -g1. Build with -g, or capture by "
        "position, as in -a n=arg0:u64.";
  }
  if (scope_.has_debug_info())
    fix = parameters.empty() ? "The function has no parameters."
                             : fmt::format("The function has {}.", Several(parameters));
  return FaultAt(source_, name.at,
                 fmt::format("there is no \"{}\". {}", name.text, near.Suggestion(fix)));
}

Result<Operand> Evaluator::Member(const Expression& member) {
  PMUD_ASSIGN(const Operand operand, Evaluate(member.operands[0]));
  const auto* object = std::get_if<Object>(&operand);
  if (object == nullptr || object->type.is_void()) {
    return FaultAt(source_, member.at,
                   "members need a variable from the debug info. Without it, write the offset, as "
                   "in *(arg0+8):u32.");
  }
  Object record = WithoutReferences(*object, steps_);
  if (record.type.is_pointer()) record = Pointee(record, steps_);
  PMUD_ASSIGN(const std::optional<pmud::Member> found,
              At(member.at, FindMember(record.type, member.text)));
  if (found) return {MemberOf(record, *found, steps_)};
  NearMatches near(member.text);
  std::vector<std::string> names;
  for (const pmud::Member& own : MembersOf(record.type))
    near.Consider(names.emplace_back(own.name));
  return FaultAt(
      source_, member.at,
      fmt::format("{} has no member \"{}\". {}",
                  record.type.name().empty() ? "the struct" : record.type.name(), member.text,
                  near.Suggestion(names.empty() ? "The debug info lists none."
                                                : fmt::format("It has {}.", Several(names)))));
}

Result<Operand> Evaluator::Index(const Expression& index) {
  PMUD_ASSIGN(const Operand operand, Evaluate(index.operands[0]));
  PMUD_ASSIGN(const Number number, Integer(index.operands[1]));
  if (const auto* blob = std::get_if<Blob>(&operand);
      blob != nullptr && !blob->is_comm && !blob->type.is_list()) {
    return {ElementOfBlob(*blob, number.term, steps_)};
  }
  const Object list = std::holds_alternative<Object>(operand)
                          ? WithoutReferences(std::get<Object>(operand), steps_)
                          : Object();
  if (list.type.is_array()) {
    PMUD_ASSIGN(Object element, At(index.at, ElementOf(list, number.term, steps_)));
    return {std::move(element)};
  }
  // Pascal's strings and dynamic arrays are described as plain pointers.
  if (list.type.is_pointer() && list.type.counts_from_one()) {
    return FaultAt(source_, index.at,
                   "this is a pointer, and in its language the first index need not be 0. If it "
                   "points to an array, write (*NAME)[N]. Otherwise give it a TYPE, such as :str.");
  }
  const uint64_t element_bytes = list.type.Target().bytes();
  if (!list.type.is_pointer() || element_bytes == 0) {
    return FaultAt(source_, index.at,
                   "only a pointer or a plain array of a known type has elements. Write the "
                   "offset, as in *(arg0+8):u32.");
  }
  Object element = Pointee(list, steps_);
  const Term offset =
      steps_.Apply(sym::Step::CODE_MULTIPLY, number.term, Term::Constant(element_bytes));
  element.storage = Storage::InMemory(steps_.Add(element.storage.AddressOf(steps_), offset));
  return {std::move(element)};
}

Result<Operand> Evaluator::Unary(const Expression& unary) {
  PMUD_ASSIGN(const Operand operand, Evaluate(unary.operands[0]));
  if (unary.text == "*") {
    if (const auto* object = std::get_if<Object>(&operand);
        object != nullptr && object->type.is_pointer())
      return {Pointee(*object, steps_)};
    PMUD_ASSIGN(const Number address, At(unary.at, ToNumber(operand, steps_)));
    return {Object{Storage::InMemory(address.term)}};
  }
  if (const auto* real = std::get_if<double>(&operand); real != nullptr && unary.text == "-")
    return {-*real};
  const Number other{Term::Constant(unary.text == "~" ? ~uint64_t{0} : 0)};
  const char* name = unary.text == "-" ? "-" : (unary.text == "~" ? "^" : "==");
  PMUD_ASSIGN(Number result, At(unary.at, ApplyOperator(name, other, operand, steps_)));
  if (unary.text == "-") result.type.set_kind(Field::KIND_SIGNED);
  return {std::move(result)};
}

Result<Operand> Evaluator::Binary(const Expression& binary) {
  PMUD_ASSIGN(const Operand left, Evaluate(binary.operands[0]));
  const Expression& second = binary.operands[1];
  const bool is_enumerator = second.kind == Kind::kName && HasEnumerator(left, second.text);
  PMUD_ASSIGN(const Operand right, is_enumerator ? Result<Operand>(second.text) : Evaluate(second));
  PMUD_ASSIGN(Number result, At(binary.at, ApplyOperator(binary.text, left, right, steps_)));
  return {std::move(result)};
}

}  // namespace pmud
