#include "symbolizer/values/scope.h"

#include <algorithm>

#include "common/text.h"
#include "symbolizer/values/conventions/parameters.h"
#include "symbolizer/values/locations/locations.h"
#include "symbolizer/values/locations/producer.h"
#include "symbolizer/values/objects/reading.h"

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

Scope::Scope(const ValueSite& site, OpBuilder& ops)
    : site_(site), ops_(ops), unread_(site.info.UnreadAt(site.address)) {
  std::vector<Dwarf_Die> scopes = site.scopes;
  const auto call = std::find_if(scopes.rbegin(), scopes.rend(), IsCall);
  if (call == scopes.rend()) return;
  lacks_types_ = OmitsTypes(*call, scopes.front());
  // A copy of a function lists only the parameters that it has kept, and in any order. So the order
  // comes from the function as the source declares it.
  const std::vector<Dwarf_Die> of_this_copy = ParametersIn(*call);
  for (Dwarf_Die& declared : ParametersIn(OriginOf(*call))) {
    // Go's debug info lists a function's results among its parameters.
    if (!site.is_go || !FlagOf(declared, DW_AT_variable_parameter))
      AddParameter(declared, of_this_copy);
  }
}

void Scope::AddParameter(Dwarf_Die declared, const std::vector<Dwarf_Die>& of_this_copy) {
  const auto own = std::ranges::find_if(
      of_this_copy, [&](Dwarf_Die die) { return OriginOf(die).addr == declared.addr; });
  const bool was_dropped = own == of_this_copy.end();
  std::string name(TextOf(declared, DW_AT_name));
  if (was_dropped && FlagOf(declared, DW_AT_artificial) && name != "this") return;
  if (name.empty() || std::ranges::count(parameters_, name, &Variable::name) > 0)
    name = fmt::format("_{}", parameters_.size());
  parameters_.push_back({std::move(name), was_dropped ? declared : *own});
}

std::vector<Dwarf_Die> Scope::ParameterEntries() const {
  std::vector<Dwarf_Die> dies;
  dies.reserve(parameters_.size());
  for (const Variable& parameter : parameters_) dies.push_back(parameter.die);
  return dies;
}

const GoConvention* Scope::go_convention() {
  if (!site_.is_go || !site_.is_entry || !has_debug_info()) return nullptr;
  if (!go_convention_) go_convention_.emplace(site_);
  return &*go_convention_;
}

// Past the entry, the debug info alone says where things are.
const Convention& Scope::convention() {
  if (convention_) return *convention_;
  if (!site_.is_entry) return convention_.emplace();
  convention_ = ConventionAt(site_, ParameterEntries());
  if (convention_->kind == Convention::Kind::kUnexpected) {
    argument_warning_ =
        "its debug info does not have the parameters where the default calling convention puts "
        "them, so its arguments may be wrong. Probe a line of the function, and name them";
  }
  return *convention_;
}

Object Scope::Read(const Variable& variable) {
  const SourceType type = SourceType::Of(variable.die, site_.info);
  if (const GoConvention* go = go_convention()) {
    if (std::optional<Storage> storage = go->LocateParameter(variable.die))
      return {*std::move(storage), type};
  }
  for (size_t i = 0; site_.is_entry && i < parameters_.size(); ++i) {
    if (parameters_[i].die.addr == variable.die.addr)
      return {LocateParameter(site_, convention(), ParameterEntries(), i, ops_), type};
  }
  return {LocateVariable(site_, convention(), variable.die, type.bytes(), ops_), type};
}

// The offset counts from the stack pointer as it was at the function's first instruction.
Number Scope::StackArgument(int64_t offset_at_entry) {
  const Term address{kRegisters.sp, site_.stack_growth + offset_at_entry};
  return {.term = ops_.LoadFromStack(address, {}), .is_from_abi = true};
}

Number Scope::ArgumentByDefaultConvention(uint32_t number) {
  if (convention().kind == Convention::Kind::kPerhapsMicrosoft) {
    argument_warning_ =
        "its code looks as if it had Microsoft's calling convention, but argN follows the default "
        "one. If it has, its first four arguments are arg3, arg2, arg4 and arg5";
  }
  const std::span<const uint32_t> registers = ArgumentRegisters(site_.is_go);
  if (number < registers.size()) return {.term = {registers[number]}, .is_from_abi = true};
  // Go keeps a word for the return address on every processor.
  const int64_t first_offset = site_.is_go ? sizeof(uint64_t) : kReturnAddressBytes;
  return StackArgument(first_offset + sizeof(uint64_t) * (number - registers.size()));
}

