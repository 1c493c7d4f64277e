// Recognises the strings and slices of the standard libraries of C++, Go and Rust, so that they are
// shown as their content, not as structs. Each is a pointer and a length at some offsets.
#pragma once

#include <cstdint>
#include <optional>

#include "proto/trace.pb.h"
#include "symbolizer/values/types/source_type.h"

namespace pmud {

struct SequenceLayout {
  uint64_t pointer_offset = 0;
  // The length counts elements, not bytes.
  uint64_t length_offset = 0;
  // That of a string, a buffer or an array.
  pb::Field type;
};

// Returns nothing if the type is not one that pmud knows.
std::optional<SequenceLayout> SequenceLayoutOf(const SourceType& type);

}  // namespace pmud
