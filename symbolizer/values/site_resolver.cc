#include "symbolizer/values/site_resolver.h"

#include <algorithm>

#include "common/near_matches.h"
#include "common/text.h"
#include "expr/compile/built_ins.h"
#include "symbolizer/values/objects/containers.h"
#include "symbolizer/values/objects/conversion.h"
#include "symbolizer/values/objects/reading.h"

namespace pmud {
namespace {

// Captures may refer to each other, and each use is compiled anew.
constexpr int kMaxExpansions = 4096;

constexpr Term kEndingTerm{.reg = PMUD_REGISTER_ENDING, .is_at_end = true};
constexpr Term kDurationTerm{.reg = PMUD_REGISTER_DURATION, .is_at_end = true};

NameLookup WithPosition(NameLookup found, const Expression& name,
                        const ExpressionCompiler& compiler) {
  if (!found) return std::nullopt;
  return compiler.At(name, *std::move(found));
}

std::string ExplainUnknownMember(const SourceType& record, const std::string& name) {
  NearMatches near(name);
  std::vector<std::string> names;
  for (const Member& member : MembersOf(record)) {
    names.push_back(member.name);
    near.Consider(member.name);
  }
  const std::string fix =
      names.empty() ? "The debug info lists none." : fmt::format("It has {}.", Several(names));
  return fmt::format("{} has no member \"{}\". {}",
                     record.name().empty() ? "the struct" : record.name(), name,
                     near.Suggestion(fix));
}

// Says what the user can name instead of a name that the function does not have.
std::string AdviceOnNames(const Scope& scope) {
  if (scope.lacks_types()) {
    return "The function's debug info has no types, as with -g1. Build with -g, or capture by "
           "position, as in -a n=arg0:u64.";
  }
  if (!scope.has_debug_info())
    return "The function has no debug info, so capture by position, as in -a n=arg0:u64.";
  if (scope.parameters().empty()) return "The function has no parameters.";
  std::vector<std::string> parameters;
  for (const Scope::Variable& parameter : scope.parameters()) parameters.push_back(parameter.name);
  return fmt::format("The function has {}.", Several(parameters));
}

}  // namespace

Result<Operand> SiteResolver::CompileCapture(const Capture& capture) {
  const std::string& source = capture.source;
  ++expansions_;
  if (expansions_ > kMaxExpansions)
    return ErrorInSource(source, 0, "the captures refer to each other too often. Simplify them.");
  if (capture.at_return && !returns_)
    return ErrorInSource(source, source.rfind('@'), "@return needs -r.");

  const ReadTime outer_read_time = ops_.read_time();
  ops_.set_read_time(capture.at_return ? ReadTime::kAtEnd : ReadTime::kAtEntry);
  open_captures_.push_back(&capture);
  Result<Operand> value = capture.type
                              ? CompileWithType(capture)
                              : ExpressionCompiler(source, *this, ops_).Compile(capture.value);
  open_captures_.pop_back();
  ops_.set_read_time(outer_read_time);
  return value;
}

Result<Operand> SiteResolver::CompileWithType(const Capture& capture) {
  ExpressionCompiler compiler(capture.source, *this, ops_);
  // A user who gives the return value a TYPE knows better than the debug info.
  const bool is_retval = returns_ && capture.value.kind == Expression::Kind::kName &&
                         capture.value.text == kRetvalName;
  Operand operand = Scope::RetvalRegister();
  if (!is_retval) {
    PMUD_ASSIGN(operand, compiler.Compile(capture.value));
  }
  std::optional<Term> count;
  if (capture.count) {
    PMUD_ASSIGN(const Number number, compiler.CompileInteger(*capture.count));
    count = number.term;
  }
  Result<Operand> converted = ConvertToType(operand, *capture.type, count, ops_);
  if (!converted.ok())
    return ErrorInSource(capture.source, capture.type_at, converted.error().message);

  auto* blob = std::get_if<Blob>(&*converted);
  if (blob == nullptr) return converted;
  blob->list.row_length = capture.row_length;
  if (capture.lengths) {
    PMUD_ASSIGN(const Number lengths, compiler.CompileInteger(*capture.lengths));
    blob->list.lengths = lengths.term;
  }
  return converted;
}

Result<Operand> SiteResolver::Resolve(const Expression& part, ExpressionCompiler& compiler) {
  if (part.kind == Expression::Kind::kName) return ResolveName(part, compiler);
  if (part.kind == Expression::Kind::kMember) return ResolveMember(part, compiler);
  return ResolveDereference(part, compiler);
}

// Both . and -> reach the member of a struct or of a pointer to one.
Result<Operand> SiteResolver::ResolveMember(const Expression& member,
                                            ExpressionCompiler& compiler) {
  PMUD_ASSIGN(const Operand operand, compiler.Compile(member.operands[0]));
  const Object* object = ObjectIn(operand);
  if (object == nullptr || object->type.is_void()) {
    return compiler.ErrorAt(member,
                            "members need a variable from the debug info. Without it, write the "
                            "offset, as in *(arg0+8):u32.");
  }
  Object record = WithoutReferences(*object, ops_);
  if (record.type.is_pointer()) record = Pointee(record, ops_);
  PMUD_ASSIGN(Object found, compiler.At(member, FindInside(record, member.text)));
  return AsOperand(std::move(found));
}

// The name is that of a member, of a variant, or of a member of what a smart pointer holds.
Result<Object> SiteResolver::FindInside(const Object& record, const std::string& name) {
  if (const std::optional<VariantLayout> layout = VariantLayoutOf(record.type)) {
    if (std::optional<Object> data = VariantNamed(record, *layout, name, ops_)) return *data;
    std::vector<std::string> names;
    for (const Variant& variant : layout->variants) names.push_back(variant.name);
    return Fail("{} has no variant \"{}\". It has {}.", record.type.name(), name, Several(names));
  }
  const bool is_of_tuple = record.type.is_of_rust() && ParseNumber<uint32_t>(name);
  PMUD_ASSIGN(const std::optional<Member> found,
              FindMember(record.type, is_of_tuple ? "__" + name : name));
  if (found) return MemberOf(record, *found, ops_);
  const std::optional<HolderLayout> holder = HolderLayoutOf(record.type);
  if (!holder) return Error{ExplainUnknownMember(record.type, name)};
  const Object held = HeldBy(record, *holder, ops_);
  if (HolderLayoutOf(held.type)) return Fail("what this holds may be empty too. Put * before it.");
  return FindInside(held, name);
}

Result<Operand> SiteResolver::ResolveDereference(const Expression& unary,
                                                 ExpressionCompiler& compiler) {
  PMUD_ASSIGN(const Operand operand, compiler.Compile(unary.operands[0]));
  const Object* object = ObjectIn(operand);
  if (object != nullptr && object->type.is_pointer()) return AsOperand(Pointee(*object, ops_));
  if (object != nullptr) {
    if (const auto holder = HolderLayoutOf(object->type.WithoutReference()))
      return AsOperand(HeldBy(WithoutReferences(*object, ops_), *holder, ops_));
  }
  PMUD_ASSIGN(const Number address, compiler.At(unary, ToNumber(operand, ops_)));
  return AsOperand({.storage = Storage::InMemory(address.term)});
}

// In a filter, captures and pmud's own names hide the program's. In a capture the program's names
// come first, so that `-a size=size:u32` works. Members and the like come last in both.
Result<Operand> SiteResolver::ResolveName(const Expression& name,
                                          const ExpressionCompiler& compiler) {
  NameLookup found;
  if (open_captures_.empty()) {
    found = FindCapture(name, compiler);
    if (!found) found = FindBuiltIn(name, compiler);
    if (!found) found = FindInProgram(name, compiler);
  } else {
    if (name.text != kRetvalName) found = FindInProgram(name, compiler);
    if (!found) found = FindCapture(name, compiler);
    if (!found) found = FindBuiltIn(name, compiler);
  }
  if (!found) found = WithPosition(scope_.FindFurtherOut(name.text), name, compiler);
  if (!found) return compiler.ErrorAt(name, ExplainUnknownName(name.text));
  return *std::move(found);
}

NameLookup SiteResolver::FindInProgram(const Expression& name, const ExpressionCompiler& compiler) {
  if (const std::optional<uint32_t> number = ArgumentNumber(name.text))
    return compiler.At(name, scope_.Argument(*number));
  if (returns_) {
    if (NameLookup result = scope_.FindGoResult(name.text)) return result;
  }
  return WithPosition(scope_.Find(name.text), name, compiler);
}

bool SiteResolver::IsBeingCompiled(const Capture& capture) const {
  return std::ranges::count(open_captures_, &capture) > 0;
}

NameLookup SiteResolver::FindCapture(const Expression& name, const ExpressionCompiler& compiler) {
  for (const Capture& capture : captures_) {
    if (capture.name != name.text || IsBeingCompiled(capture)) continue;
    Result<Operand> operand = CompileCapture(capture);
    if (!operand.ok() || !capture.at_return) return operand;
    return compiler.At(name, ReadAtReturn(*operand));
  }
  return std::nullopt;
}

// An expression that names a capture with @return must read it when the capture would.
Result<Operand> SiteResolver::ReadAtReturn(const Operand& operand) {
  // Its parts are read later, by whatever uses them.
  if (const Object* object = ObjectIn(operand); object != nullptr && !object->type.AsNumber()) {
    Object later = *object;
    if (later.storage.is_in_memory() && (later.type.is_record() || later.type.is_array())) {
      later.storage = Storage::InMemory(ops_.CarriedToEnd(later.storage.AddressOf(ops_)));
      return AsOperand(std::move(later));
    }
  }
  const ReadTime outer_read_time = ops_.read_time();
  ops_.set_read_time(ReadTime::kAtEnd);
  Result<Operand> value = ReadValue(operand, ops_);
  ops_.set_read_time(outer_read_time);
  if (auto* blob = value.ok() ? std::get_if<Blob>(&*value) : nullptr) {
    // A blob is read later, by whatever uses it. Adding a 0 that is known only at the call's end to
    // its address makes that wait for the end.
    const Term zero_at_end = ops_.Apply(PMUD_CODE_AND, kEndingTerm, Term::Constant(0));
    blob->memory.address = ops_.Add(blob->memory.address, zero_at_end);
  }
  return value;
}

NameLookup SiteResolver::FindBuiltIn(const Expression& name, const ExpressionCompiler& compiler) {
  const std::string& text = name.text;
  if (const std::optional<Number> constant = ConstantNamed(text)) return Operand(*constant);
  if (text == "pid") return Operand(Number{{PMUD_REGISTER_PID}});
  if (text == "tid") return Operand(Number{{PMUD_REGISTER_TID}});
  if (text == "cpu") return Operand(Number{{PMUD_REGISTER_CPU}});
  if (text == "comm") return Operand(Blob::OfInput(PMUD_INPUT_COMM, StringType()));
  if (text == kResultsName && scope_.go_result_count() > 0) {
    if (!returns_) return compiler.ErrorAt(name, "results needs -r.");
    return scope_.GoResults();
  }
  if (!IsNameOfCallEnd(text)) return std::nullopt;
  if (!returns_) return compiler.ErrorAt(name, fmt::format("{} needs -r.", text));
  if (text == kRetvalName) return scope_.Retval();
  if (text == "ended") return Operand(Number{kEndingTerm, EndingType()});
  return Operand(Number{kDurationTerm});
}

std::string SiteResolver::ExplainUnknownName(const std::string& name) const {
  if (const std::optional<UnreadDebugInfo>& unread = scope_.unread()) {
    return fmt::format(
        "\"{}\" needs debug info, which was not read: {}. {} Or capture by position, as in -a "
        "n=arg0:u64.",
        name, unread->cause, unread->fix);
  }
  NearMatches near(name);
  for (const Capture& capture : captures_) {
    if (!IsBeingCompiled(capture)) near.Consider(capture.name);
  }
  for (const std::string& variable : scope_.Names()) near.Consider(variable);
  for (const char* built_in : {"pid", "tid", "cpu", "comm", "retval", "duration", "ended"})
    near.Consider(built_in);
  return fmt::format("there is no \"{}\". {}", name, near.Suggestion(AdviceOnNames(scope_)));
}

}  // namespace pmud
