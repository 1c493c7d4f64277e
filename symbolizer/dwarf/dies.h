// Small helpers for reading DWARF's debugging information entries (DIEs), their attributes and the
// rows of line tables, in place of libdw's out-parameters and status codes.
//
//   ForEachChild(function, [](Dwarf_Die& child) { Print(TextOf(child, DW_AT_name)); });
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <boost/iterator/counting_iterator.hpp>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <vector>

namespace pmud {

// Entries that lie deeper are ignored, so that a hostile file cannot overflow the stack.
inline constexpr int kMaxNesting = 256;

// When a linker discards a function, it leaves the debug info, with 0 or 1 as the address.
inline bool IsDiscarded(Dwarf_Addr start) { return start <= 1; }

// TextOf, NumberOf, FlagOf and TypeEntryOf also look in the declaration or the abstract function
// that the entry refers to. ReferenceOf does not.
inline std::string_view TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text == nullptr ? "" : text;
}

inline std::optional<Dwarf_Word> NumberOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &number) != 0)
    return std::nullopt;
  return number;
}

inline bool FlagOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  bool flag = false;
  return dwarf_formflag(dwarf_attr_integrate(&die, name, &attribute), &flag) == 0 && flag;
}

inline std::optional<Dwarf_Die> TypeEntryOf(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) == nullptr)
    return std::nullopt;
  return type;
}

inline std::optional<Dwarf_Die> ReferenceOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die other;
  if (dwarf_formref_die(dwarf_attr(&die, name, &attribute), &other) == nullptr) return std::nullopt;
  return other;
}

// The entry for what the source wrote. `die` may be an inlined or specialised copy of that.
inline Dwarf_Die OriginOf(Dwarf_Die die) {
  constexpr int kMaxLinks = 8;
  for (int i = 0; i < kMaxLinks; ++i) {
    const std::optional<Dwarf_Die> origin = ReferenceOf(die, DW_AT_abstract_origin);
    if (!origin) break;
    die = *origin;
  }
  return die;
}

// With -fdebug-types-section, a type's entry only refers to its description. This returns that.
inline Dwarf_Die FullDescriptionOf(Dwarf_Die die) {
  return ReferenceOf(die, DW_AT_signature).value_or(die);
}

// The entries that this one lies inside, from its parent out to its unit. Finding them is slow.
inline std::vector<Dwarf_Die> ParentsOf(Dwarf_Die die) {
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes_die(&die, &scopes);
  if (count <= 0) return {};
  std::vector<Dwarf_Die> parents(scopes + 1, scopes + count);
  std::free(scopes);
  return parents;
}

// Whether it is a struct, a class or a union.
inline bool IsRecord(Dwarf_Die& die) {
  const int tag = dwarf_tag(&die);
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

// Whether it is a function or an inlined call, as opposed to a block.
inline bool IsCall(Dwarf_Die& scope) {
  return dwarf_tag(&scope) == DW_TAG_subprogram || dwarf_tag(&scope) == DW_TAG_inlined_subroutine;
}

inline Dwarf_Addr AddressOf(Dwarf_Line* row) {
  Dwarf_Addr address = 0;
  dwarf_lineaddr(row, &address);
  return address;
}

// The index of the first row at `address` or after it.
inline size_t FirstRowFrom(Dwarf_Lines* rows, size_t count, Dwarf_Addr address) {
  const boost::counting_iterator<size_t> first(0);
  return *std::partition_point(first, first + static_cast<ptrdiff_t>(count), [&](size_t i) {
    return AddressOf(dwarf_onesrcline(rows, i)) < address;
  });
}

// Calls `visit` with the start and the end of each range of addresses that the entry covers.
template <typename Visit>
void ForEachRange(Dwarf_Die die, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  ptrdiff_t next = 0;
  while (true) {
    next = dwarf_ranges(&die, next, &base, &start, &end);
    if (next <= 0) return;
    visit(start, end);
  }
}

// Returns false if damage kept it from reaching the last child.
template <typename Visit>
bool ForEachChild(Dwarf_Die parent, Visit visit) {
  Dwarf_Die die;
  int status = dwarf_child(&parent, &die);
  for (; status == 0; status = dwarf_siblingof(&die, &die)) visit(die);
  return status > 0;
}

// `dwarf` may be null. Returns false if a unit is damaged or of an unknown version.
template <typename Visit>
bool ForEachUnit(Dwarf* dwarf, Visit visit) {
  if (dwarf == nullptr) return true;
  bool has_read_all = true;
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr;;) {
    const int status = dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr);
    if (status != 0) return has_read_all && status > 0;
    if (die.addr != nullptr && dwarf_tag(&die) != DW_TAG_invalid) {
      visit(die);
    } else {
      has_read_all = false;
    }
  }
}

}  // namespace pmud
