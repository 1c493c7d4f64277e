#include "daemon/symbolizer/values/scope.h"

#include <algorithm>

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

}  // namespace

// A copy of a function lists only the parameters that it has kept, and in any order.
Scope::Scope(const ValueSite& site, StepBuilder& steps) : site_(site), steps_(steps) {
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

const std::vector<Scope::Variable>& Scope::variables() {
  if (variables_) return *variables_;
  std::vector<Variable>& found = variables_.emplace();
  const auto add_from = [&](Dwarf_Die scope) {
    ForEachChild(scope, [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_variable && dwarf_hasattr(&die, DW_AT_declaration) == 0) {
        found.push_back({std::string(TextOf(die, DW_AT_name)), die});
      }
    });
  };
  // At an entry, the locals have no value yet.
  for (std::vector<Dwarf_Die> scopes = site_.scopes; !site_.is_entry && !scopes.empty();
       scopes.pop_back()) {
    add_from(scopes.back());
    if (IsCall(scopes.back())) break;
  }
  found.insert(found.end(), parameters_.begin(), parameters_.end());
  Dwarf_Die unit;
  if (has_debug_info()) {
    Dwarf_Die function = site_.scopes.front();
    if (dwarf_diecu(&function, &unit, nullptr, nullptr) != nullptr) add_from(unit);
  }
  return found;
}

Object Scope::Read(const Variable& variable) {
  const SourceType type = SourceType::Of(variable.die, site_.info);
  return {LocateVariable(site_, variable.die, type.bytes(), steps_), type};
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
  if (site_.is_entry && !site_.is_clone) {
    const std::span<const uint32_t> registers = ArgumentRegisters(site_.is_go);
    if (number < registers.size())
      return {Number{.term = {registers[number]}, .is_from_abi = true}};
    // Go keeps a word for the return address on every processor.
    const Term first{kRegisters.sp, site_.stack_growth + (site_.is_go ? 8 : kReturnAddressBytes)};
    return {Number{
        .term = steps_.Load(first.Plus(sizeof(uint64_t) * (number - registers.size())), {}, true),
        .is_from_abi = true}};
  }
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
