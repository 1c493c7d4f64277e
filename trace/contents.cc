#include "trace/contents.h"

#include <bit>
#include <cstring>

#include "common/text.h"

namespace pmud {
namespace {

using Node = Contents::Node;

// Each level of the source's type may take a few levels of parts.
constexpr int kMaxPartDepth = 5 * kMaxContentsDepth;
// Lists of elements that take no bytes could otherwise multiply without end.
constexpr size_t kMaxNodes = size_t{1} << 19;

bool IsValidPlainPart(const pb::Field& part) {
  if (!part.parts().empty() || part.is_list()) return false;
  if (part.bytes() == 0) return !part.is_array();
  if (part.kind() == pb::Field::KIND_STRING)
    return part.bytes() <= sizeof(char32_t) && std::has_single_bit(part.bytes());
  return part.bytes() <= sizeof(uint64_t) || (part.bytes() == 16 && !IsBlob(part));
}

bool IsValidPart(const pb::Field& part, int depth) {
  if (depth > kMaxPartDepth || !pb::Field::Form_IsValid(part.form())) return false;
  if (std::max({part.name().size(), part.label().size(), part.missing().size()}) > kMaxNameBytes)
    return false;
  if (part.form() == pb::Field::FORM_PLAIN) return IsValidPlainPart(part);
  if (part.form() == pb::Field::FORM_LIST && part.parts_size() != 1) return false;
  if (part.form() == pb::Field::FORM_VARIANT && part.parts_size() > 1) return false;
  if (part.form() == pb::Field::FORM_TYPED && part.parts_size() != 2) return false;
  return std::ranges::all_of(part.parts(),
                             [&](const pb::Field& own) { return IsValidPart(own, depth + 1); });
}

class ContentsReader {
 public:
  explicit ContentsReader(std::string_view bytes) : rest_(bytes) {}

  bool is_cut() const { return is_cut_ || has_run_out_; }

  Node Read(const pb::Field& type) {
    ++nodes_;
    Node node{.type = &type, .name = type.name(), .value = {pb::VALUE_KNOWN}};
    switch (type.form()) {
      case pb::Field::FORM_PLAIN:
        ReadPlain(node);
        break;
      case pb::Field::FORM_LIST:
        ReadList(node);
        break;
      case pb::Field::FORM_CHOICE:
        return ReadChoice(std::move(node));
      case pb::Field::FORM_CUT:
        is_cut_ = true;
        node.value = {};
        break;
      case pb::Field::FORM_CONSTANT:
        node.value.blob = type.label();
        break;
      default:
        for (const pb::Field& part : type.parts()) node.children.push_back(Read(part));
    }
    node.is_past_cut = has_run_out_ && !node.value.is_known();
    return node;
  }

 private:
  Value TakeNumber(size_t bytes) {
    if (rest_.size() <= bytes || nodes_ > kMaxNodes) has_run_out_ = true;
    if (has_run_out_) return {};
    const int state = static_cast<uint8_t>(rest_[0]);
    Value value;
    if (pb::ValueState_IsValid(state)) value.state = static_cast<pb::ValueState>(state);
    std::memcpy(&value.number, &rest_[1], bytes);
    rest_.remove_prefix(1 + bytes);
    return value;
  }

  void ReadBlob(Node& node) {
    node.value = TakeNumber(sizeof(uint32_t));
    if (!node.value.is_known()) return;
    const size_t whole_bytes = node.value.number;
    node.value.blob = rest_.substr(0, whole_bytes);
    rest_.remove_prefix(node.value.blob.size());
    if (node.value.blob.size() < whole_bytes) has_run_out_ = true;
    if (node.type->most() != 0) node.value.blob = node.value.blob.substr(0, node.type->most());
    if (node.value.blob.size() == whole_bytes) return;
    node.value.state = pb::VALUE_CUT;
    is_cut_ = true;
  }

  void ReadPlain(Node& node) {
    const pb::Field& type = *node.type;
    if (type.bytes() == 0) {
      node.value = {};
    } else if (IsBlob(type)) {
      ReadBlob(node);
    } else if (type.bytes() > sizeof(uint64_t)) {
      node.value = TakeNumber(sizeof(uint64_t));
      const Value high = TakeNumber(sizeof(uint64_t));
      node.high_half = high.number;
      if (!high.is_known()) node.value = high;
    } else {
      node.value = TakeNumber(type.bytes());
      const uint32_t spare_bits = 64 - 8 * type.bytes();
      if (type.kind() == pb::Field::KIND_SIGNED)
        node.value.number = static_cast<int64_t>(node.value.number << spare_bits) >> spare_bits;
    }
  }

  void ReadList(Node& node) {
    node.value = TakeNumber(sizeof(uint64_t));
    if (!node.value.is_known()) return;
    const uint64_t stored = std::min<uint64_t>(node.value.number, node.type->most());
    while (node.children.size() < stored && !has_run_out_ && nodes_ <= kMaxNodes) {
      Node element = Read(node.type->parts(0));
      if (!element.is_past_cut) node.children.push_back(std::move(element));
    }
    if (node.children.size() == node.value.number) return;
    node.value.state = pb::VALUE_CUT;
    is_cut_ = true;
  }

  Node ReadChoice(Node node) {
    node.value = TakeNumber(sizeof(uint64_t));
    node.is_past_cut = has_run_out_;
    if (!node.value.is_known()) return node;
    for (const pb::Field& part : node.type->parts()) {
      if (part.has_when() && part.when() != node.value.number) continue;
      Node chosen = Read(part);
      if (!node.name.empty()) chosen.name = node.name;
      return chosen;
    }
    node.value = {pb::VALUE_OTHER_VARIANT};
    return node;
  }

  std::string_view rest_;
  size_t nodes_ = 0;
  bool has_run_out_ = false;
  bool is_cut_ = false;
};

bool IsSurrogate(char32_t unit, char32_t first) { return unit >= first && unit < first + 0x400; }

}  // namespace

bool HasValidParts(const pb::Field& field) {
  if (!HasContents(field)) return true;
  const bool is_buffer =
      field.kind() == pb::Field::KIND_BYTES && !field.is_array() && !field.is_list();
  return is_buffer && field.parts_size() == 1 && IsValidPart(field.parts(0), 0);
}

Contents ReadContents(const pb::Field& field, const Value& value) {
  if (!value.is_known()) return {{.type = &field.parts(0), .value = value}};
  ContentsReader reader(value.blob);
  Node root = reader.Read(field.parts(0));
  return {std::move(root), reader.is_cut() || value.state == pb::VALUE_CUT};
}

std::string Utf8Of(const Contents::Node& text) {
  constexpr char32_t kHighSurrogates = 0xd800;
  constexpr char32_t kLowSurrogates = 0xdc00;
  if (!IsWideText(*text.type)) return std::string(text.value.blob);
  const size_t width = text.type->bytes();
  std::u32string units(text.value.blob.size() / width, 0);
  for (size_t i = 0; i < units.size(); ++i)
    std::memcpy(&units[i], &text.value.blob[i * width], std::min(width, sizeof(char32_t)));

  std::string utf8;
  for (size_t i = 0; i < units.size(); ++i) {
    char32_t code = units[i];
    if (width == 2 && IsSurrogate(code, kHighSurrogates) &&
        IsSurrogate(units[i + 1], kLowSurrogates)) {
      code = 0x10000 + ((code - kHighSurrogates) << 10) + (units[i + 1] - kLowSurrogates);
      ++i;
    }
    utf8 += CharacterOf(code);
  }
  return utf8;
}

}  // namespace pmud
