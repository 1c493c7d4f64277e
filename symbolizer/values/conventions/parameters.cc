#include "symbolizer/values/conventions/parameters.h"

#include <algorithm>

#include "symbolizer/values/conventions/result_place.h"
#include "symbolizer/values/locations/locations.h"
#include "symbolizer/values/locations/producer.h"
#include "symbolizer/values/locations/result_register.h"

namespace pmud {
namespace {

// Follows the default convention of C along the parameters, for those that go in registers.
class RegisterAssigner {
 public:
  struct Assigned {
    // It is unset for a parameter on the stack.
    std::optional<Storage> storage;
    std::vector<uint32_t> integers;
  };

  // Returns false if it cannot tell whether a hidden argument comes first.
  bool TakeResult(const SourceType& result) {
    if (result.is_void() || result.AsNumber() || kResultAddressRegister != integers_[0])
      return true;
    const std::optional<ResultPlace> place = PlaceByC(result);
    if (place && place->is_in_memory) ++used_integers_;
    return place.has_value();
  }

  // Returns nothing if it cannot tell, and then it cannot for any later parameter either.
  std::optional<Assigned> Take(const SourceType& type) {
    std::optional<ResultPlace> place = PlaceByC(type);
    const std::optional<bool> is_trivial = IsTrivialForCalls(type);
    if (!place || !is_trivial) return std::nullopt;
    if (place->is_in_memory && *is_trivial && !kPassesLargeValuesByAddress) return Assigned();
    if (place->is_in_memory) return TakeAddress();
    // Compilers differ on an empty class, and arm64 has more rules for what is aligned to two
    // words.
    const std::vector<Scalar> scalars = ScalarsOf(type).value_or(std::vector<Scalar>());
    const auto is_wide = [](const Scalar& scalar) { return scalar.bytes > sizeof(Address); };
    const bool is_aligned =
        type.alignment() > sizeof(Address) || std::ranges::any_of(scalars, is_wide);
    if (scalars.empty() || (is_aligned && kPassesLargeValuesByAddress)) return std::nullopt;
    return TakeRegisters(place->registers);
  }

 private:
  std::optional<Assigned> TakeAddress() {
    std::optional<Assigned> assigned = TakeRegisters({{.bytes = sizeof(Address)}});
    if (assigned && assigned->storage)
      assigned->storage = Storage::InMemory({assigned->integers[0]});
    return assigned;
  }

  // Once one value does not fit, the processors differ on where the next goes.
  std::optional<Assigned> TakeRegisters(const std::vector<Scalar>& scalars) {
    Assigned assigned{Storage()};
    for (const Scalar& scalar : scalars) {
      if (scalar.is_float ? used_floats_ == kVectorArgumentRegisters
                          : used_integers_ == integers_.size())
        return std::nullopt;
      if (!scalar.is_float) assigned.integers.push_back(integers_[used_integers_++]);
      const Storage reg = scalar.is_float ? Storage::InVectorRegister(used_floats_++)
                                          : Storage::Holding({assigned.integers.back()});
      assigned.storage->Place(reg, scalar.offset, scalar.bytes);
    }
    return assigned;
  }

  std::span<const uint32_t> integers_ = ArgumentRegisters(/*is_go=*/false);
  size_t used_integers_ = 0;
  uint32_t used_floats_ = 0;
};

// GCC's debug info often has a struct only from the point at which the function has moved it. GCC
// renames a function whose parameters it changes, while LLVM may pass nothing for one that is
// unused.
std::optional<Storage> ByConvention(const ValueSite& site, const Convention& convention,
                                    std::span<const Dwarf_Die> parameters, size_t index) {
  const Dwarf_Die function = site.scopes.front();
  if (site.is_clone || convention.kind != Convention::Kind::kDefault || !IsBuiltByGcc(function))
    return std::nullopt;
  RegisterAssigner assigner;
  if (!assigner.TakeResult(SourceType::Of(function, site.info))) return std::nullopt;
  std::optional<Storage> wanted;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto assigned = assigner.Take(SourceType::Of(parameters[i], site.info));
    if (!assigned) break;
    const std::optional<uint32_t> described = ArrivalRegisterOf(parameters[i], site);
    if (described && std::ranges::count(assigned->integers, *described) == 0) return std::nullopt;
    if (i == index) wanted = assigned->storage;
  }
  return wanted;
}

// The low half of a number of 128 bits comes in the earlier register. The debug info of GCC 12 may
// have the two the wrong way round.
Storage WithHalvesInOrder(const Storage& storage) {
  const std::span<const uint32_t> registers = ArgumentRegisters(/*is_go=*/false);
  const std::optional<uint32_t> low = storage.FirstRegister();
  const std::optional<uint32_t> high = storage.From(sizeof(uint64_t)).FirstRegister();
  for (size_t i = 0; i + 1 < registers.size(); ++i) {
    if (high != registers[i] || low != registers[i + 1]) continue;
    Storage swapped = Storage::Holding({registers[i]});
    swapped.Append(Storage::Holding({registers[i + 1]}), sizeof(uint64_t));
    return swapped;
  }
  return storage;
}

// Under extern "C" a large struct is on the stack itself, so only a function with Rust's own
// convention has the address of one in a register.
bool HasLargeValueByAddress(const ValueSite& site, std::span<const Dwarf_Die> parameters) {
  return std::ranges::any_of(parameters, [&](Dwarf_Die parameter) {
    return SourceType::Of(parameter, site.info).bytes() > 2 * sizeof(Address) &&
           ArrivalRegisterOf(parameter, site);
  });
}

// When a value is passed by an address that is on the stack, LLVM may describe that word as the
// value.
Storage CorrectedOnStack(const Storage& storage, const SourceType& type, const ValueSite& site,
                         std::span<const Dwarf_Die> parameters, OpBuilder& ops) {
  const auto through_address = [&] { return Storage::InMemory(storage.Read(ops, {})); };
  if (!type.is_of_rust()) {
    const bool is_large =
        kPassesLargeValuesByAddress && PlaceByC(type).value_or(ResultPlace()).is_in_memory;
    return is_large || IsTrivialForCalls(type) == false ? through_address() : storage;
  }
  if (type.bytes() <= sizeof(Address)) return storage;
  const std::optional<ResultPlace> place = PlaceOfRustResult(type);
  if (place && !place->is_in_memory) return storage;
  if (place && type.bytes() > 2 * sizeof(Address) && !kPassesLargeValuesByAddress &&
      HasLargeValueByAddress(site, parameters)) {
    return through_address();
  }
  return Storage::Nowhere("the debug info does not tell whether the stack has it or its address");
}

}  // namespace

Storage LocateParameter(const ValueSite& site, const Convention& convention,
                        std::span<const Dwarf_Die> parameters, size_t index, OpBuilder& ops) {
  const SourceType type = SourceType::Of(parameters[index], site.info);
  const bool is_wide =
      type.is_record() || type.AsWideNumber() || (type.is_array() && type.is_of_rust());
  if (is_wide && type.is_of_c_or_cxx()) {
    if (std::optional<Storage> storage = ByConvention(site, convention, parameters, index))
      return *std::move(storage);
  }
  Storage storage = LocateVariable(site, convention, parameters[index], type.bytes(), ops);
  if (!is_wide || !(type.is_of_c_or_cxx() || type.is_of_rust())) return storage;
  if (type.AsWideNumber()) return WithHalvesInOrder(storage);
  if (!storage.is_on_stack() || IsBuiltByGcc(site.scopes.front())) return storage;
  return CorrectedOnStack(storage, type, site, parameters, ops);
}

}  // namespace pmud
