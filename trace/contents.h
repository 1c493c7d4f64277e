// Reads the contents of a container, an enum or a struct from the bytes that a sample has of them.
// Their field's parts say what the bytes mean, as proto/trace.proto describes.
//
//   if (HasContents(field)) {
//     const Contents contents = ReadContents(field, value);
//     for (const Contents::Node& element : contents.root.children) Show(element);
//   }
#pragma once

#include <string>
#include <vector>

#include "trace/model.h"

namespace pmud {

inline bool HasContents(const pb::Field& field) { return !field.parts().empty(); }

inline bool IsWideText(const pb::Field& type) {
  return type.kind() == pb::Field::KIND_STRING && type.bytes() > 1;
}

// Whether the field has no parts, or has a tree of them that ReadContents can follow.
bool HasValidParts(const pb::Field& field);

struct Contents {
  struct Node {
    // For a choice this is the part that was chosen, unless that is unknown.
    const pb::Field* type = nullptr;
    // The member's name, if it is one.
    std::string_view name;
    // Every node has a state. A plain one has its number or blob here, and a list its whole length.
    Value value;
    uint64_t high_half = 0;  // Of a number of 16 bytes.
    std::vector<Node> children;
    // It is unknown because the contents were cut before it.
    bool is_past_cut = false;
  };

  Node root;
  // Some part is left out because of a limit.
  bool is_cut = false;
};

// The field must have valid parts. The result points into both arguments.
Contents ReadContents(const pb::Field& field, const Value& value);

// Returns the text of a string of any width as UTF-8. What is no character becomes U+FFFD.
std::string Utf8Of(const Contents::Node& text);

}  // namespace pmud
