#include "symbolizer/values/locations/convention.h"

#include <algorithm>

#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/prologue.h"
#include "symbolizer/values/locations/locations.h"
#include "symbolizer/values/locations/producer.h"
#include "symbolizer/values/locations/result_register.h"
#include "symbolizer/values/types/source_type.h"

namespace pmud {
namespace {

// LLVM's values of DW_AT_calling_convention. The lower ones say nothing about 64-bit code.
enum NamedConvention : Dwarf_Word {
  kVectorcall = 0xc0,
  kWin64 = 0xc1,
  kSystemV = 0xc2,
  kSwift = 0xc8,
  kPreserveMost = 0xc9,
  kPreserveAll = 0xca,
  kRegcall = 0xcb,
};

constexpr int64_t kWordBytes = 8;

Dwarf_Word NamedConventionOf(Dwarf_Die function) {
  const Dwarf_Word named = NumberOf(function, DW_AT_calling_convention).value_or(0);
  const bool has_default_arguments =
      named < kVectorcall || named == kSystemV || named == kPreserveMost || named == kPreserveAll;
  return has_default_arguments ? kSystemV : named;
}

// Where the caller put a parameter's first bytes, or its address. Both are unset if that is
// unknown.
struct Arrival {
  std::optional<uint32_t> reg;
  std::optional<int64_t> cfa_offset;
};

// Returns the first operation of the variable's location at the entry, or null if it has none or is
// a computed value. An empty range at the entry counts too, since compilers use one for where a
// parameter was before the function's first assignment.
const Dwarf_Op* FirstOperationAt(Dwarf_Die variable, Address entry) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&variable, DW_AT_location, &attribute) == nullptr) return nullptr;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  for (ptrdiff_t next = 0;;) {
    next = dwarf_getlocations(&attribute, next, &base, &start, &end, &ops, &count);
    if (next <= 0) return nullptr;
    const bool holds_at_entry = start == entry || (start < entry && entry < end);
    if (!holds_at_entry) continue;
    if (count == 0 || ops[count - 1].atom == DW_OP_stack_value) return nullptr;
    return ops;
  }
}

// GCC gives offsets in a frame from the CFA. Other compilers give them from a register.
bool FrameCountsFromCfa(Dwarf_Die function) {
  Dwarf_Attribute attribute;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_attr(&function, DW_AT_frame_base, &attribute) == nullptr) return false;
  if (dwarf_getlocation(&attribute, &ops, &count) != 0) return false;
  return count == 1 && ops->atom == DW_OP_call_frame_cfa;
}

Arrival ArrivalOf(Dwarf_Die parameter, const ValueSite& site) {
  const Dwarf_Op* op = FirstOperationAt(parameter, site.function.start);
  if (op == nullptr) return {};
  const std::span<const uint32_t> registers = ArgumentRegisters(site.is_go);
  for (const uint32_t reg : registers) {
    if (op->atom == DW_OP_reg0 + reg || op->atom == DW_OP_breg0 + reg) return {reg};
  }
  const auto offset = static_cast<int64_t>(op->number);
  if (op->atom == DW_OP_fbreg && offset >= 0 && FrameCountsFromCfa(site.scopes.front()))
    return {.cfa_offset = offset};

  // It may be in the frame, where the prologue stores it from a register.
  OpBuilder unused;
  const std::optional<uint32_t> reg =
      LocateVariable(site, {.registers = registers}, parameter, 1, unused).FirstRegister();
  if (!reg || std::ranges::count(registers, *reg) == 0) return {};
  return {reg};
}

// Follows the default convention along the parameters. A struct may take up to two integer or
// vector registers, so this knows only the least and the most that have been taken so far.
class DefaultConvention {
 public:
  explicit DefaultConvention(bool may_have_result_pointer)
      : most_integers_(may_have_result_pointer ? 1 : 0) {}

