// Finds the members of a struct, a union or a class by name, as C++ does: a class's member hides
// those of its bases, and a name that two bases have is ambiguous.
//
//   PMUD_ASSIGN(const std::optional<Member> id, FindMember(request_type, "Base::id"));
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "symbolizer/values/types/source_type.h"

namespace pmud {

// A virtual base lies at a distance that the object's vtable gives.
struct VirtualBase {
  uint64_t vtable_pointer_offset = 0;
  // The distance is stored this many bytes before the address in the vtable pointer.
  uint64_t bytes_before = 0;
};

struct Member {
  std::string name;
  SourceType type;
  // The member is reached through each of these in turn, and `offset` counts from the last.
  std::vector<VirtualBase> virtual_bases;
  uint64_t offset = 0;
  // This is false if the program computes the member's address in some other way.
  bool has_known_offset = true;
  // No other member lies after it.
  bool is_last = true;
  // Where a bit field begins in its first byte, and its width. Any other member has 0 bits.
  uint32_t low_bit = 0;
  uint32_t bits = 0;
};

// Includes the members of the record's bases and of its nameless members. A member that is hidden
// or ambiguous is named with its base, as in "Base::id".
std::vector<Member> MembersOf(const SourceType& record);

// `name` may be qualified by bases. The errors are whole sentences without a position.
Result<std::optional<Member>> FindMember(const SourceType& record, std::string_view name);

// Returns the static member, enumerator or function that the name means, if it means just one.
std::optional<Dwarf_Die> FindMemberOutsideObject(const SourceType& record, std::string_view name);

}  // namespace pmud
