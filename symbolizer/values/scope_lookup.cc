// The part of Scope that finds a name, from the innermost block outward.
#include <functional>
#include <utility>

#include "symbolizer/values/types/declarations.h"
#include "symbolizer/values/scope.h"

namespace pmud {
namespace {

// GCC's name for the `this` of a lambda. It puts "__" before the name of each capture too.
constexpr std::string_view kGccClosure = "__closure";

bool IsNameless(Dwarf_Die die) { return TextOf(die, DW_AT_name).empty(); }

Number ValueOfEnumerator(Dwarf_Die enumerator) {
  const Dwarf_Word value = NumberOf(enumerator, DW_AT_const_value).value_or(0);
  Dwarf_Attribute attribute;
  const unsigned form = dwarf_whatform(dwarf_attr(&enumerator, DW_AT_const_value, &attribute));
  const bool is_huge = value > INT64_MAX && (form == DW_FORM_udata || form == DW_FORM_data8);
  return {Term::Constant(value),
          NumberType(is_huge ? pb::Field::KIND_UNSIGNED : pb::Field::KIND_SIGNED)};
}

// Of a lambda's type, which has no name, this finds a capture.
Result<std::optional<Member>> FindMemberOrCapture(const SourceType& record, std::string_view name) {
  Result<std::optional<Member>> member = FindMember(record, name);
  if (!member.ok() || *member || !record.name().empty()) return member;
  return FindMember(record, fmt::format("__{}", name));
}

std::optional<Dwarf_Die> LocalIn(Dwarf_Die scope, std::string_view name) {
  std::optional<Dwarf_Die> found = ValueDeclaredIn(scope, name);
  // One that a copy has dropped still hides the names further out.
  if (!found) found = ValueDeclaredIn(OriginOf(scope), name);
  return found;
}

std::optional<Dwarf_Die> ParameterIn(Dwarf_Die scope, std::string_view name) {
  std::optional<Dwarf_Die> found;
  ForEachChild(scope, [&](Dwarf_Die& die) {
    if (dwarf_tag(&die) == DW_TAG_formal_parameter && TextOf(die, DW_AT_name) == name) found = die;
  });
  return found;
}

}  // namespace

std::vector<Dwarf_Die> Scope::Blocks() const {
  std::vector<Dwarf_Die> blocks;
  for (auto scope = site_.scopes.rbegin(); scope != site_.scopes.rend(); ++scope) {
    if (IsCall(blocks.emplace_back(*scope))) break;
  }
  return blocks;
}

std::vector<std::string> Scope::Names() const {
  if (site_.scopes.empty()) return {};
  std::vector<std::string> names;
  for (const Dwarf_Die& block : site_.is_entry ? std::vector<Dwarf_Die>() : Blocks()) {
    ForEachChild(OriginOf(block), [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_variable) names.emplace_back(TextOf(die, DW_AT_name));
    });
  }
  for (const Variable& parameter : parameters_) names.push_back(parameter.name);
  for (std::string& global : Globals::Names(site_.scopes.front()))
    names.push_back(std::move(global));
  return names;
}

std::optional<Result<Operand>> Scope::Find(std::string_view name) {
  if (site_.scopes.empty()) return std::nullopt;
  for (const Dwarf_Die& block : site_.is_entry ? std::vector<Dwarf_Die>() : Blocks()) {
    if (const std::optional<Dwarf_Die> local = LocalIn(block, name)) return ValueOf(*local, name);
  }
  for (const Variable& parameter : parameters_) {
    if (parameter.name == name) return Operand(Read(parameter));
  }
  if (!Globals(site_.scopes, name).DefinesVariable()) return std::nullopt;
  return FindFurtherOut(name);
}

