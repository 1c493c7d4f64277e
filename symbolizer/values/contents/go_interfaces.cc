// The part of ContentsWriter that reads what an interface of Go holds.
#include <array>

#include "symbolizer/values/contents/contents_writer.h"
#include "symbolizer/values/locations/producer.h"
#include "symbolizer/values/objects/reading.h"

namespace pmud {
namespace {

// The offsets of the members of a type's descriptor, which have not changed since Go 1.7.
constexpr uint64_t kFlagsOffset = 20;
constexpr uint64_t kKindOffset = 23;
constexpr uint64_t kNameOffset = 40;

constexpr uint64_t kGoStringBytes = 16;
constexpr uint64_t kGoPointerKind = 22;
constexpr uint64_t kGoStringKind = 24;

// With fewer ops left than this, an interface gets no types from the debug info.
constexpr int kOpsForLikelyTypes = 500;

struct NumberKind {
  uint64_t go_kind;
  pb::Field::Kind kind;
  uint32_t bytes;
};

// The first column is the reflect.Kind.
constexpr auto kNumberKinds = std::to_array<NumberKind>({
    {1, pb::Field::KIND_BOOL, 1},
    {2, pb::Field::KIND_SIGNED, 8},
    {3, pb::Field::KIND_SIGNED, 1},
    {4, pb::Field::KIND_SIGNED, 2},
    {5, pb::Field::KIND_SIGNED, 4},
    {6, pb::Field::KIND_SIGNED, 8},
    {7, pb::Field::KIND_UNSIGNED, 8},
    {8, pb::Field::KIND_UNSIGNED, 1},
    {9, pb::Field::KIND_UNSIGNED, 2},
    {10, pb::Field::KIND_UNSIGNED, 4},
    {11, pb::Field::KIND_UNSIGNED, 8},
    {12, pb::Field::KIND_UNSIGNED, 8},
    {13, pb::Field::KIND_FLOAT, 4},
    {14, pb::Field::KIND_FLOAT, 8},
});

Blob GoStringAt(Term address, OpBuilder& ops) {
  const Term text = ops.Load(address, {});
  return CountedBlob(text, ops.Load(address.Plus(sizeof(Address)), {}), StringType(), ops);
}

}  // namespace

// The first word is the descriptor, or a table of methods that has the descriptor second.
pb::Field ContentsWriter::WriteInterface(const Object& interface) {
  if (!budget_.go) budget_.go.emplace(site_);
  const Term first = interface.storage.Read(ops_, {});
  const Term data = interface.storage.From(sizeof(Address)).Read(ops_, {});
  Part part = WriteOrNil(first, "nil", [&] {
    if (!budget_.go->descriptors())
      return MissingPart("it is not nil, but without a symbol table pmud cannot find its type");
    const bool has_methods = interface.type.name() == "runtime.iface";
    const Term descriptor = has_methods ? ops_.Load(first.Plus(sizeof(Address)), {}) : first;
    return WriteDynamicValue(descriptor, data, interface.type.is_go_error());
  });
  // By this a replay's filter knows which result is the error.
  if (interface.type.is_go_error() && part.missing().empty()) part.set_label("error");
  return part;
}

pb::Field ContentsWriter::WriteDynamicValue(Term descriptor, Term data, bool is_error) {
  const Term first_descriptor = AddressInTarget(site_, budget_.go->descriptors()->start);
  const Term offset = ops_.Apply(PMUD_CODE_SUBTRACT, descriptor, first_descriptor);
  Dwarf_Die function = site_.scopes.front();
  std::vector<GoDynamicType> likely;
  if (last_op_ - ops_.size() > kOpsForLikelyTypes)
    likely = budget_.go->LikelyTypes(is_error, interface_depth_, TextOf(function, DW_AT_name));

  std::vector<Branch> branches;
  branches.reserve(likely.size() + 1);
  for (const GoDynamicType& type : likely)
    branches.push_back({type.descriptor_offset, [&] { return WriteLikelyType(type, data); }});
  const auto write_any_type = [&] {
    Part typed = PartOfForm(Part::FORM_TYPED);
    ops_.Scoped([&] { *typed.add_parts() = WriteTypeName(descriptor, offset); });
    *typed.add_parts() = WriteByKind(descriptor, data);
    return typed;
  };
  branches.push_back({std::nullopt, write_any_type});
  ++interface_depth_;
  Part choice = WriteChoice(offset, branches);
  --interface_depth_;
  return choice;
}

// The interface has a pointer in place, and the address of any other value.
pb::Field ContentsWriter::WriteLikelyType(const GoDynamicType& dynamic, Term data) {
  const Object value{Storage::InMemory(data),
                     dynamic.type.is_pointer() ? dynamic.type.Target() : dynamic.type};
  std::vector<Member> members;
  for (const std::string_view name : dynamic.members) {
    const Result<std::optional<Member>> member = FindMember(value.type, name);
    if (member.ok() && *member) members.push_back(**member);
  }
  const bool is_as_expected = members.size() == dynamic.members.size();

  Part typed = PartOfForm(Part::FORM_TYPED, is_as_expected ? dynamic.text : "");
  *typed.add_parts() = PartOfForm(Part::FORM_CONSTANT, dynamic.name);
  const auto write_value = [&] {
    if (dynamic.name == "syscall.Errno") return WriteErrno(value);
    return is_as_expected && !members.empty() ? WriteMembers(value, members) : Write(value);
  };
  *typed.add_parts() =
      dynamic.type.is_pointer() ? WriteOrNil(data, "nil", write_value) : write_value();
  return typed;
}

// Go has a table with the text of each number, in which some are empty.
pb::Field ContentsWriter::WriteErrno(const Object& number) {
  const std::optional<Extent>& table = budget_.go->errno_texts();
  const Number value = ReadAs(number, ScalarType(Part::KIND_UNSIGNED), ops_);
  if (!table) return WriteNumber(value);
  const Term count = Term::Constant((table->end - table->start) / kGoStringBytes);
  const Term offset = ops_.Apply(PMUD_CODE_MULTIPLY, value.term, Term::Constant(kGoStringBytes));
  const Blob text = GoStringAt(ops_.Add(AddressInTarget(site_, table->start), offset), ops_);
  const Term has_text = ops_.Apply(
      PMUD_CODE_LOGICAL_AND, ops_.Apply(PMUD_CODE_LESS, value.term, count), text.memory.bytes);
  return WriteChoice(
      has_text, {{1, [&] { return WriteBlob(text); }}, {0, [&] { return WriteNumber(value); }}});
}

// A name is a byte of flags, its length in one byte or two, and its text.
pb::Field ContentsWriter::WriteTypeName(Term descriptor, Term descriptor_offset) {
  if (!GoPassesInRegisters(site_.scopes.front()))
    return MissingPart("this release of Go keeps the names of types in another way");
  const Extent& descriptors = *budget_.go->descriptors();
  // The name of a type that reflect or a plugin has made counts from another place.
  const Term is_own = ops_.Apply(PMUD_CODE_LESS, descriptor_offset,
                                 Term::Constant(descriptors.end - descriptors.start));
  const auto write_name = [&] {
    const Term distance = ops_.Load(descriptor.Plus(kNameOffset), {.bits = 32});
    const Term name = ops_.Add(AddressInTarget(site_, descriptors.start), distance);
    const Term low = ops_.Load(name.Plus(1), {.bits = 8});
    const Term high = ops_.Load(name.Plus(2), {.bits = 8});
    const Term has_high = ops_.Apply(PMUD_CODE_SHIFT_RIGHT, low, Term::Constant(7));
    const Term long_length = ops_.Add(ops_.Narrow(low, {.bits = 7}),
                                      ops_.Apply(PMUD_CODE_SHIFT_LEFT, high, Term::Constant(7)));
    // T shares its name with *T, and this flag says to skip the star.
    const Term flags = ops_.Load(descriptor.Plus(kFlagsOffset), {.bits = 8});
    const Term star = ops_.Apply(PMUD_CODE_SHIFT_RIGHT, flags, Term::Constant(1), {.bits = 1});
    const Term text = ops_.Add(ops_.Add(name, has_high), star).Plus(2);
    const Term length =
        ops_.Apply(PMUD_CODE_SUBTRACT, ops_.Select(has_high, long_length, low), star);
    return WriteBlob({{text, length}, StringType()});
  };
  const auto write_nothing = [] { return MissingPart("the type was made at run time"); };
  return WriteChoice(is_own, {{1, write_name}, {0, write_nothing}});
}

pb::Field ContentsWriter::WriteByKind(Term descriptor, Term data) {
  const Term kind = ops_.Narrow(ops_.Load(descriptor.Plus(kKindOffset), {.bits = 8}), {.bits = 5});
  std::vector<Branch> branches{{kGoPointerKind,
                                [&] {
                                  return WriteNumber({data, ScalarType(Part::KIND_HEX)});
                                }},
                               {kGoStringKind, [&] { return WriteBlob(GoStringAt(data, ops_)); }}};
  const Object value{Storage::InMemory(data)};
  for (const NumberKind& number : kNumberKinds) {
    const auto write = [&] {
      return WriteNumber(ReadAs(value, ScalarType(number.kind, number.bytes), ops_));
    };
    if (interface_depth_ == 1 && ops_.size() < last_op_)
      branches.push_back({number.go_kind, write});
  }
  branches.push_back(
      {std::nullopt, [] { return MissingPart("pmud did not expect this type in the interface"); }});
  return WriteChoice(kind, branches);
}

}  // namespace pmud
