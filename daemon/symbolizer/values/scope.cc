#include "daemon/symbolizer/values/scope.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "daemon/symbolizer/values/locations.h"

namespace pmud {
namespace {

using Field = pb::Field;

std::vector<Dwarf_Die> ParametersIn(Dwarf_Die function) {
  std::vector<Dwarf_Die> found;
  ForEachChild(function, [&](Dwarf_Die& die) {
    if (dwarf_tag(&die) == DW_TAG_formal_parameter) found.push_back(die);
    if (dwarf_tag(&die) == DW_TAG_GNU_formal_parameter_pack)
      ForEachChild(die, [&](Dwarf_Die& one) { found.push_back(one); });
  });
  return found;
}

// With those that are only declared.
void AddGlobals(Dwarf_Die parent, int depth, std::vector<Dwarf_Die>& globals) {
  ForEachChild(parent, [&](Dwarf_Die& die) {
    if (dwarf_tag(&die) == DW_TAG_variable) globals.push_back(die);
    if (dwarf_tag(&die) == DW_TAG_namespace && depth < kMaxNesting)
      AddGlobals(die, depth + 1, globals);
  });
}

bool IsDefinition(Dwarf_Die die) { return dwarf_hasattr(&die, DW_AT_declaration) == 0; }

}  // namespace

// A copy of a function lists only the parameters that it has kept, and in any order.
Scope::Scope(const ValueSite& site, StepBuilder& steps)
    : site_(site), steps_(steps), unread_(site.info.UnreadAt(site.address)) {
  std::vector<Dwarf_Die> scopes = site.scopes;
  const auto call = std::find_if(scopes.rbegin(), scopes.rend(), IsCall);
  if (call == scopes.rend()) return;
  std::vector<Dwarf_Die> kept = ParametersIn(*call);
  for (Dwarf_Die& declared : ParametersIn(OriginOf(*call))) {
    if (FlagOf(declared, DW_AT_variable_parameter) && site.is_go) {
      if (!go_result_) go_result_ = declared;
      continue;
    }
    const auto own = std::find_if(kept.begin(), kept.end(), [&](Dwarf_Die& die) {
      return OriginOf(die).addr == declared.addr;
    });
    std::string name(TextOf(declared, DW_AT_name));
    if (own == kept.end() && FlagOf(declared, DW_AT_artificial) && name != "this") continue;
    const auto is_taken = [&](const Variable& other) { return other.name == name; };
    if (name.empty() || std::any_of(parameters_.begin(), parameters_.end(), is_taken))
      name = fmt::format("_{}", parameters_.size());
    parameters_.push_back({std::move(name), own == kept.end() ? declared : *own});
  }
}

// Innermost first, and the parameters last.
std::vector<Scope::Variable> Scope::Locals() const {
  std::vector<Variable> found;
  const auto add_from = [&](Dwarf_Die scope) {
    ForEachChild(scope, [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_variable && IsDefinition(die))
        found.push_back({std::string(TextOf(die, DW_AT_name)), die});
    });
  };
  // At an entry, the locals have no value yet.
  for (std::vector<Dwarf_Die> scopes = site_.scopes; !site_.is_entry && !scopes.empty();
       scopes.pop_back()) {
    add_from(scopes.back());
    // One that a copy has dropped still hides the names further out.
    add_from(OriginOf(scopes.back()));
    if (IsCall(scopes.back())) break;
  }
  found.insert(found.end(), parameters_.begin(), parameters_.end());
  return found;
}

std::vector<Dwarf_Die> Scope::Globals() const {
  std::vector<Dwarf_Die> globals;
  if (!has_debug_info()) return globals;
  Dwarf_Die function = site_.scopes.front();
  Dwarf_Die unit;
  if (dwarf_diecu(&function, &unit, nullptr, nullptr) != nullptr) AddGlobals(unit, 0, globals);
  return globals;
}

std::vector<std::string> Scope::Names() const {
  std::vector<std::string> names;
  for (Variable& local : Locals()) names.push_back(std::move(local.name));
  for (Dwarf_Die& global : Globals()) {
    if (IsDefinition(global)) names.emplace_back(TextOf(global, DW_AT_name));
  }
  return names;
}

