#include "client/filter/recorded_parts.h"

#include "common/text.h"
#include "expr/compile/operators.h"
#include "trace/contents.h"

namespace pmud {
namespace {

using Fact = PartPath::Fact;
using Node = Contents::Node;

// Whether it is a choice between nothing and a value, as for a smart pointer or an interface.
bool MayBeNil(const pb::Field& type) {
  return type.form() == pb::Field::FORM_CHOICE && type.parts_size() == 2 &&
         type.parts(0).form() == pb::Field::FORM_NIL;
}

bool HasVariants(const pb::Field& type) {
  return type.form() == pb::Field::FORM_CHOICE && !type.parts().empty() &&
         type.parts(0).form() == pb::Field::FORM_VARIANT;
}

bool HasFixedElements(const pb::Field& type) {
  return type.form() == pb::Field::FORM_TUPLE || type.form() == pb::Field::FORM_ELEMENTS;
}

class RecordedPart : public ProgramObject {
 public:
  RecordedPart(const pb::Field& type, PartPath path, PartPaths& paths)
      : type_(type), path_(std::move(path)), paths_(paths) {}

  Result<Operand> ReadValue(OpBuilder& ops) const override {
    if (type_.form() == pb::Field::FORM_PLAIN && IsBlob(type_))
      return {Blob::OfInput(Input(Fact::kValue), type_)};
    PMUD_ASSIGN(Number number, ReadNumber(ops));
    return {std::move(number)};
  }

  Result<Number> ReadNumber(OpBuilder& ops) const override {
    const std::optional<pb::Field> type = number_type();
    if (!type) return Fail("this is not a number. Name one of its members or elements.");
    return Number{ops.InputNumber(Input(HasVariants(type_) ? Fact::kVariant : Fact::kValue)),
                  *type};
  }

  Result<Operand> Element(Term index, OpBuilder& ops) const override {
    if (type_.form() == pb::Field::FORM_PLAIN && IsBlob(type_))
      return ApplyIndex(Blob::OfInput(Input(Fact::kValue), type_), index, ops);
    const bool is_list = type_.form() == pb::Field::FORM_LIST;
    if (!is_list && !HasFixedElements(type_)) return HasNoElements();
    if (!index.is_constant())
      return Fail("in a recording, this needs an index that is a constant.");
    const auto position = static_cast<uint64_t>(index.offset);
    if (is_list) return Child(type_.parts(0), position);
    if (position >= static_cast<uint64_t>(type_.parts_size()))
      return Fail("it has only {}.", Counted(type_.parts_size(), "element"));
    return Child(type_.parts(static_cast<int>(position)), position);
  }

  Result<Term> Length(OpBuilder& ops) const override {
    if (HasFixedElements(type_)) return Term::Constant(type_.parts_size());
    if (type_.form() != pb::Field::FORM_LIST && !IsBlob(type_)) return HasNoLength();
    return ops.InputNumber(Input(Fact::kLength));
  }

  std::optional<Term> Presence(OpBuilder& ops) const override {
    if (!MayBeNil(type_)) return std::nullopt;
    return ops.InputNumber(Input(Fact::kPresence));
  }

  std::optional<pb::Field> number_type() const override {
    if (HasVariants(type_)) return VariantsType();
    const bool is_number = type_.form() == pb::Field::FORM_PLAIN && !IsBlob(type_) &&
                           type_.bytes() <= sizeof(uint64_t);
    return is_number ? std::optional(type_) : std::nullopt;
  }

  bool is_typed_pointer() const override { return false; }

  std::optional<Operand> Target() const {
    if (!MayBeNil(type_)) return std::nullopt;
    return std::make_shared<const RecordedPart>(type_.parts(1), path_, paths_);
  }

