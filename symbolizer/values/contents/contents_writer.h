// Compiles the capture of a value that is more than one number or one range of bytes.
//
// It follows the value's type, and does two things side by side. It adds the ops that send each
// part at a hit, with a loop for a list and a branch for each variant. And it builds the tree of
// parts by which trace/contents.h reads them back.
//
//   ContentsWriter writer(site, budget, ops);
//   field = writer.Capture(object, field_index);
//
// contents_writer.cc has the types of all languages, and go_interfaces.cc has Go's interfaces.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "symbolizer/values/contents/go_runtime.h"
#include "symbolizer/values/objects/containers.h"

namespace pmud {

// What the sites of one SPEC in one file share.
struct ContentsBudget {
  // Ops and parts so far. Once there are very many, the sites that follow get less of each value.
  size_t spent = 0;
  std::optional<GoRuntime> go;
};

// Whether the object has something to show that no plain field can hold, even member by member.
bool NeedsContents(const Object& object);

class ContentsWriter {
 public:
  ContentsWriter(const ValueSite& site, ContentsBudget& budget, OpBuilder& ops);

  // Each sends the value as the field with that index, and returns that field without a name. If
  // its `missing` is set, nothing of the value can be known, and the ops are of no use.
  pb::Field Capture(const Object& object, uint32_t field);
  pb::Field Capture(const Blob& blob, uint32_t field);
  pb::Field Capture(std::span<const Object> results, uint32_t field);

 private:
  using Part = pb::Field;
  using Writer = std::function<Part()>;

  // One branch of a choice. It is taken if the selector is `when`, or if no other is taken.
  struct Branch {
    std::optional<uint64_t> when;
    Writer write;
  };

  static Part PartOfForm(Part::Form form, std::string_view label = {});
  static Part MissingPart(std::string_view why);

  pb::Field CaptureWith(bool is_at_end, uint32_t field, const Writer& write);
  // Each of these adds the ops for one part, and returns its description.
  Part Write(const Object& object);
  Part WriteByType(const Object& object);
  Part WriteNumber(const Number& number);
  Part WriteWideNumber(const Object& object, const pb::Field& type);
  Part WriteBlob(const Blob& blob);
  Part WriteList(const Sequence& sequence, const SourceType& element);
  Part WriteArray(const Object& array);
  Part WriteComplex(const Object& object);
  Part WriteMembers(const Object& record, std::span<const Member> members);
  Part WriteChoice(Term selector, const std::vector<Branch>& branches);
  Part WriteOrNil(Term presence, std::string_view nil, const Writer& write);
  Part WriteHolder(const Object& holder, const HolderLayout& layout);
  Part WriteVariants(const Object& choice, const VariantLayout& layout);

  Part WriteInterface(const Object& interface);
  Part WriteDynamicValue(Term descriptor, Term data, bool is_error);
  Part WriteLikelyType(const GoDynamicType& dynamic, Term data);
  Part WriteErrno(const Object& number);
  Part WriteTypeName(Term descriptor, Term descriptor_offset);
  Part WriteByKind(Term descriptor, Term data);

  const ValueSite& site_;
  ContentsBudget& budget_;
  OpBuilder& ops_;
  // No new part is begun once the program has this many ops.
  int last_op_ = 0;
  int depth_ = 0;
  int interface_depth_ = 0;
};

}  // namespace pmud
