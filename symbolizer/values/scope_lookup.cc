// The part of Scope that finds a name, from the innermost block outward.
#include <functional>
#include <utility>

#include "symbolizer/values/globals.h"
#include "symbolizer/values/locations/thread_locals.h"
#include "symbolizer/values/objects/reading.h"
#include "symbolizer/values/scope.h"
#include "symbolizer/values/types/declarations.h"

namespace pmud {
namespace {

// This is GCC's name for the `this` of a lambda.
constexpr std::string_view kGccClosure = "__closure";

constexpr std::string_view kErrnoName = "errno";

// A local of a function, or a constant, may share its name with another variable's symbol.
std::optional<DataSymbol> SymbolOfGlobal(Dwarf_Die variable, const ValueSite& site) {
  if (!IsVariableEntry(variable) || dwarf_hasattr_integrate(&variable, DW_AT_const_value) != 0)
    return std::nullopt;
  const std::string_view linkage_name = TextOf(variable, DW_AT_linkage_name);
  if (!linkage_name.empty()) return FindSymbolAt(site, linkage_name);
  // The one scope of a global is its unit.
  if (ScopesEnclosing(variable).size() > 1) return std::nullopt;
  const std::string_view name = TextOf(variable, DW_AT_name);
  // GCC does not give the mangled name of a static variable of C++.
  if (!FlagOf(variable, DW_AT_external)) {
    if (auto symbol = FindSymbolAt(site, fmt::format("_ZL{}{}", name.size(), name))) return symbol;
  }
  return FindSymbolAt(site, name);
}

bool IsNameless(Dwarf_Die die) { return TextOf(die, DW_AT_name).empty(); }

Number ValueOfEnumerator(Dwarf_Die enumerator) {
  const Dwarf_Word value = NumberOf(enumerator, DW_AT_const_value).value_or(0);
  Dwarf_Attribute attribute;
  const unsigned form = dwarf_whatform(dwarf_attr(&enumerator, DW_AT_const_value, &attribute));
  const bool is_huge = value > INT64_MAX && (form == DW_FORM_udata || form == DW_FORM_data8);
  return {Term::Constant(value),
          ScalarType(is_huge ? pb::Field::KIND_UNSIGNED : pb::Field::KIND_SIGNED)};
}

// A lambda's captures are members of a type that has no name. GCC puts "__" before their names.
Result<std::optional<Member>> FindMemberOrCapture(const SourceType& record, std::string_view name) {
  Result<std::optional<Member>> member = FindMember(record, name);
  if (!member.ok() || *member || !record.name().empty()) return member;
  return FindMember(record, fmt::format("__{}", name));
}

std::optional<Dwarf_Die> LocalIn(Dwarf_Die scope, std::string_view name) {
  std::optional<Dwarf_Die> found = ValueDeclaredIn(scope, name);
  // A local that this copy of the function has dropped still hides the names further out.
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
    blocks.push_back(*scope);
    if (IsCall(blocks.back())) break;
  }
  return blocks;
}

std::vector<Dwarf_Die> Scope::BlocksWithLiveLocals() const {
  if (site_.is_entry) return {};
  return Blocks();
}

std::vector<std::string> Scope::Names() const {
  if (site_.scopes.empty()) return {};
  std::vector<std::string> names;
  for (const Dwarf_Die& block : BlocksWithLiveLocals()) {
    ForEachChild(OriginOf(block), [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_variable) names.emplace_back(TextOf(die, DW_AT_name));
    });
  }
  for (const Variable& parameter : parameters_) names.push_back(parameter.name);
  for (std::string& global : Globals::Names(site_.scopes.front()))
    names.push_back(std::move(global));
  return names;
}

NameLookup Scope::Find(std::string_view name) {
  if (site_.scopes.empty()) return std::nullopt;
  for (const Dwarf_Die& block : BlocksWithLiveLocals()) {
    if (const std::optional<Dwarf_Die> local = LocalIn(block, name)) return ValueOf(*local, name);
  }
  for (const Variable& parameter : parameters_) {
    if (parameter.name == name) return AsOperand(Read(parameter));
  }
  if (!Globals(site_.scopes, name).DefinesVariable()) return std::nullopt;
  return FindFurtherOut(name);
}

NameLookup Scope::FindFurtherOut(std::string_view name) {
  // In the source, errno is a macro.
  if (site_.scopes.empty() || name == kErrnoName) return FindThreadLocal(name);
  const Dwarf_Die function = Blocks().back();
  // GCC lists a lambda's captures as artificial locals too.
  std::optional<Dwarf_Die> local = LocalIn(function, name);
  if (local && !FlagOf(*local, DW_AT_artificial)) {
    if (NeedsNoFrame(*local)) return ValueOf(*local, name);
    return Fail(
        "\"{}\" is a local variable, which has no value at the entry. Probe a line of the "
        "function.",
        name);
  }
  if (!enclosing_) enclosing_ = ScopesEnclosing(function);
  if (NameLookup found = FindInClassesAndFunctions(name)) return found;
  const Result<std::optional<Dwarf_Die>> global = Globals(site_.scopes, name).Nearest(*enclosing_);
  if (!global.ok()) return global.error();
  if (!*global) return FindThreadLocal(name);
  return ValueOf(**global, name);
}

