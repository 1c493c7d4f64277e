#include "symbolizer/values/conventions/go_convention.h"

#include <set>
#include <utility>

#include "symbolizer/arch/processor.h"
#include "symbolizer/values/locations/convention.h"
#include "symbolizer/values/locations/producer.h"
#include "symbolizer/values/types/members.h"
#include "symbolizer/values/types/scalars.h"

namespace pmud {
namespace {

// Go keeps a word for the return address on every processor, and the arguments follow that.
constexpr int64_t kFirstGoStackOffset = 8;

uint64_t RoundedUp(uint64_t number, uint64_t step) { return (number + step - 1) / step * step; }

uint64_t GoAlignmentOf(const SourceType& type, int& types_left) {
  if (--types_left < 0) return sizeof(Address);
  if (type.is_array()) return GoAlignmentOf(type.Target(), types_left);
  if (!type.is_record())
    return std::clamp<uint64_t>(type.bytes() / (type.is_complex() ? 2 : 1), 1, sizeof(Address));
  uint64_t alignment = 1;
  for (const Member& member : MembersOf(type)) {
    if (alignment == sizeof(Address)) break;
    alignment = std::max(alignment, GoAlignmentOf(member.type, types_left));
  }
  return alignment;
}

// Lays values out one after another, as Go does on the stack.
class GoStackArea {
 public:
  uint64_t bytes() const { return RoundedUp(end_, sizeof(Address)); }
  bool has_gaps() const { return used_ != bytes(); }

  // Returns the value's offset.
  uint64_t Add(uint64_t bytes, uint64_t alignment) {
    const uint64_t offset = RoundedUp(end_, alignment);
    end_ = offset + bytes;
    used_ += bytes;
    return offset;
  }

 private:
  uint64_t end_ = 0;
  uint64_t used_ = 0;
};

// Gives out the registers and the stack to the parameters in turn, or to the results.
class GoAssigner {
 public:
  GoAssigner(const ValueSite& site, ReadTime time) : site_(site), time_(time) {
    if (GoPassesInRegisters(site.scopes.front())) integers_ = ArgumentRegisters(/*is_go=*/true);
  }

  const GoStackArea& stack() const { return stack_; }
  // The caller leaves room for the function to store the parameters that come in registers.
  const GoStackArea& spills() const { return spills_; }

  void SkipTo(uint32_t reg) {
    used_integers_ = std::ranges::find(integers_, reg) - integers_.begin();
  }

  void AssignPointer() {
    const bool has_register = used_integers_ < integers_.size();
    if (has_register) ++used_integers_;
    (has_register ? spills_ : stack_).Add(sizeof(Address), sizeof(Address));
  }

  GoConvention::Variable Assign(Dwarf_Die die) {
    const SourceType type = SourceType::Of(die, site_.info);
    int types_left = 1024;
    const uint64_t alignment = GoAlignmentOf(type, types_left);
    std::optional<Storage> registers = TakeRegisters(type);
    const uint64_t offset = (registers ? spills_ : stack_).Add(type.bytes(), alignment);
    return {die, std::move(registers), offset};
  }

 private:
  // A value goes into registers whole or not at all.
  std::optional<Storage> TakeRegisters(const SourceType& type) {
    const std::optional<std::vector<Scalar>> scalars = ScalarsOf(type);
    if (integers_.empty() || !scalars || type.bytes() == 0) return std::nullopt;
    const size_t floats = std::ranges::count(*scalars, true, &Scalar::is_float);
    const bool fits = used_integers_ + scalars->size() - floats <= integers_.size() &&
                      used_floats_ + floats <= kGoVectorArgumentRegisters;
    if (!fits || std::ranges::any_of(*scalars, &Scalar::is_in_long_array)) return std::nullopt;

    Storage storage;
    for (const Scalar& scalar : *scalars) {
      const Storage reg = scalar.is_float ? Storage::InVectorRegister(used_floats_++, time_)
                                          : Storage::InRegister(integers_[used_integers_++], time_);
      storage.Place(reg, scalar.offset, scalar.bytes);
    }
    return storage;
  }

