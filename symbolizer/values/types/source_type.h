// A type of the source program, from DWARF, without its typedefs and qualifiers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/trace.pb.h"
#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/dies.h"

namespace pmud {

pb::Field NumberType(pb::Field::Kind kind, uint32_t bytes = 8);

class SourceType {
 public:
  // Nothing is known of it, as of what a void* points to.
  SourceType() = default;
  // Of a variable or a function's result.
  static SourceType Of(Dwarf_Die owner, DebugInfo& info);
  // The struct that the entry describes.
  static SourceType Itself(Dwarf_Die record, DebugInfo& info);
  // Of one of this type's members or bases.
  SourceType TypeOf(Dwarf_Die owner) const;

  bool is_void() const { return !die_; }
  bool is_pointer() const { return tag() == DW_TAG_pointer_type; }
  // One of C++ or Rust, which stands for what it refers to.
  bool is_reference() const;
  bool is_array() const { return tag() == DW_TAG_array_type; }
  bool is_record() const;
  bool is_char() const;

  // Of the language that declares it.
  bool is_of_c_family() const;
  bool is_of_fortran() const;
  bool counts_from_one() const;

  std::string name() const;
  uint64_t bytes() const;

  // What it points to, or is an array of.
  SourceType Target() const;
  bool has_one_dimension() const;

  // Set for integers, floats, enums and pointers of up to 64 bits.
  std::optional<pb::Field> AsNumber() const;

  // Its entry. For a struct that its unit only declares, that of another unit, if one has it.
  std::optional<Dwarf_Die> Definition() const;

  // A library's type that is a pointer and a length: a string, or a slice of Go or Rust.
  struct Sequence {
    uint64_t pointer_offset;
    uint64_t length_offset;
    pb::Field type;
  };
  std::optional<Sequence> AsSequence() const;

 private:
  int tag() const;
  int language() const;
  bool IsInNamespace(std::string_view name) const;

  mutable std::optional<Dwarf_Die> die_;  // libdw caches in it
  DebugInfo* info_ = nullptr;
  // That of the variable by which it was reached. The units that dwz shares have none.
  int users_language_ = -1;
};

}  // namespace pmud
