#include "symbolizer/values/contents/contents_writer.h"

#include "abi/values.h"
#include "common/limits.h"
#include "expr/compile/operators.h"
#include "symbolizer/values/objects/arrays.h"
#include "symbolizer/values/objects/reading.h"
#include "trace/contents.h"

namespace pmud {
namespace {

// How many ops one value may take, and how many once the SPEC's values have taken kAmpleBudget.
constexpr int kMaxOpsOfValue = 3000;
constexpr int kMaxOpsOfLateValue = 100;
constexpr size_t kAmpleBudget = 200'000;
constexpr size_t kWholeBudget = 500'000;

// No convention puts more of an array than this into registers.
constexpr uint64_t kMaxElementsInRegisters = 32;

size_t CountParts(const pb::Field& part) {
  size_t count = 1 + part.enumerators_size();
  for (const pb::Field& own : part.parts()) count += CountParts(own);
  return count;
}

bool IsAlwaysMissing(const pb::Field& part) { return !part.missing().empty(); }

// A struct or a tuple of which nothing is known is itself missing.
pb::Field WithCommonReason(pb::Field whole) {
  if (!whole.parts().empty() && std::ranges::all_of(whole.parts(), IsAlwaysMissing))
    whole.set_missing(whole.parts(0).missing());
  return whole;
}

bool IsTuple(const SourceType& type, std::span<const Member> members) {
  if (!type.is_of_rust()) return false;
  return members.empty() ? type.name() == "()" : WithoutTuplePrefix(members[0].name) == "0";
}

}  // namespace

bool NeedsContents(const Object& object) {
  const SourceType& type = object.type;
  if (const std::optional<SequenceLayout> layout = SequenceLayoutOf(type)) {
    if (layout->character_bytes > 0) return false;
    return !layout->is_slice || !layout->element.AsNumber() || !BlobTypeOf(*layout);
  }
  if (type.is_array()) {
    const Result<ArrayExtent> extent = ArrayExtentOf(object);
    if (!extent.ok() || !extent->bytes) return false;
    return !type.Target().AsNumber() || !object.storage.is_in_memory();
  }
  return type.AsWideNumber() || type.is_complex() || IsGoInterface(type) || HolderLayoutOf(type) ||
         WrappedMemberOf(type) || VariantLayoutOf(type);
}

ContentsWriter::ContentsWriter(const ValueSite& site, ContentsBudget& budget, OpBuilder& ops)
    : site_(site), budget_(budget), ops_(ops) {}

pb::Field ContentsWriter::PartOfForm(Part::Form form, std::string_view label) {
  Part part;
  part.set_form(form);
  part.set_label(std::string(label.substr(0, kMaxNameBytes)));
  return part;
}

pb::Field ContentsWriter::MissingPart(std::string_view why) {
  Part part;
  part.set_missing(std::string(why.substr(0, kMaxNameBytes)));
  return part;
}

pb::Field ContentsWriter::CaptureWith(bool is_at_end, uint32_t field, const Writer& write) {
  if (budget_.spent > kWholeBudget)
    return MissingPart("the SPEC has too many functions to read such values in all of them");
  if (!ops_.missing().empty()) return MissingPart(ops_.missing());
  if (is_at_end) ops_.set_read_time(ReadTime::kAtEnd);
  const int first_op = ops_.size();
  last_op_ = first_op + (budget_.spent < kAmpleBudget ? kMaxOpsOfValue : kMaxOpsOfLateValue);
  ops_.OpenContents(field);
  Part root = write();
  ops_.CloseContents(field);
  if (IsAlwaysMissing(root)) return MissingPart(root.missing());

  budget_.spent += ops_.size() - first_op + CountParts(root);
  pb::Field whole = ScalarType(pb::Field::KIND_BYTES, 1);
  *whole.add_parts() = std::move(root);
  return whole;
}

pb::Field ContentsWriter::Capture(const Object& object, uint32_t field) {
  return CaptureWith(object.storage.is_at_end(), field, [&] { return Write(object); });
}

pb::Field ContentsWriter::Capture(const Blob& blob, uint32_t field) {
  const bool is_at_end = blob.memory.address.is_at_end || blob.memory.bytes.is_at_end;
  return CaptureWith(is_at_end, field, [&] { return WriteBlob(blob); });
}

pb::Field ContentsWriter::Capture(std::span<const Object> results, uint32_t field) {
  return CaptureWith(/*is_at_end=*/true, field, [&] {
    Part tuple = PartOfForm(Part::FORM_TUPLE);
    const int most_ops = last_op_ - ops_.size();
    for (const Object& result : results) {
      // An error comes last, and must not be cut for the sake of a large struct before it.
      last_op_ = ops_.size() + most_ops;
      *tuple.add_parts() = Write(result);
    }
    return tuple;
  });
}

pb::Field ContentsWriter::Write(const Object& object) {
  const bool is_leaf =
      object.type.AsNumber() && !object.type.is_reference() && !IsRustBox(object.type);
  const bool is_text = SequenceLayoutOf(object.type).value_or(SequenceLayout()).character_bytes > 0;
  const bool is_too_deep = depth_ >= kMaxContentsDepth && !is_leaf && !is_text;
  if (is_too_deep || ops_.size() > last_op_) {
    Part cut = MissingPart(is_too_deep ? fmt::format("it is over {} levels deep", kMaxContentsDepth)
                                       : "the value's type has too many parts");
    cut.set_form(Part::FORM_CUT);
    return cut;
  }
  Part part;
  ++depth_;
  ops_.Scoped([&] { part = WriteByType(object); });
  --depth_;
  return part;
}

pb::Field ContentsWriter::WriteByType(const Object& object) {
  const SourceType& type = object.type;
  if (type.is_reference() || IsRustBox(type)) {
    // It is no level of its own, unless it leads to another of its kind.
    const Object target = Pointee(object, ops_);
    return target.type.is_reference() || IsRustBox(target.type) ? Write(target)
                                                                : WriteByType(target);
  }
  if (WrappedMemberOf(type)) return WriteByType(WithoutWrapper(object, ops_));
  if (type.is_array() && !object.storage.is_in_memory()) return WriteArray(object);
  if (type.is_array() && IsPointerToText(type.Target())) return WriteArray(object);
  if (const std::optional<Blob> blob = AsBlob(object, ops_)) return WriteBlob(*blob);
  if (const std::optional<pb::Field> number = type.AsNumber())
    return WriteNumber(ReadAs(object, *number, ops_));
  if (const std::optional<pb::Field> number = type.AsWideNumber())
    return WriteWideNumber(object, *number);
  if (type.is_complex()) return WriteComplex(object);
  if (type.is_array()) return WriteArray(object);
  if (const std::optional<SequenceLayout> layout = SequenceLayoutOf(type)) {
    const Sequence sequence = SequenceIn(object, *layout, ops_);
    if (StoredBytesOf(layout->element) == 0 && type.is_of_c_or_cxx())
      return MissingPart("the debug info does not describe its elements");
    return WriteList(sequence, layout->element);
  }
  if (const std::optional<HolderLayout> layout = HolderLayoutOf(type))
    return WriteHolder(object, *layout);
  if (const std::optional<VariantLayout> layout = VariantLayoutOf(type))
    return WriteVariants(object, *layout);
  if (IsGoInterface(type)) return WriteInterface(object);
  if (type.is_of_rust() && type.name() == "()") return PartOfForm(Part::FORM_TUPLE);
  if (!type.is_record())
    return MissingPart(fmt::format("pmud cannot show the type {}", type.name()));

  const std::vector<Member> members = MembersOf(type);
  // An empty class of C++ takes a byte.
  if (!type.Definition() || (members.empty() && type.bytes() > 1))
    return MissingPart(fmt::format("the debug info does not describe {}", type.name()));
  return WriteMembers(object, members);
}

pb::Field ContentsWriter::WriteNumber(const Number& number) {
  if (!ops_.missing().empty()) return MissingPart(ops_.TakeMissing());
  ops_.PutNumber(number.term, number.type.bytes());
  return number.type;
}

pb::Field ContentsWriter::WriteWideNumber(const Object& object, const pb::Field& type) {
  if (object.bits > 0) return MissingPart("it is a bit field of a type of 128 bits");
  const Term low = object.storage.Read(ops_, {});
  const Term high = object.storage.From(sizeof(uint64_t)).Read(ops_, {});
  if (!ops_.missing().empty()) return MissingPart(ops_.TakeMissing());
  ops_.PutNumber(low, sizeof(uint64_t));
  ops_.PutNumber(high, sizeof(uint64_t));
  return type;
}

pb::Field ContentsWriter::WriteComplex(const Object& object) {
  const uint64_t bytes = object.type.bytes() / 2;
  if (bytes != sizeof(float) && bytes != sizeof(double))
    return MissingPart(fmt::format("pmud cannot show the type {}", object.type.name()));
  Part pair = PartOfForm(Part::FORM_TUPLE);
  for (const uint64_t offset : {uint64_t{0}, bytes}) {
    const Object half{object.storage.From(offset)};
    *pair.add_parts() = WriteNumber(ReadAs(half, ScalarType(Part::KIND_FLOAT, bytes), ops_));
  }
  return WithCommonReason(std::move(pair));
}

pb::Field ContentsWriter::WriteBlob(const Blob& blob) {
  if (!ops_.missing().empty()) return MissingPart(ops_.TakeMissing());
  Part part = blob.type;
  const MemoryRange& memory = blob.memory;
  Term bytes = memory.bytes;
  if (memory.ends_at_nul) {
    // One character more than the limit tells a reader that the text goes on.
    part.set_most(kMaxMeasuredCharacters * part.bytes());
    bytes = MeasureText(memory, part.bytes(), ops_);
  }
  ops_.PutMemory(memory.address, bytes);
  return part;
}

pb::Field ContentsWriter::WriteList(const Sequence& sequence, const SourceType& element) {
  if (!ops_.missing().empty()) return MissingPart(ops_.TakeMissing());
  const Term count = ops_.CheckBelow(sequence.count, Term::Constant(PMUD_NEGATIVE_LENGTH_BYTES),
                                     pb::VALUE_NEGATIVE_LENGTH);
  ops_.PutNumber(count, sizeof(uint64_t));
  Part list = PartOfForm(Part::FORM_LIST);
  list.set_most(kMaxContentsElements);
  const Term most = Term::Constant(kMaxContentsElements);
  const Term stored = ops_.Select(ops_.Apply(PMUD_CODE_LESS, count, most), count, most);
  const Term index = ops_.Variable({});
  const Term stride = Term::Constant(StoredBytesOf(element));
  const auto write_next = [&] {
    const Term offset = ops_.Apply(PMUD_CODE_MULTIPLY, index, stride);
    const Term address = ops_.Add(sequence.address, offset);
    *list.add_parts() = Write({Storage::InMemory(address), element});
    ops_.Assign(index, index.Plus(1));
  };
  ops_.While([&] { return ops_.Apply(PMUD_CODE_LESS, index, stored); }, write_next);
  return list;
}

pb::Field ContentsWriter::WriteArray(const Object& array) {
  const Result<ArrayExtent> extent = ArrayExtentOf(array);
  const uint64_t stride = StoredBytesOf(array.type.Target());
  if (array.type.bytes() == 0 && !array.type.is_of_c_family())
    return stride > 0 ? PartOfForm(Part::FORM_ELEMENTS)
                      : MissingPart("its elements take no memory");
  if (!extent.ok() || !extent->bytes || stride == 0)
    return MissingPart("the debug info does not give this array's bounds");
  const uint64_t count = *extent->bytes / stride;
  if (array.storage.is_in_memory()) {
    const Term address = array.storage.AddressOf(ops_);
    return WriteList({address, Term::Constant(count)}, array.type.Target());
  }
  if (count > kMaxElementsInRegisters) {
    array.storage.AddressOf(ops_);
    return MissingPart(ops_.TakeMissing());
  }
  // Registers have no address to loop over.
  Part elements = PartOfForm(Part::FORM_ELEMENTS);
  for (uint64_t i = 0; i < count; ++i)
    *elements.add_parts() = Write({array.storage.From(i * stride), array.type.Target()});
  return WithCommonReason(std::move(elements));
}

pb::Field ContentsWriter::WriteMembers(const Object& record, std::span<const Member> members) {
  const bool is_tuple = IsTuple(record.type, members);
  // Such a struct only gives its one member another name, as NonZeroU32 does.
  if (is_tuple && members.size() == 1 && !record.type.name().starts_with('(')) {
    return Write(MemberOf(record, members[0], ops_));
  }
  Part whole = PartOfForm(is_tuple ? Part::FORM_TUPLE : Part::FORM_STRUCT);
  // What the way to the record lacks, each member lacks.
  if (!ops_.missing().empty()) return MissingPart(ops_.TakeMissing());
  for (const Member& member : members) {
    Part& part = *whole.add_parts();
    const bool is_over_limit = static_cast<size_t>(whole.parts_size()) > kMaxContentsMembers;
    if (is_over_limit) {
      part = MissingPart(
          fmt::format("a struct is shown with at most {} members", kMaxContentsMembers));
      part.set_form(Part::FORM_CUT);
    } else {
      ops_.Scoped([&] { part = Write(MemberOf(record, member, ops_)); });
    }
    part.set_name(std::string(WithoutTuplePrefix(member.name).substr(0, kMaxNameBytes)));
    if (is_over_limit) break;
  }
  return WithCommonReason(std::move(whole));
}

pb::Field ContentsWriter::WriteChoice(Term selector, const std::vector<Branch>& branches) {
  if (!ops_.missing().empty()) return MissingPart(ops_.TakeMissing());
  ops_.PutNumber(selector, sizeof(uint64_t));
  Part choice = PartOfForm(Part::FORM_CHOICE);
  // If the selector is unknown, so is this, and no branch is taken.
  const Term is_undecided = ops_.Variable(ops_.Apply(PMUD_CODE_EQUAL, selector, selector));
  for (const Branch& branch : branches) {
    Part& part = *choice.add_parts();
    if (!branch.when) {
      ops_.If(is_undecided, [&] { part = branch.write(); });
      break;
    }
    ops_.Scoped([&] {
      ops_.If(ops_.Apply(PMUD_CODE_EQUAL, selector, Term::Constant(*branch.when)), [&] {
        part = branch.write();
        if (!branches.back().when) ops_.Assign(is_undecided, {});
      });
    });
    part.set_when(*branch.when);
  }
  return choice;
}

pb::Field ContentsWriter::WriteOrNil(Term presence, std::string_view nil, const Writer& write) {
  if (!ops_.missing().empty()) return MissingPart(ops_.TakeMissing());
  // An address would make equal values differ, for --by.
  ops_.PutNumber(ops_.Apply(PMUD_CODE_GREATER, presence, {}), sizeof(uint64_t));
  Part choice = PartOfForm(Part::FORM_CHOICE);
  *choice.add_parts() = PartOfForm(Part::FORM_NIL, nil);
  choice.mutable_parts(0)->set_when(0);
  ops_.If(presence, [&] { *choice.add_parts() = write(); });
  return choice;
}

pb::Field ContentsWriter::WriteHolder(const Object& holder, const HolderLayout& layout) {
  const Term presence = PresenceIn(holder, layout, ops_);
  return WriteOrNil(presence, layout.nil, [&] {
    const bool is_opaque =
        layout.is_pointer && layout.value_offset == 0 && StoredBytesOf(layout.value) == 0;
    if (is_opaque) return WriteNumber({presence, ScalarType(Part::KIND_HEX)});
    return Write(HeldBy(holder, layout, ops_));
  });
}

pb::Field ContentsWriter::WriteVariants(const Object& choice, const VariantLayout& layout) {
  std::vector<Branch> branches;
  for (const Variant& variant : layout.variants) {
    const auto write = [&] {
      Part part = PartOfForm(Part::FORM_VARIANT, variant.name);
      if (MembersOf(variant.data).empty()) return part;
      const Object data = DataOf(choice, variant, ops_);
      const bool is_one_member = HasOneUnnamedMember(variant);
      *part.add_parts() = Write(data);
      if (is_one_member) part.mutable_parts(0)->set_name("0");
      return part;
    };
    branches.push_back({variant.tag, write});
  }
  return WriteChoice(TagIn(choice, layout, ops_), branches);
}

}  // namespace pmud
