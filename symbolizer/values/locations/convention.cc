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
constexpr size_t kVectorArgumentRegisters = 8;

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

// A range that is empty counts too: it is from before the function's first assignment.
const Dwarf_Op* FirstOperationAt(Dwarf_Die variable, Address entry) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&variable, DW_AT_location, &attribute) == nullptr) return nullptr;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  for (ptrdiff_t at = 0;
       (at = dwarf_getlocations(&attribute, at, &base, &start, &end, &ops, &count)) > 0;) {
    if (start != entry && (entry < start || entry >= end)) continue;
    return count == 0 || ops[count - 1].atom == DW_OP_stack_value ? nullptr : ops;
  }
  return nullptr;
}

// As GCC's is. Other compilers' frames count from a register.
bool FrameCountsFromCfa(Dwarf_Die function) {
  Dwarf_Attribute attribute;
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  return dwarf_attr(&function, DW_AT_frame_base, &attribute) != nullptr &&
         dwarf_getlocation(&attribute, &ops, &count) == 0 && count == 1 &&
         ops->atom == DW_OP_call_frame_cfa;
}

Arrival ArrivalOf(Dwarf_Die parameter, const ValueSite& site) {
  const Dwarf_Op* op = FirstOperationAt(parameter, site.function.start);
  if (op == nullptr) return {};
  const std::span<const uint32_t> registers = ArgumentRegisters(false);
  for (const uint32_t reg : registers) {
    if (op->atom == DW_OP_reg0 + reg || op->atom == DW_OP_breg0 + reg) return {reg};
  }
  const auto offset = static_cast<int64_t>(op->number);
  if (op->atom == DW_OP_fbreg && offset >= 0 && FrameCountsFromCfa(site.scopes.front()))
    return {.cfa_offset = offset};

  // It may be in the frame, where the prologue stores it from a register.
  OpBuilder unused;
  const std::optional<uint32_t> slot =
      LocateVariable(site, {.registers = registers}, parameter, 1, unused).FirstSlot();
  if (!slot || std::ranges::count(registers, *slot) == 0) return {};
  return {slot};
}

// Follows the default convention along the parameters. A struct may take up to two registers of
// either sort, so it knows only the least and the most that have been taken.
class DefaultConvention {
 public:
  explicit DefaultConvention(bool may_have_result_pointer)
      : most_integers_(may_have_result_pointer ? 1 : 0) {}

  // Returns whether the next parameter can arrive so.
  bool Take(const SourceType& type, const Arrival& arrival) {
    // Other languages than C's pass numbers by reference, and add parameters of their own.
    const std::optional<pb::Field> number = type.is_of_c_family() ? type.AsNumber() : std::nullopt;
    const bool is_float = number && number->kind() == pb::Field::KIND_FLOAT;
    const std::span<const uint32_t> registers = ArgumentRegisters(false);
    bool fits = true;
    if (arrival.reg) {
      const size_t index = std::ranges::find(registers, *arrival.reg) - registers.begin();
      fits = index >= least_integers_ && index <= most_integers_ + (number ? 0 : 1);
    } else if (arrival.cfa_offset && number) {
      fits =
          is_float ? most_vectors_ >= kVectorArgumentRegisters : most_integers_ >= registers.size();
    }
    if (!number) {
      most_integers_ += 2;
      most_vectors_ += 2;
    } else if (is_float) {
      ++most_vectors_;
    } else {
      ++least_integers_;
      ++most_integers_;
    }
    return fits;
  }

 private:
  size_t least_integers_ = 0;
  size_t most_integers_;
  size_t most_vectors_ = 0;
};

// There, each parameter has one word on the stack, and each of the first has a register too.
bool FitsMicrosoft(const Arrival& arrival, size_t position) {
  const std::span<const uint32_t> registers = MicrosoftArgumentRegisters();
  if (arrival.reg) return position < registers.size() && registers[position] == *arrival.reg;
  return !arrival.cfa_offset || *arrival.cfa_offset == kWordBytes * static_cast<int64_t>(position);
}

// Nothing if the parameters fit both conventions.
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
    if (!by_default.Take(type, arrival)) fits_default = false;
    if (!FitsMicrosoft(arrival, i)) fits_microsoft = false;
    if (!FitsMicrosoft(arrival, i + 1)) fits_microsoft_after_pointer = false;
    if (!type.is_of_c_family()) is_c = false;
  }
  if (fits_microsoft || fits_microsoft_after_pointer)
    return fits_default ? std::nullopt : std::optional(Convention::Kind::kMicrosoft);
  return fits_default || !is_c ? Convention::Kind::kDefault : Convention::Kind::kUnexpected;
}

std::string_view CodeOf(const ValueSite& site) {
  return site.file.CodeAt(site.function.start).substr(0, site.function.end - site.function.start);
}

// Clang before version 15 does not mark such a function. It can change only one whose callers it
// knows, and it gives a parameter that it has dropped no place.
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
  return LooksLikeMicrosoftCode(CodeOf(site)) ? Convention::Kind::kPerhapsMicrosoft
                                              : Convention::Kind::kDefault;
}

}  // namespace

Convention ConventionAt(const ValueSite& site, std::span<const Dwarf_Die> parameters) {
  const Convention::Kind kind = KindAt(site, parameters);
  const int64_t home_bytes = kWordBytes * std::ssize(MicrosoftArgumentRegisters());
  if (kind == Convention::Kind::kMicrosoft) return {kind, home_bytes, MicrosoftArgumentRegisters()};
  return {kind, kind == Convention::Kind::kPerhapsMicrosoft ? home_bytes : 0,
          ArgumentRegisters(site.is_go)};
}

bool ReturnsInDefaultRegister(Dwarf_Die function) {
  const Dwarf_Word named = NamedConventionOf(function);
  return named == kSystemV || named == kWin64 || named == kVectorcall || named == kSwift ||
         named == kRegcall;
}

bool HasDroppedResult(const ValueSite& site) {
  // In Go and under regcall, an argument comes in the result's register.
  if (!site.is_entry || site.is_go || NamedConventionOf(site.scopes.front()) == kRegcall)
    return false;
  return NeverSetsResult(CodeOf(site), site.function.start);
}

}  // namespace pmud
