// Recognises the strings, containers and smart pointers of the standard libraries of C++, Go and
// Rust, so that they are shown as what they hold, and not as structs.
//
// A type is recognised by its name and by those of its members, which also give the offsets. One
// whose members are not as expected stays a plain struct.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "symbolizer/values/types/members.h"
#include "symbolizer/values/types/source_type.h"

namespace pmud {

// Elements that lie next to each other in memory.
struct SequenceLayout {
  enum class Length {
    kStored,        // The count of elements is at `length_offset`.
    kUpToPointer,   // The address past the last element is there.
    kFixed,         // It is `fixed_count`.
    kLibcxxString,  // A short string is in the object itself. The offsets are those of a long one.
  };

  uint64_t pointer_offset = 0;
  uint64_t length_offset = 0;
  Length length = Length::kStored;
  uint64_t fixed_count = 0;
  // Text has the size of its characters, and anything else has the type of its elements.
  uint32_t character_bytes = 0;
  SourceType element;
  // It is a slice of Go or Rust, whose numbers JSON has in args too.
  bool is_slice = false;
};

// A smart pointer or an optional, which holds one value or none.
struct HolderLayout {
  // Of the pointer, or of the optional's flag.
  uint64_t presence_offset = 0;
  bool is_pointer = false;
  // From the address in the pointer, or from the start of the optional.
  uint64_t value_offset = 0;
  SourceType value;
  std::string_view nil;  // What the language calls an empty one.
};

// Each returns nothing if the type is not one that pmud knows.
std::optional<SequenceLayout> SequenceLayoutOf(const SourceType& type);
std::optional<HolderLayout> HolderLayoutOf(const SourceType& type);
// Returns the member that is all there is to the type, such as the plain array in a std::array.
std::optional<Member> WrappedMemberOf(const SourceType& type);

// Whether it is a std::string of any width, which debug info often only declares.
bool IsCxxString(const SourceType& type);
// The size of a value, which is known for such a string too. It is 0 if it is unknown.
uint64_t StoredBytesOf(const SourceType& type);

inline bool IsPointerToText(const SourceType& type) {
  return type.is_pointer() && (type.Target().is_char() || type.Target().wide_character_bytes() > 0);
}

inline bool IsRustBox(const SourceType& type) {
  return type.is_pointer() && type.name().starts_with("alloc::boxed::Box<");
}

inline bool IsGoInterface(const SourceType& type) {
  return type.is_of_go() && (type.name() == "runtime.iface" || type.name() == "runtime.eface");
}

}  // namespace pmud