  const ValueSite& site_;
  ReadTime time_;
  std::span<const uint32_t> integers_;
  size_t used_integers_ = 0;
  uint32_t used_floats_ = 0;
  GoStackArea stack_;
  GoStackArea spills_;
};

// The dictionary of a generic function comes first, and that of a method after the receiver.
std::optional<size_t> DictionaryIndexOf(std::string_view function) {
  if (function.find('[') == std::string_view::npos) return std::nullopt;
  return function.ends_with(']') ? 0 : 1;
}

}  // namespace

GoConvention::GoConvention(const ValueSite& site) : site_(site) {
  std::vector<Dwarf_Die> parameters;
  std::vector<Dwarf_Die> results;
  std::set<std::string_view> names;
  Dwarf_Die function = site.scopes.front();
  ForEachChild(function, [&](Dwarf_Die& die) {
    if (dwarf_tag(&die) != DW_TAG_formal_parameter) return;
    // A result may be listed twice if the function defers.
    const std::string_view name = TextOf(die, DW_AT_name);
    if (name != "_" && !names.insert(name).second) return;
    (FlagOf(die, DW_AT_variable_parameter) ? results : parameters).push_back(die);
  });
  // A closure or a wrapper may have a generic function's name, and no dictionary.
  knows_parameters_ =
      Assign(parameters, results, DictionaryIndexOf(TextOf(function, DW_AT_name))) ||
      Assign(parameters, results, std::nullopt);
}

bool GoConvention::Assign(const std::vector<Dwarf_Die>& parameters,
                          const std::vector<Dwarf_Die>& results,
                          std::optional<size_t> dictionary_index) {
  parameters_.clear();
  results_.clear();
  certain_parameters_ = 0;
  bool agrees = true;
  GoAssigner of_parameters(site_, ReadTime::kAtEntry);
  for (size_t i = 0; i <= parameters.size(); ++i) {
    if (i == dictionary_index) of_parameters.AssignPointer();
    if (i == parameters.size()) break;
    const Variable& own = parameters_.emplace_back(of_parameters.Assign(parameters[i]));
    const std::optional<uint32_t> expected =
        own.registers ? own.registers->FirstRegister() : std::nullopt;
    const std::optional<uint32_t> described = ArrivalRegisterOf(own.die, site_);
    if (expected && described && expected != described) agrees = false;
    if (expected && expected == described) certain_parameters_ = i + 1;
  }
  GoAssigner of_results(site_, ReadTime::kAtEnd);
  for (const Dwarf_Die& die : results) {
    Variable& result = results_.emplace_back(of_results.Assign(die));
    result.stack_offset += of_parameters.stack().bytes();
  }
  // A small parameter could be missing though the sizes agree, if it fits between the others.
  const bool may_hide_one = !GoListsNamelessParameters(site_.scopes.front());
  stack_may_hide_one_ = may_hide_one && of_parameters.stack().has_gaps();
  if (!may_hide_one || !of_parameters.spills().has_gaps()) certain_parameters_ = parameters.size();
  const uint64_t bytes =
      of_parameters.stack().bytes() + of_results.stack().bytes() + of_parameters.spills().bytes();
  return agrees && bytes == site_.go_argument_bytes;
}

std::optional<Storage> GoConvention::LocateParameter(Dwarf_Die parameter) const {
  const auto own = std::ranges::find(parameters_, parameter.addr,
                                     [](const Variable& one) { return one.die.addr; });
  if (own == parameters_.end()) return std::nullopt;
  const bool is_certain = std::cmp_less(own - parameters_.begin(), certain_parameters_) &&
                          (own->registers || !stack_may_hide_one_);
  if (knows_parameters_ && is_certain) {
    const Term first{kRegisters.sp, site_.stack_growth + kFirstGoStackOffset};
    return own->registers.value_or(Storage::OnStack(first.Plus(own->stack_offset)));
  }
  // The debug info may have a struct's later members at wrong offsets, but they follow the first.
  const std::optional<uint32_t> first_register = ArrivalRegisterOf(parameter, site_);
  if (!first_register) return std::nullopt;
  GoAssigner assigner(site_, ReadTime::kAtEntry);
  assigner.SkipTo(*first_register);
  return assigner.Assign(parameter).registers;
}

// The stack may have moved during the call, so this counts from where it is at the return.
Storage GoConvention::LocateResult(const Variable& result, OpBuilder& ops) const {
  if (result.registers) return *result.registers;
  if (!knows_parameters_)
    return Storage::Nowhere("it is on the stack, after parameters that the debug info leaves out");
  return Storage::OnStack(
      ops.ExitRegister(kRegisters.sp).Plus(kFirstGoStackOffset + result.stack_offset));
}

}  // namespace pmud
