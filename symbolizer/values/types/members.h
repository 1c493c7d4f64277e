// The members of a struct, a union or a class, found by name as C++ finds them: a class's member
// hides those of its bases, and one that two bases have is ambiguous.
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
  // The distance is stored so many bytes before where that points.
  uint64_t bytes_before = 0;
};

struct Member {
  std::string name;
  SourceType type;
  // The way to it leads through each of these, and `offset` counts from the last.
  std::vector<VirtualBase> virtual_bases;
  uint64_t offset = 0;
  // False if the program computes its place in some other way.
  bool has_known_place = true;
  // No other member lies after it.
  bool is_last = true;
  // Of a bit field. 0 bits for any other.
  uint32_t low_bit = 0;
  uint32_t bits = 0;
};

// Those of its bases and its nameless members included. One that its plain name does not find is
// named with its base, as "Base::id".
std::vector<Member> MembersOf(const SourceType& record);

// `name` may begin with bases. The error is whole sentences.
Result<std::optional<Member>> FindMember(const SourceType& record, std::string_view name);

// The static member, enumerator or function that the name means, if it means just one.
std::optional<Dwarf_Die> FindMemberOutsideObject(const SourceType& record, std::string_view name);

}  // namespace pmud