Result<Operand> Scope::ArgumentOfMarker(uint32_t number) {
  const size_t count = site_.marker->arguments.size();
  if (number >= count)
    return Fail("{} has {}, counted from arg0.", site_.marker->where, Counted(count, "argument"));
  const MarkerArgument argument =
      ParseMarkerArgument(site_.file, *site_.marker, site_.marker->arguments[number]);
  const Field::Kind integer = argument.is_signed ? Field::KIND_SIGNED : Field::KIND_UNSIGNED;
  const Field type = ScalarType(argument.is_float ? Field::KIND_FLOAT : integer, argument.bytes);
  if (!argument.missing.empty()) return {Number{ops_.Missing(argument.missing), type}};

  const Sum& sum = argument.sum;
  Term term{sum.base.value_or(PMUD_REGISTER_ZERO), sum.displacement};
  if (sum.index) {
    const Term scaled = ops_.Apply(PMUD_CODE_MULTIPLY, {*sum.index}, Term::Constant(sum.scale));
    term = ops_.Add(term, scaled);
  }
  Storage storage = Storage::Holding(term).From(argument.low_bit / 8);
  if (argument.vector_register) storage = Storage::InVectorRegister(*argument.vector_register);
  if (argument.is_loaded)
    storage = sum.base == kRegisters.sp ? Storage::OnStack(term) : Storage::InMemory(term);
  return {Number{storage.Read(ops_, WidthOf(type)), type}};
}

Result<Operand> Scope::Argument(uint32_t number) {
  if (site_.marker != nullptr) return ArgumentOfMarker(number);
  const Convention::Kind kind = convention().kind;
  const bool has_other_convention = kind == Convention::Kind::kMicrosoft ||
                                    kind == Convention::Kind::kWithoutUnused ||
                                    kind == Convention::Kind::kOtherByName;
  if (site_.is_entry && !site_.is_clone && !has_other_convention) {
    Number argument = ArgumentByDefaultConvention(number);
    if (number < kVectorArgumentRegisters) argument.vector_register = number;
    return {argument};
  }
  if (unread_) return MissingNumber("its debug info was not read: " + unread_->cause, ops_);
  if (has_debug_info()) return ArgumentByDebugInfo(number);
  if (!site_.is_entry)
    return MissingNumber("past a function's entry, arguments can be found only by debug info",
                         ops_);
  return MissingNumber(
      "the compiler has changed this copy's parameters, and there is no debug info", ops_);
}

Result<Operand> Scope::ArgumentByDebugInfo(uint32_t number) {
  uint32_t passed = 0;
  for (const Variable& parameter : parameters_) {
    const std::optional<Field> type = SourceType::Of(parameter.die, site_.info).AsNumber();
    if (type && type->kind() == Field::KIND_FLOAT) continue;
    if (passed < number) {
      ++passed;
      continue;
    }
    const Object object = Read(parameter);
    if (!type) return MissingNumber("it is a struct. Capture it by its name", ops_);
    return {Number{.term = object.storage.Read(ops_, WidthOf(*type)), .is_from_abi = true}};
  }
  if (IsVariadic(Blocks().back())) return {VariadicArgument(number - passed)};
  return Fail("the function has too few parameters for this. They count from arg0.");
}

// `number` counts from the first argument that `...` stands for. Of the conventions that get here,
// only Microsoft's puts those where their position alone says.
Number Scope::VariadicArgument(uint32_t number) {
  const SourceType result = SourceType::Of(site_.scopes.front(), site_.info);
  const bool may_have_result_pointer = !result.is_void() && !result.AsNumber();
  if (convention().kind != Convention::Kind::kMicrosoft || site_.is_clone ||
      may_have_result_pointer) {
    return {ops_.Missing("it is one of the variable arguments, which debug info does not locate")};
  }
  const size_t position = parameters_.size() + number;
  if (position < convention().registers.size())
    return {.term = {convention().registers[position]}, .is_from_abi = true};
  return StackArgument(kReturnAddressBytes + sizeof(uint64_t) * position);
}

}  // namespace pmud
