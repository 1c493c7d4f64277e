// A type of the source program, from DWARF, without its typedefs and qualifiers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/symbolizer/debug_info.h"
#include "daemon/symbolizer/dies.h"
#include "proto/trace.pb.h"

namespace pmud {

pb::Field NumberType(pb::Field::Kind kind, uint32_t bytes = 8);

struct Member;

class SourceType {
 public:
  // Nothing is known of it, as of what a void* points to.
  SourceType() = default;
  // Of a variable, a member or a function's result.
  static SourceType Of(Dwarf_Die owner, DebugInfo& info);

  bool is_void() const { return !die_; }
  bool is_pointer() const { return tag() == DW_TAG_pointer_type; }
  // One of C++ or Rust, which stands for what it refers to.
  bool is_reference() const;
  bool is_array() const { return tag() == DW_TAG_array_type; }
  bool is_record() const;
  bool is_char() const;

  std::string name() const;
  uint64_t bytes() const;

  // What it points to, or is an array of.
  SourceType Target() const;
  bool has_one_dimension() const;

  // Set for integers, floats, enums and pointers of up to 64 bits.
  std::optional<pb::Field> AsNumber() const;

  // Those of its bases and its nameless members included.
  std::vector<Member> Members() const;

  // A library's type that is a pointer and a length: a string, or a slice of Go or Rust.
  struct Sequence {
    uint64_t pointer_offset;
    uint64_t length_offset;
    pb::Field type;
  };
  std::optional<Sequence> AsSequence() const;

 private:
  int tag() const;
  void AddMembers(uint64_t offset, int depth, std::vector<Member>& members) const;
  std::optional<Member> FirstPointer(int depth) const;
  bool IsInNamespace(std::string_view name) const;

  mutable std::optional<Dwarf_Die> die_;  // libdw caches in it
  DebugInfo* info_ = nullptr;
};

struct Member {
  std::string name;
  SourceType type;
  uint64_t offset = 0;
  // Of a bit field. 0 bits for any other.
  uint32_t low_bit = 0;
  uint32_t bits = 0;
};

}  // namespace pmud