  // Returns whether the next parameter can arrive in this way. `number` is its type, if it is known
  // to be passed as a number.
  bool Allows(const std::optional<pb::Field>& number, const Arrival& arrival) const {
    const std::span<const uint32_t> registers = ArgumentRegisters(false);
    if (arrival.reg) {
      const size_t index = std::ranges::find(registers, *arrival.reg) - registers.begin();
      const size_t last_index = number ? most_integers_ : most_integers_ + 1;
      return index >= least_integers_ && index <= last_index;
    }
    if (!arrival.cfa_offset || !number) return true;
    // A number goes on the stack only once the registers of its kind have run out.
    if (number->kind() == pb::Field::KIND_FLOAT) return most_vectors_ >= kVectorArgumentRegisters;
    return most_integers_ >= registers.size();
  }

  // Moves on past the next parameter.
  void Take(const std::optional<pb::Field>& number) {
    if (!number) {
      most_integers_ += 2;
      most_vectors_ += 2;
    } else if (number->kind() == pb::Field::KIND_FLOAT) {
      ++most_vectors_;
    } else {
      ++least_integers_;
      ++most_integers_;
    }
  }

 private:
  size_t least_integers_ = 0;
  size_t most_integers_;
  size_t most_vectors_ = 0;
};

// In Microsoft's convention each parameter has one word on the stack, and the first few have a
// register too.
bool FitsMicrosoft(const Arrival& arrival, size_t position) {
  const std::span<const uint32_t> registers = MicrosoftArgumentRegisters();
  if (arrival.reg) return position < registers.size() && registers[position] == *arrival.reg;
  return !arrival.cfa_offset || *arrival.cfa_offset == kWordBytes * static_cast<int64_t>(position);
}

// Returns nothing if the parameters fit both conventions.
std::optional<Convention::Kind> KindByParameters(const ValueSite& site,
                                                 std::span<const Dwarf_Die> parameters) {
  const SourceType result = SourceType::Of(site.scopes.front(), site.info);
  const bool may_have_result_pointer = !result.is_void() && !result.AsNumber();
  DefaultConvention by_default(may_have_result_pointer);
  bool fits_default = true;
  bool fits_microsoft = true;
  bool fits_microsoft_after_pointer = may_have_result_pointer;
  bool is_c = true;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const SourceType type = SourceType::Of(parameters[i], site.info);
    const Arrival arrival = ArrivalOf(parameters[i], site);
    // Languages outside C's family pass numbers by reference, and add parameters of their own.
    const std::optional<pb::Field> number = type.is_of_c_family() ? type.AsNumber() : std::nullopt;
    if (!by_default.Allows(number, arrival)) fits_default = false;
    by_default.Take(number);
    if (!FitsMicrosoft(arrival, i)) fits_microsoft = false;
    if (!FitsMicrosoft(arrival, i + 1)) fits_microsoft_after_pointer = false;
    if (!type.is_of_c_family()) is_c = false;
  }
  if (fits_microsoft || fits_microsoft_after_pointer)
    return fits_default ? std::nullopt : std::optional(Convention::Kind::kMicrosoft);
  return fits_default || !is_c ? Convention::Kind::kDefault : Convention::Kind::kUnexpected;
}

// Before version 15, Clang does not mark a function from which it has dropped a parameter. But it
// can change only a function whose callers it knows, and it gives the dropped parameter no
// location.
bool MayHaveDroppedParameter(const ValueSite& site, std::span<const Dwarf_Die> parameters) {
  Dwarf_Die function = site.scopes.front();
  if (FlagOf(function, DW_AT_external) || !IsBuiltByClang(function)) return false;
  return std::ranges::any_of(parameters, [&](Dwarf_Die parameter) {
    const SourceType type = SourceType::Of(parameter, site.info);
    const bool may_be_empty = type.is_record() && type.bytes() <= 1;
    return !may_be_empty && dwarf_hasattr(&parameter, DW_AT_location) == 0;
  });
}

