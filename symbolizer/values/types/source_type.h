// A type of the traced program, as DWARF describes it, but without its typedefs and qualifiers.
//
//   const SourceType type = SourceType::Of(parameter, debug_info);
//   if (type.is_pointer() && type.Target().is_char()) ...
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/trace.pb.h"
#include "symbolizer/dwarf/debug_info.h"
#include "symbolizer/dwarf/dies.h"

namespace pmud {

class SourceType {
 public:
  // Makes a type of which nothing is known, such as that of what a void* points to.
  SourceType() = default;
  // Returns the type of a variable, or of a function's result.
  static SourceType Of(Dwarf_Die owner, DebugInfo& info);
  // Returns the struct that the entry itself describes.
  static SourceType Itself(Dwarf_Die record, DebugInfo& info);
  // Returns the type of one of this type's members or bases.
  SourceType TypeOf(Dwarf_Die owner) const;

  bool is_void() const { return !die_; }
  bool is_pointer() const { return tag() == DW_TAG_pointer_type; }
  // A reference of C++ or Rust stands for what it refers to.
  bool is_reference() const;
  bool is_array() const { return tag() == DW_TAG_array_type; }
  // A record is a struct, a class or a union.
  bool is_record() const;
  bool is_union() const { return tag() == DW_TAG_union_type; }
  bool is_function() const { return tag() == DW_TAG_subroutine_type; }
  bool is_complex() const { return encoding() == DW_ATE_complex_float; }
  // It is an array that belongs in a vector register, such as __m128.
  bool is_vector() const { return die_ && FlagOf(*die_, DW_AT_GNU_vector); }
  bool is_char() const;
  // This is 2 for char16_t, 4 for wchar_t and char32_t, and otherwise 0.
  uint32_t wide_character_bytes() const { return wide_character_bytes_; }
  bool is_go_error() const { return is_go_error_; }

  // These are about the language that declares the type.
  bool is_of_c_family() const;
  bool is_of_fortran() const;
  bool counts_from_one() const;
  bool is_of_c_or_cxx() const;
  bool is_of_go() const { return language() == DW_LANG_Go; }
  bool is_of_rust() const { return language() == DW_LANG_Rust; }
  // This is the type's reflect.Kind, with which Go's compiler marks each of its types.
  std::optional<uint64_t> go_kind() const;

  std::string name() const;
  uint64_t bytes() const;
  // For a struct this is 0 unless the debug info states it, as Rust's does.
  uint64_t alignment() const;
  // It is one of the DW_ATE_ constants, or 0.
  uint64_t encoding() const;
  SourceType FirstTemplateArgument() const;
  bool IsInNamespace(std::string_view name) const;

  // Returns the type that it points to, or is an array of.
  SourceType Target() const;
  // Returns what a reference refers to, and any other type as it is.
  SourceType WithoutReference() const { return is_reference() ? Target() : *this; }
  bool has_one_dimension() const;

  // Returns how to record an integer, a float, an enum or a pointer of up to 64 bits. Any other
  // type gives nothing.
  std::optional<pb::Field> AsNumber() const;
  // The same, for an integer of 128 bits.
  std::optional<pb::Field> AsWideNumber() const;

  // Returns the type's entry. If its unit only declares the struct, that is the entry of another
  // unit that defines it, if there is one.
  std::optional<Dwarf_Die> Definition() const;

 private:
  int tag() const;
  int language() const;
  // A func of Go is a pointer, though it is not described as one.
  bool is_address() const {
    return is_pointer() || is_reference() || (is_function() && is_of_go());
  }
  void NoteNames(Dwarf_Die declared);

  mutable std::optional<Dwarf_Die> die_;  // libdw caches in it
  DebugInfo* info_ = nullptr;
  // The language of the variable by which the type was reached. It is needed because the units that
  // dwz shares name no language.
  int users_language_ = -1;
  // These two may be told only by a typedef's name.
  uint32_t wide_character_bytes_ = 0;
  bool is_go_error_ = false;
};

// Returns the size of char, wchar_t and the like, and 0 for any other name.
uint32_t CharacterBytesOf(std::string_view type_name);

}  // namespace pmud
