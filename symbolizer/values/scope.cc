#include "symbolizer/values/scope.h"

#include <algorithm>

#include "common/text.h"
#include "symbolizer/values/locations/locations.h"
#include "symbolizer/values/locations/producer.h"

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

bool IsVariadic(Dwarf_Die function) {
  bool is_variadic = false;
  ForEachChild(OriginOf(function), [&](Dwarf_Die& die) {
    if (dwarf_tag(&die) == DW_TAG_unspecified_parameters) is_variadic = true;
  });
  return is_variadic;
}

}  // namespace

// A copy of a function lists only the parameters that it has kept, and in any order.
Scope::Scope(const ValueSite& site, OpBuilder& steps)
    : site_(site), steps_(steps), unread_(site.info.UnreadAt(site.address)) {
  std::vector<Dwarf_Die> scopes = site.scopes;
  const auto call = std::find_if(scopes.rbegin(), scopes.rend(), IsCall);
  if (call == scopes.rend()) return;
  lacks_types_ = OmitsTypes(*call, scopes.front());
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
                                    convention().kind == Convention::Kind::kWithoutUnused ||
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
  if (IsVariadic(Blocks().back())) return {VariableArgument(number)};
  return Fail("the function has too few parameters for this. They count from arg0.");
}

// `number` counts from the first that `...` stands for.
Number Scope::VariableArgument(uint32_t number) {
  const SourceType result = SourceType::Of(site_.scopes.front(), site_.info);
  const bool may_have_result_pointer = !result.is_void() && !result.AsNumber();
  if (convention().kind != Convention::Kind::kMicrosoft || site_.is_clone ||
      may_have_result_pointer) {
    return {
        steps_.Missing("it is one of the variable arguments, which debug info does not locate")};
  }
  const size_t position = parameters_.size() + number;
  if (position < convention().registers.size())
    return {.term = {convention().registers[position]}, .is_from_abi = true};
  const Term first{kRegisters.sp, site_.stack_growth + kReturnAddressBytes};
  return {.term = steps_.Load(first.Plus(sizeof(uint64_t) * position), {}, true),
          .is_from_abi = true};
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
  if (type.is_void()) return Number{steps_.Missing("the function returns nothing")};
  if (!number) return Number{steps_.Missing("the function returns neither a number nor a pointer")};
  if (number->kind() == Field::KIND_FLOAT)
    return Number{steps_.Missing(kInVectorRegister), *number};
  if (HasDroppedResult(site_)) {
    return Number{steps_.Missing("the compiler has dropped the result, which no caller uses"),
                  *number};
  }
  return Object{Storage::Holding(RetvalRegister().term), type};
}

}  // namespace pmud