std::optional<Result<Operand>> Scope::Find(std::string_view name) {
  for (const Variable& local : Locals()) {
    if (local.name == name) return Operand(Read(local));
  }
  std::vector<Dwarf_Die> globals = Globals();
  std::erase_if(globals, [&](Dwarf_Die& die) { return TextOf(die, DW_AT_name) != name; });
  if (std::ranges::none_of(globals, IsDefinition)) return std::nullopt;
  if (std::optional<Result<Operand>> member = MemberOfThis(name)) return member;
  const Result<Dwarf_Die> global = Nearest(globals, name);
  if (!global.ok()) return global.error();
  return Operand(Read({std::string(name), *global}));
}

// That of the innermost class or namespace around the function, or else the only one.
Result<Dwarf_Die> Scope::Nearest(const std::vector<Dwarf_Die>& globals,
                                 std::string_view name) const {
  if (globals.size() == 1) return globals[0];
  std::vector<Dwarf_Die> scopes = site_.scopes;
  const auto call = std::find_if(scopes.rbegin(), scopes.rend(), IsCall);
  const std::string around = call == scopes.rend() ? "" : QualifierOf(*call);
  std::map<std::string, Dwarf_Die> by_qualifier;
  for (const Dwarf_Die& global : globals) {
    Dwarf_Die& known = by_qualifier.try_emplace(QualifierOf(global), global).first->second;
    if (!IsDefinition(known)) known = global;
  }
  if (by_qualifier.size() == 1) return by_qualifier.begin()->second;

  // A qualifier sorts after those that it begins with.
  std::vector<std::string> choices;
  for (auto it = by_qualifier.rbegin(); it != by_qualifier.rend(); ++it) {
    choices.push_back(it->first + std::string(name));
    if (!around.starts_with(it->first)) continue;
    if (IsDefinition(it->second)) return it->second;
    return Fail("{} is defined in another source file. Probe a function of that file.",
                choices.back());
  }
  return Fail("\"{}\" is ambiguous here, between {}. Probe a function of the namespace.", name,
              Several(choices));
}

std::optional<Result<Operand>> Scope::MemberOfThis(std::string_view name) {
  if (parameters_.empty() || parameters_[0].name != "this") return std::nullopt;
  const SourceType pointer = SourceType::Of(parameters_[0].die, site_.info);
  if (!pointer.is_pointer()) return std::nullopt;
  const Result<std::optional<Member>> member = FindMember(pointer.Target(), name);
  if (!member.ok() && member.error().code != ENOENT) return member.error();
  if (!member.ok() || !*member) return std::nullopt;
  return Operand(MemberOf(Pointee(Read(parameters_[0]), steps_), **member, steps_));
}

// Past the entry, the debug info alone says where things are.
const Convention& Scope::convention() {
  if (convention_) return *convention_;
  if (!site_.is_entry) return convention_.emplace();
  std::vector<Dwarf_Die> dies;
  dies.reserve(parameters_.size());
  for (const Variable& parameter : parameters_) dies.push_back(parameter.die);
  convention_ = ConventionAt(site_, dies);
  if (convention_->kind == Convention::Kind::kUnexpected) {
    doubt_ =
        "its debug info does not have the parameters where the default calling convention puts "
        "them, so its arguments may be wrong. Probe a line of the function, and name them";
  }
  return *convention_;
}

Object Scope::Read(const Variable& variable) {
  const SourceType type = SourceType::Of(variable.die, site_.info);
  return {LocateVariable(site_, convention(), variable.die, type.bytes(), steps_), type};
}

Number Scope::DefaultArgument(uint32_t number) {
  if (convention().kind == Convention::Kind::kPerhapsMicrosoft) {
    doubt_ =
        "its code looks as if it had Microsoft's calling convention, but argN follows the default "
        "one. If it has, its first four arguments are arg3, arg2, arg4 and arg5";
  }
  const std::span<const uint32_t> registers = ArgumentRegisters(site_.is_go);
  if (number < registers.size()) return {.term = {registers[number]}, .is_from_abi = true};
  // Go keeps a word for the return address on every processor.
  const Term first{kRegisters.sp, site_.stack_growth + (site_.is_go ? 8 : kReturnAddressBytes)};
  return {.term = steps_.Load(first.Plus(sizeof(uint64_t) * (number - registers.size())), {}, true),
          .is_from_abi = true};
}