  std::optional<Operand> Member(const std::string& name) const {
    if (MayBeNil(type_)) return RecordedPart(type_.parts(1), path_, paths_).Member(name);
    for (const pb::Field& part : type_.parts()) {
      if (HasVariants(type_) && part.label() == name && !part.parts().empty())
        return Child(part.parts(0), name);
      if (!HasVariants(type_) && part.name() == name) return Child(part, name);
    }
    return std::nullopt;
  }

 private:
  pb::Field VariantsType() const {
    pb::Field type = ScalarType(pb::Field::KIND_SIGNED);
    for (const pb::Field& variant : type_.parts()) {
      pb::Enumerator& enumerator = *type.add_enumerators();
      enumerator.set_name(variant.label());
      enumerator.set_value(type.enumerators_size() - 1);
    }
    return type;
  }

  Operand Child(const pb::Field& type, std::variant<uint64_t, std::string> step) const {
    PartPath path = path_;
    path.steps.push_back(std::move(step));
    return std::make_shared<const RecordedPart>(type, std::move(path), paths_);
  }

  uint32_t Input(Fact fact) const {
    PartPath& path = paths_.list.emplace_back(path_);
    path.fact = fact;
    for (const pb::Field& variant : type_.parts()) path.variants.push_back(variant.label());
    return paths_.first_input + paths_.list.size() - 1;
  }

  const pb::Field& type_;
  PartPath path_;
  PartPaths& paths_;
};

const RecordedPart* RecordedPartIn(const Operand& operand) {
  return dynamic_cast<const RecordedPart*>(ProgramObjectIn(operand));
}

// Returns null if the sample does not have it.
const Node* ChildAt(const Node& node, const std::variant<uint64_t, std::string>& step) {
  if (const auto* index = std::get_if<uint64_t>(&step))
    return *index < node.children.size() ? &node.children[*index] : nullptr;
  const auto& name = std::get<std::string>(step);
  const bool is_variant = node.type->form() == pb::Field::FORM_VARIANT;
  for (const Node& child : node.children) {
    if (name == (is_variant ? node.type->label() : child.name)) return &child;
  }
  return nullptr;
}

}  // namespace

Operand OperandOfContents(const pb::Field& field, size_t field_index, PartPaths& paths) {
  return std::make_shared<const RecordedPart>(field.parts(0), PartPath{field, field_index}, paths);
}

std::optional<Operand> MemberOfContents(const Operand& whole, const std::string& name) {
  const RecordedPart* part = RecordedPartIn(whole);
  return part != nullptr ? part->Member(name) : std::nullopt;
}

std::optional<Operand> TargetOfContents(const Operand& whole) {
  const RecordedPart* part = RecordedPartIn(whole);
  return part != nullptr ? part->Target() : std::nullopt;
}

Value ValueAtPath(const PartPath& path, const Sample& sample) {
  const Contents contents = ReadContents(path.field, sample.values[path.field_index]);
  const Node* node = &contents.root;
  for (const auto& step : path.steps) {
    node = ChildAt(*node, step);
    if (node == nullptr) return {};
  }
  if (!node->value.is_known()) return node->value;
  const bool is_nil = node->type->form() == pb::Field::FORM_NIL;
  if (path.fact == Fact::kPresence) return {pb::VALUE_KNOWN, is_nil ? 0U : 1U};
  if (is_nil) return {};
  if (path.fact == Fact::kValue) return node->value;
  if (path.fact == Fact::kVariant) {
    const auto found = std::ranges::find(path.variants, node->type->label());
    return {pb::VALUE_KNOWN, static_cast<uint64_t>(found - path.variants.begin())};
  }
  // Even a list or an array that was cut has its whole length, but text that ends at a NUL has not.
  if (node->type->form() == pb::Field::FORM_LIST) return {pb::VALUE_KNOWN, node->value.number};
  if (node->type->most() != 0 && node->value.number > node->type->most()) return {};
  return {pb::VALUE_KNOWN, node->value.number / std::max(node->type->bytes(), 1U)};
}

}  // namespace pmud
