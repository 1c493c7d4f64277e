#include "symbolizer/values/locations/producer.h"

#include <set>
#include <string_view>

#include "common/text.h"

namespace pmud {
namespace {

std::optional<Dwarf_Die> SourceUnitOf(Dwarf_Die function) {
  Dwarf_Die origin = OriginOf(function);
  Dwarf_Die unit;
  if (dwarf_diecu(&origin, &unit, nullptr, nullptr) == nullptr) return std::nullopt;
  // The units that dwz shares do not say who wrote them.
  if (dwarf_tag(&unit) == DW_TAG_partial_unit) dwarf_diecu(&function, &unit, nullptr, nullptr);
  return unit;
}

bool HasSubstring(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool MentionsType(Dwarf_Die die, int depth, std::set<const void*>& seen) {
  if (dwarf_hasattr_integrate(&die, DW_AT_type) != 0 || FlagOf(die, DW_AT_prototyped)) return true;
  if (dwarf_tag(&die) == DW_TAG_imported_unit) {
    die = ReferenceOf(die, DW_AT_import).value_or(die);
    if (seen.contains(die.addr)) return false;
    seen.insert(die.addr);
  }
  if (depth == kMaxNesting || dwarf_child(&die, &die) != 0) return false;
  do {
    if (MentionsType(die, depth + 1, seen)) return true;
  } while (dwarf_siblingof(&die, &die) == 0);
  return false;
}

std::string_view ProducerOf(Dwarf_Die function) {
  std::optional<Dwarf_Die> unit = SourceUnitOf(function);
  return unit ? TextOf(*unit, DW_AT_producer) : "";
}

std::optional<int> NumberAfter(std::string_view prefix, std::string_view producer) {
  const size_t at = producer.find(prefix);
  if (at == std::string_view::npos) return std::nullopt;
  producer.remove_prefix(at + prefix.size());
  return ParseNumber<int>(producer.substr(0, producer.find_first_not_of("0123456789")));
}

}  // namespace

std::optional<int> RustReleaseOf(Dwarf_Die function) {
  return NumberAfter("rustc version 1.", ProducerOf(function));
}

bool IsBuiltByGcc(Dwarf_Die function) { return ProducerOf(function).starts_with("GNU "); }

bool MayBeChangedByLlvm(Dwarf_Die function) {
  if (RustReleaseOf(function)) return true;
  const bool is_optimised =
      FlagOf(function, DW_AT_call_all_calls) || FlagOf(function, DW_AT_GNU_all_call_sites);
  return IsBuiltByClang(function) && is_optimised && !FlagOf(function, DW_AT_external);
}

bool MarksChangedFunctions(Dwarf_Die function) {
  // Distributions may build a release of Rust with an LLVM that is a year older than its own.
  constexpr int kFirstRustThatNeedsLlvm15 = 73;
  return RustReleaseOf(function) >= kFirstRustThatNeedsLlvm15 ||
         NumberAfter("clang version ", ProducerOf(function)) >= 15;
}

bool GoListsNamelessParameters(Dwarf_Die function) {
  constexpr int kFirstTestedRelease = 26;
  return NumberAfter(" go1.", ProducerOf(function)) >= kFirstTestedRelease;
}

bool GoPassesInRegisters(Dwarf_Die function) {
  return HasSubstring(ProducerOf(function), "regabi");
}

bool IsBuiltByClang(Dwarf_Die function) {
  return HasSubstring(ProducerOf(function), "clang version");
}

bool OmitsTypes(Dwarf_Die call, Dwarf_Die code) {
  std::optional<Dwarf_Die> unit = SourceUnitOf(call);
  // Go has all its types in one unit.
  if (!unit || dwarf_srclang(&*unit) == DW_LANG_Go) return false;
  // The assembler of newer binutils gives each function a type that says nothing.
  if (dwarf_srclang(&*unit) == DW_LANG_Mips_Assembler) return true;
  std::set<const void*> seen;
  if (MentionsType(call, 0, seen) || MentionsType(*unit, 0, seen)) return false;

  // A unit of C++ with full debug info may have nothing but `void f()`. Clang then still describes
  // the frame, and GCC's options tell the level.
  if (IsBuiltByClang(call)) return dwarf_hasattr(&code, DW_AT_frame_base) == 0;
  const std::string_view producer = TextOf(*unit, DW_AT_producer);
  return !HasSubstring(producer, " -g") || HasSubstring(producer, " -g1") ||
         HasSubstring(producer, " -ggdb1");
}

}  // namespace pmud