Number Scope::MarkerOperand(uint32_t number) {
  const MarkerArgument argument =
      ParseMarkerArgument(site_.file, *site_.marker, site_.marker->arguments[number]);
  const Field::Kind integer = argument.is_signed ? Field::KIND_SIGNED : Field::KIND_UNSIGNED;
  const Field type = NumberType(argument.is_float ? Field::KIND_FLOAT : integer, argument.bytes);
  if (!argument.missing.empty()) return {steps_.Missing(argument.missing), type};
  const Sum& sum = argument.sum;
  Term term{sum.base.value_or(sym::Program::SLOT_ZERO), sum.displacement};
  if (sum.index)
    term = steps_.Add(
        term, steps_.Apply(sym::Step::CODE_MULTIPLY, {*sum.index}, Term::Constant(sum.scale)));
  if (argument.is_loaded)
    return {steps_.Load(term, WidthOf(type), sum.base == kRegisters.sp), type};
  return {Storage::Holding(term).From(argument.low_bit / 8).Read(steps_, WidthOf(type)), type};
}

Result<Operand> Scope::Argument(uint32_t number) {
  if (site_.marker != nullptr) {
    const size_t count = site_.marker->arguments.size();
    if (number >= count)
      return Fail("{} has {}, counted from arg0.", site_.marker->where, Counted(count, "argument"));
    return {MarkerOperand(number)};
  }
  const bool has_other_convention = convention().kind == Convention::Kind::kMicrosoft ||
                                    convention().kind == Convention::Kind::kOtherByName;
  if (site_.is_entry && !site_.is_clone && !has_other_convention) return {DefaultArgument(number)};
  if (unread_) return {Number{steps_.Missing("its debug info was not read: " + unread_->cause)}};
  if (!has_debug_info()) {
    return {Number{steps_.Missing(
        site_.is_entry
            ? "the compiler has changed this copy's parameters, and there is no debug info"
            : "past a function's entry, arguments can be found only by debug info")}};
  }
  for (const Variable& parameter : parameters_) {
    const std::optional<Field> type = SourceType::Of(parameter.die, site_.info).AsNumber();
    if (type && type->kind() == Field::KIND_FLOAT) continue;
    if (number-- > 0) continue;
    const Object object = Read(parameter);
    if (!type) return {Number{steps_.Missing("it is a struct. Capture it by its name")}};
    return {
        Number{object.storage.Read(steps_, WidthOf(*type)), NumberType(Field::KIND_SIGNED), true}};
  }
  return Fail("the function has too few parameters for this. They count from arg0.");
}

Number Scope::RetvalRegister() {
  return {.term = {sym::Program::SLOT_RETVAL, 0, true}, .is_from_abi = true};
}

Operand Scope::Retval() {
  if (site_.marker != nullptr) return Number{steps_.Missing("a marker returns nothing")};
  if (site_.is_clone) {
    return Number{
        steps_.Missing("the compiler may have dropped this copy's result. To read it anyway, add "
                       "-a retval=retval:int")};
  }
  if (!has_debug_info()) return RetvalRegister();
  Dwarf_Die function = site_.scopes.front();
  if (!ReturnsInDefaultRegister(function)) {
    return Number{
        steps_.Missing("pmud does not know the function's calling convention. To read the default "
                       "register anyway, add -a retval=retval:int")};
  }
  const SourceType type = SourceType::Of(go_result_.value_or(function), site_.info);
  const std::optional<Field> number = type.AsNumber();
  Dwarf_Die unit;
  // An assembler knows no types.
  if (dwarf_diecu(&function, &unit, nullptr, nullptr) != nullptr &&
      dwarf_srclang(&unit) == DW_LANG_Mips_Assembler)
    return RetvalRegister();
  if (type.is_void()) return Number{steps_.Missing("the function returns nothing")};
  if (!number) return Number{steps_.Missing("the function returns neither a number nor a pointer")};
  if (number->kind() == Field::KIND_FLOAT)
    return Number{steps_.Missing(kInVectorRegister), *number};
  return Object{Storage::Holding(RetvalRegister().term), type};
}

}  // namespace pmud
