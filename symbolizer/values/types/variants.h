// Describes an enum of Rust that has data. A tag in the value says which variant it holds. The tag
// may be a niche: a member of one variant, which stands for the others by values that it never has.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbolizer/values/types/source_type.h"

namespace pmud {

struct Variant {
  std::string name;
  // It is unset for the variant that is meant by any tag that the others lack.
  std::optional<uint64_t> tag;
  // A struct that covers the whole enum, and whose members are the variant's.
  SourceType data;
};

struct VariantLayout {
  uint64_t tag_offset = 0;
  uint64_t tag_bytes = 0;  // It is 0 if only one variant can exist.
  std::vector<Variant> variants;
};

// Returns nothing for any other type.
std::optional<VariantLayout> VariantLayoutOf(const SourceType& type);

// Whether it is like Some(T).
bool HasOneUnnamedMember(const Variant& variant);

// Rust's debug info calls the members of a tuple __0, __1 and so on. This returns "0" for "__0",
// and any other name as it is.
std::string_view WithoutTuplePrefix(std::string_view member_name);

}  // namespace pmud