std::optional<Result<Operand>> Scope::FindFurtherOut(std::string_view name) {
  if (site_.scopes.empty()) return std::nullopt;
  const Dwarf_Die function = Blocks().back();
  // GCC lists a lambda's captures as artificial locals too.
  if (std::optional<Dwarf_Die> local = LocalIn(function, name);
      local && !FlagOf(*local, DW_AT_artificial)) {
    if (NeedsNoFrame(*local)) return ValueOf(*local, name);
    return Fail(
        "\"{}\" is a local variable, which has no value at the entry. Probe a line of the "
        "function.",
        name);
  }
  if (!enclosing_) enclosing_ = ScopesEnclosing(function);
  if (std::optional<Result<Operand>> found = FindInClassesAndFunctions(name)) return found;
  const Result<std::optional<Dwarf_Die>> global = Globals(site_.scopes, name).Nearest(*enclosing_);
  if (!global.ok()) return global.error();
  if (!*global) return std::nullopt;
  return ValueOf(**global, name);
}

std::optional<Result<Operand>> Scope::FindInClassesAndFunctions(std::string_view name) {
  // Each lookup reads its own way to the object, so that one which finds nothing adds no steps.
  const std::optional<SourceType> own = TypeOfThis();
  std::optional<Member> captured_this;
  if (own) {
    if (auto found = FindInClass(*own, name, [&] { return This(); })) return found;
    const Result<std::optional<Member>> member = FindMemberOrCapture(*own, "this");
    if (member.ok()) captured_this = *member;
  }
  // It is a copy of the object after [*this].
  const auto find_in_captured = [&] {
    const Member member = *std::exchange(captured_this, std::nullopt);
    const bool is_pointer = member.type.is_pointer();
    return FindInClass(is_pointer ? member.type.Target() : member.type, name, [&] {
      const Object captured = MemberOf(This(), member, steps_);
      return is_pointer ? Pointee(captured, steps_) : captured;
    });
  };

  for (Dwarf_Die scope : *enclosing_) {
    if (IsRecord(scope)) {
      std::optional<Result<Operand>> found =
          captured_this && !IsNameless(scope)
              ? find_in_captured()
              : FindInClass(SourceType::Itself(scope, site_.info), name, nullptr);
      if (found) return found;
    } else if (!IsCall(scope) && dwarf_tag(&scope) != DW_TAG_lexical_block) {
      continue;
    }
    std::optional<Dwarf_Die> outer = LocalIn(scope, name);
    if (!outer) outer = ParameterIn(scope, name);
    if (!outer) continue;
    if (NeedsNoFrame(*outer)) return ValueOf(*outer, name);
    return Fail(
        "\"{}\" is a variable of the function around this one, and is not captured. Probe a line "
        "of that function.",
        name);
  }
  return captured_this ? find_in_captured() : std::nullopt;
}

std::optional<Result<Operand>> Scope::FindInClass(const SourceType& record, std::string_view name,
                                                  const std::function<Object()>& object) {
  const Result<std::optional<Member>> member = FindMemberOrCapture(record, name);
  if (!member.ok()) {
    const std::optional<Dwarf_Die> other = FindMemberOutsideObject(record, name);
    return other ? ValueOf(*other, name) : member.error();
  }
  if (!*member) return std::nullopt;
  if (object) return Operand(MemberOf(object(), **member, steps_));
  return Fail(
      "\"{}\" is a member or a capture of an object that is not known here. Probe a function that "
      "has the object.",
      name);
}

std::optional<SourceType> Scope::TypeOfThis() const {
  if (parameters_.empty() || (parameters_[0].name != "this" && parameters_[0].name != kGccClosure))
    return std::nullopt;
  const SourceType pointer = SourceType::Of(parameters_[0].die, site_.info);
  return pointer.is_pointer() ? std::optional(pointer.Target()) : std::nullopt;
}

Object Scope::This() { return Pointee(Read(parameters_[0]), steps_); }

Result<Operand> Scope::ValueOf(Dwarf_Die entry, std::string_view name) {
  if (dwarf_tag(&entry) == DW_TAG_enumerator) return {ValueOfEnumerator(entry)};
  if (dwarf_tag(&entry) == DW_TAG_subprogram)
    return Fail("\"{}\" is a function here. Name a variable.", name);
  if (dwarf_hasattr(&entry, DW_AT_location) == 0) {
    PMUD_ASSIGN(entry, Globals(site_.scopes, name).DefinitionOf(entry));
  }
  return {Read({std::string(name), entry})};
}

}  // namespace pmud
