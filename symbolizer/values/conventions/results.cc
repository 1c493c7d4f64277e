#include "symbolizer/values/conventions/results.h"

#include <algorithm>

#include "symbolizer/arch/processor.h"
#include "symbolizer/values/conventions/result_place.h"
#include "symbolizer/values/locations/producer.h"
#include "symbolizer/values/locations/result_register.h"
#include "symbolizer/values/types/library_types.h"
#include "symbolizer/values/types/variants.h"

namespace pmud {
namespace {

// Rust promises no convention. pmud's rules have been tested on the releases 1.N between these.
constexpr int kOldestKnownRust = 63;
constexpr int kNewestKnownRust = 97;

// No convention returns more than this in registers.
constexpr uint64_t kMostBytesInRegisters = 64;

bool AreAlike(const ResultPlace& one, const ResultPlace& other) {
  const auto is_same = [](const Scalar& a, const Scalar& b) {
    return a.offset == b.offset && a.is_float == b.is_float;
  };
  return one.is_in_memory == other.is_in_memory &&
         std::ranges::equal(one.registers, other.registers, is_same);
}

class ResultLocator {
 public:
  ResultLocator(const ValueSite& site, std::span<const Dwarf_Die> parameters)
      : site_(site), function_(site.scopes.front()) {
    const std::span<const uint32_t> registers = ArgumentRegisters(/*is_go=*/false);
    for (const Dwarf_Die& parameter : parameters) {
      const std::optional<uint32_t> reg = ArrivalRegisterOf(parameter, site);
      if (reg == registers[0]) has_parameter_first_ = true;
      if (reg == registers[1] && parameter.addr == parameters[0].addr &&
          !SourceType::Of(parameter, site.info).AsWideNumber()) {
        has_hidden_first_ = true;
      }
    }
  }

  Result<Storage> Locate(const SourceType& type, OpBuilder& ops) {
    PMUD_ASSIGN(const ResultPlace place, type.is_of_rust() ? PlaceInRust(type) : PlaceInC(type));
    if (!place.is_in_memory) return InRegisters(place);
    PMUD_ASSIGN(const uint32_t reg, AddressRegister());
    return Storage::InMemory(ops.CarriedToEnd({reg}));
  }

 private:
  static Result<ResultPlace> PlaceInC(const SourceType& type) {
    std::optional<ResultPlace> place = type.is_of_c_or_cxx() ? PlaceByC(type) : std::nullopt;
    if (!place) return Fail("pmud does not know where a result of this type is returned");
    return *std::move(place);
  }

  Result<ResultPlace> PlaceInRust(const SourceType& type) {
    const int release = RustReleaseOf(function_).value_or(0);
    const bool is_known_release = release >= kOldestKnownRust && release <= kNewestKnownRust;
    std::optional<ResultPlace> place = PlaceOfRustResult(type);
    const bool is_large = place && place->is_in_memory && type.bytes() > 2 * sizeof(Address);
    if (!is_known_release && !is_large) {
      return Fail("pmud knows how Rust returns this only from release 1.{} to 1.{}",
                  kOldestKnownRust, kNewestKnownRust);
    }
    // Of the ways that are left for two words, only that through memory takes a hidden argument.
    if (!place && has_hidden_first_) return ResultPlace{.is_in_memory = true};
    if (!place) return Fail("the debug info does not tell how Rust returns this type");
    if (!type.is_record() || ShowsRustConvention(*place, type)) return *place;
    return Fail(
        "the debug info does not tell whether the function is extern \"C\", which would "
        "return this type elsewhere");
  }

  // Whether C's convention has the same place, or the function is seen to have Rust's.
  bool ShowsRustConvention(const ResultPlace& place, const SourceType& type) const {
    if (place.is_in_memory) {
      const bool is_large = type.bytes() > 2 * sizeof(Address);
      if (is_large && PlaceByC(type).value_or(place).is_in_memory) return true;
      return has_hidden_first_ || ReadsResultAddress(FunctionCodeOf(site_));
    }
    // Rust returns a few small floats as one integer, where C has them in vector registers.
    std::optional<ResultPlace> by_c = PlaceOfCResult(place.registers, type.bytes());
    if (place.registers.size() == 1 && !VariantLayoutOf(type)) by_c = PlaceByC(type);
    if (!by_c) return false;
    if (AreAlike(place, *by_c) || by_c->registers.empty()) return true;
    const auto integers = [](const ResultPlace& own) {
      return std::ranges::count(own.registers, false, &Scalar::is_float);
    };
    return integers(place) == 2 && integers(*by_c) < 2 && HasSecondResult();
  }