// The symbol table gives such a variable's place and size, but no type.
NameLookup Scope::FindThreadLocal(std::string_view name) {
  const auto integer_in = [&](const Storage& storage, uint32_t bytes) {
    return Operand(ReadAs({storage}, ScalarType(pb::Field::KIND_SIGNED, bytes), ops_));
  };
  if (name == kErrnoName) {
    const Result<Storage> storage = LocateErrno(site_, ops_);
    if (!storage.ok()) return storage.error();
    return integer_in(*storage, sizeof(int));
  }
  const std::optional<DataSymbol> symbol = FindSymbolAt(site_, name);
  if (!symbol || !symbol->is_thread_local) return std::nullopt;
  const Storage storage = LocateThreadLocal(site_, symbol->value, ops_);
  if (symbol->bytes == 0 || symbol->bytes > sizeof(uint64_t)) return AsOperand({storage});
  return integer_in(storage, symbol->bytes);
}

// The way to an object is compiled only once a lookup has found the name there, so that one which
// finds nothing adds no ops.
NameLookup Scope::FindInClassesAndFunctions(std::string_view name) {
  // In a lambda, `this` is the closure. The object of the method around it is one of its captures.
  std::optional<Member> captured_this;
  if (const std::optional<SourceType> own = TypeOfThis()) {
    if (NameLookup found = FindInClass(*own, name, [&] { return This(); })) return found;
    const Result<std::optional<Member>> member = FindMemberOrCapture(*own, "this");
    if (member.ok()) captured_this = *member;
  }

  for (Dwarf_Die scope : *enclosing_) {
    NameLookup found;
    if (IsRecord(scope) && captured_this && !IsNameless(scope)) {
      found = FindInCapturedThis(*captured_this, name);
      captured_this.reset();
    } else if (IsRecord(scope)) {
      found = FindInClass(SourceType::Itself(scope, site_.info), name, nullptr);
    }
    const bool has_locals =
        IsRecord(scope) || IsCall(scope) || dwarf_tag(&scope) == DW_TAG_lexical_block;
    if (!found && has_locals) found = FindInOuterFunction(scope, name);
    if (found) return found;
  }
  if (captured_this) return FindInCapturedThis(*captured_this, name);
  return std::nullopt;
}

// With [this] the capture is a pointer to the object, and with [*this] it is a copy.
NameLookup Scope::FindInCapturedThis(const Member& captured_this, std::string_view name) {
  const SourceType& type = captured_this.type;
  return FindInClass(type.is_pointer() ? type.Target() : type, name, [&] {
    const Object captured = MemberOf(This(), captured_this, ops_);
    return type.is_pointer() ? Pointee(captured, ops_) : captured;
  });
}

NameLookup Scope::FindInOuterFunction(Dwarf_Die block, std::string_view name) {
  std::optional<Dwarf_Die> outer = LocalIn(block, name);
  if (!outer) outer = ParameterIn(block, name);
  if (!outer) return std::nullopt;
  if (NeedsNoFrame(*outer)) return ValueOf(*outer, name);
  return Fail(
      "\"{}\" is a variable of the function around this one, and is not captured. Probe a line of "
      "that function.",
      name);
}

NameLookup Scope::FindInClass(const SourceType& record, std::string_view name,
                              const std::function<Object()>& object) {
  const Result<std::optional<Member>> member = FindMemberOrCapture(record, name);
  if (!member.ok()) {
    const std::optional<Dwarf_Die> other = FindMemberOutsideObject(record, name);
    if (other) return ValueOf(*other, name);
    return member.error();
  }
  if (!*member) return std::nullopt;
  if (object) return AsOperand(MemberOf(object(), **member, ops_));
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

Object Scope::This() { return Pointee(Read(parameters_[0]), ops_); }

Result<Operand> Scope::ValueOf(Dwarf_Die entry, std::string_view name) {
  if (dwarf_tag(&entry) == DW_TAG_enumerator) return {ValueOfEnumerator(entry)};
  if (dwarf_tag(&entry) == DW_TAG_subprogram)
    return Fail("\"{}\" is a function here. Name a variable.", name);
  if (dwarf_hasattr(&entry, DW_AT_location) == 0) {
    // On arm64, the debug info gives no thread-local variable a location.
    const std::optional<DataSymbol> symbol = SymbolOfGlobal(entry, site_);
    if (symbol && symbol->is_thread_local) {
      return AsOperand(
          {LocateThreadLocal(site_, symbol->value, ops_), SourceType::Of(entry, site_.info)});
    }
    PMUD_ASSIGN(entry, Globals(site_.scopes, name).DefinitionOf(entry));
  }
  return AsOperand(Read({std::string(name), entry}));
}

}  // namespace pmud