Convention::Kind KindAt(const ValueSite& site, std::span<const Dwarf_Die> parameters) {
  if (site.is_go) return Convention::Kind::kDefault;
  const bool has_debug_info = !site.scopes.empty();
  const bool has_two_conventions = !MicrosoftArgumentRegisters().empty();
  const Dwarf_Word named = has_debug_info ? NamedConventionOf(site.scopes.front()) : kSystemV;
  if (named == kWin64 && has_two_conventions) return Convention::Kind::kMicrosoft;
  if (named != kSystemV) return Convention::Kind::kOtherByName;
  if (has_debug_info && MayHaveDroppedParameter(site, parameters))
    return Convention::Kind::kWithoutUnused;
  if (!has_two_conventions) return Convention::Kind::kDefault;

  // A copy that the compiler has specialised need not take the source's parameters.
  if (has_debug_info && !site.is_clone) {
    if (const std::optional<Convention::Kind> kind = KindByParameters(site, parameters))
      return *kind;
  }
  return LooksLikeMicrosoftCode(FunctionCodeOf(site)) ? Convention::Kind::kPerhapsMicrosoft
                                                      : Convention::Kind::kDefault;
}

bool HasDroppedResult(const ValueSite& site, bool is_float) {
  // In Go and under regcall, an argument comes in the result's register.
  if (!site.is_entry || site.is_go || NamedConventionOf(site.scopes.front()) == kRegcall)
    return false;
  // The first float comes in the result's register too, so a function may return it untouched. A
  // compiler drops a result only if it knows all the callers.
  Dwarf_Die function = site.scopes.front();
  if (is_float && FlagOf(function, DW_AT_external)) return false;
  return NeverSetsResult(FunctionCodeOf(site), site.function.start,
                         is_float ? ResultKind::kFloat : ResultKind::kInteger);
}

// A function that nothing calls directly is called through a pointer, and so has not been changed.
bool HasNeededResult(const ValueSite& site, ResultKind kind) {
  if (SetsResult(FunctionCodeOf(site), kind)) return true;
  const std::vector<Address> calls = site.ends_of_calls_to(site.function.start);
  return calls.empty() || std::ranges::any_of(calls, [&](Address after_call) {
           return UsesResult(site.file.CodeAt(after_call), kind);
         });
}

}  // namespace

Convention ConventionAt(const ValueSite& site, std::span<const Dwarf_Die> parameters) {
  const Convention::Kind kind = KindAt(site, parameters);
  const int64_t home_bytes = kWordBytes * std::ssize(MicrosoftArgumentRegisters());
  if (kind == Convention::Kind::kMicrosoft) return {kind, home_bytes, MicrosoftArgumentRegisters()};
  if (kind == Convention::Kind::kPerhapsMicrosoft)
    return {kind, home_bytes, ArgumentRegisters(site.is_go)};
  return {kind, 0, ArgumentRegisters(site.is_go)};
}

std::optional<uint32_t> ArrivalRegisterOf(Dwarf_Die parameter, const ValueSite& site) {
  return ArrivalOf(parameter, site).reg;
}

bool ReturnsInDefaultRegister(Dwarf_Die function) {
  const Dwarf_Word named = NamedConventionOf(function);
  return named == kSystemV || named == kWin64 || named == kVectorcall || named == kSwift ||
         named == kRegcall;
}

Result<> CheckResultIsKept(const ValueSite& site, bool is_float) {
  if (HasDroppedResult(site, is_float))
    return Fail("the compiler has dropped the result, which no caller uses");
  const Dwarf_Die function = site.scopes.front();
  if (!site.is_entry || !MayBeChangedByLlvm(function) || MarksChangedFunctions(function))
    return Ok{};
  if (HasNeededResult(site, is_float ? ResultKind::kFloat : ResultKind::kInteger)) return Ok{};
  return Fail(
      "no caller is seen to use the result, so this compiler may have dropped it. To read it "
      "anyway, add -a retval=retval:int");
}

}  // namespace pmud