  bool HasSecondResult() const {
    if (SetsResult(FunctionCodeOf(site_), ResultKind::kSecondInteger)) return true;
    return std::ranges::any_of(site_.ends_of_calls_to(site_.function.start), [&](Address end) {
      return UsesResult(site_.file.CodeAt(end), ResultKind::kSecondInteger);
    });
  }

  Result<uint32_t> AddressRegister() const {
    const uint32_t first = ArgumentRegisters(/*is_go=*/false)[0];
    // Unlike GCC, LLVM keeps the stores to such a result even if no caller reads it.
    if (site_.is_clone && !MayBeChangedByLlvm(function_)) return Error{std::string(kMayBeDropped)};
    if (kResultAddressRegister == first) {
      if (has_parameter_first_) return Contradiction();
      return first;
    }
    if (!MayBeChangedByLlvm(function_) || has_parameter_first_ ||
        ReadsResultAddress(FunctionCodeOf(site_)))
      return kResultAddressRegister;
    // LLVM may turn the address into an ordinary first argument.
    if (has_hidden_first_) return first;
    return Fail("the compiler may have changed which register has the result's address");
  }

  Result<Storage> InRegisters(const ResultPlace& place) const {
    if (site_.is_clone) return Error{std::string(kMayBeDropped)};
    if (has_hidden_first_) return Contradiction();
    const size_t floats = std::ranges::count(place.registers, true, &Scalar::is_float);
    if (place.registers.size() > 1 && MayBeChangedByLlvm(function_) &&
        !MarksChangedFunctions(function_) && (floats > 0 || !HasSecondResult())) {
      return Fail("this compiler may have dropped a part of the result without saying so");
    }
    if (place.registers.size() == 1)
      PMUD_TRY(CheckResultIsKept(site_, place.registers[0].is_float));

    Storage storage;
    uint32_t vectors = 0;
    size_t integers = 0;
    for (const Scalar& scalar : place.registers) {
      Storage reg = scalar.is_float ? Storage::InVectorRegister(vectors++, ReadTime::kAtEnd)
                                    : Storage::InRegister(kIntegerResultRegisters.at(integers++),
                                                          ReadTime::kAtEnd);
      if (scalar.is_one_bit) reg.KeepOnlyLowBit();
      storage.Place(reg, scalar.offset, scalar.bytes);
    }
    return storage;
  }

  static Error Contradiction() {
    return Fail("the parameters are not where they would be if the result were where pmud expects");
  }

  static constexpr std::string_view kMayBeDropped =
      "the compiler may have dropped this copy's result";

  const ValueSite& site_;
  Dwarf_Die function_;
  // A parameter comes in the first register, or else the first one comes in the second register.
  bool has_parameter_first_ = false;
  bool has_hidden_first_ = false;
};

}  // namespace

std::optional<ResultPlace> PlaceByC(const SourceType& type) {
  const uint64_t bytes = StoredBytesOf(type);
  if (bytes > kMostBytesInRegisters) return ResultPlace{.is_in_memory = true};
  const std::optional<bool> is_trivial = IsTrivialForCalls(type);
  if (is_trivial == false) return ResultPlace{.is_in_memory = true};
  const std::optional<std::vector<Scalar>> scalars = ScalarsOf(type);
  if (!scalars || !is_trivial) return std::nullopt;
  return PlaceOfCResult(*scalars, bytes);
}

Storage LocateWideResult(const ValueSite& site, const Convention& convention,
                         std::span<const Dwarf_Die> parameters, const SourceType& type,
                         OpBuilder& ops) {
  if (convention.kind != Convention::Kind::kDefault &&
      convention.kind != Convention::Kind::kWithoutUnused) {
    return Storage::Nowhere("pmud does not know where this calling convention returns a struct");
  }
  Result<Storage> storage = ResultLocator(site, parameters).Locate(type, ops);
  return storage.ok() ? *std::move(storage) : Storage::Nowhere(storage.error().message);
}

}  // namespace pmud
