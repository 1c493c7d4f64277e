#include "client/views/parts/contents_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/views/parts/json_parts.h"
#include "client/views/parts/value_text.h"
#include "common/text.h"

namespace pmud {
namespace {

using Node = Contents::Node;
using Render = std::string (*)(const Node&);

std::string WideNumberText(const Node& node) {
  const __uint128_t bits = __uint128_t{node.high_half} << 64 | node.value.number;
  if (node.type->kind() == pb::Field::KIND_SIGNED)
    return fmt::format("{}", static_cast<__int128_t>(bits));
  return fmt::format("{}", bits);
}

std::string PlainPart(const Node& node, std::string (*render)(const pb::Field&, const Value&)) {
  if (node.type->bytes() > sizeof(uint64_t)) return WideNumberText(node);
  if (node.type->kind() != pb::Field::KIND_STRING) {
    // The mark of a cut follows the whole value.
    return render(*node.type, {pb::VALUE_KNOWN, node.value.number, node.value.blob});
  }
  const std::string utf8 = Utf8Of(node);
  return render(*node.type, {.state = pb::VALUE_KNOWN, .blob = utf8});
}

std::string Joined(const Node& node, std::string_view separator, Render render) {
  std::vector<std::string> parts;
  parts.reserve(node.children.size());
  for (const Node& child : node.children) parts.push_back(render(child));
  return fmt::format("{}", fmt::join(parts, separator));
}

// Go would write escapes for any other character between quotes.
bool NeedsNoEscapes(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

// Returns what the Error method of an interface would, if all that it is made of is known.
std::optional<std::string> ErrorTextOf(const Node& node) {
  constexpr std::string_view kGap = "{}";
  if (node.value.state != pb::VALUE_KNOWN) return std::nullopt;
  if (node.type->kind() == pb::Field::KIND_STRING) return std::string(node.value.blob);
  if (node.type->form() != pb::Field::FORM_TYPED || node.type->label().empty()) return std::nullopt;

  const Node& value = node.children[1];
  std::span<const Node> pieces(&value, 1);
  if (value.type->form() == pb::Field::FORM_STRUCT) pieces = value.children;
  std::string_view rest = node.type->label();
  std::string text;
  for (size_t gap = rest.find(kGap); gap != std::string_view::npos; gap = rest.find(kGap)) {
    if (pieces.empty()) return std::nullopt;
    const std::optional<std::string> piece = ErrorTextOf(pieces.front());
    const bool is_quoted = rest.substr(0, gap).ends_with('"');
    if (!piece || (is_quoted && !NeedsNoEscapes(*piece))) return std::nullopt;
    text += rest.substr(0, gap);
    text += *piece;
    rest.remove_prefix(gap + kGap.size());
    pieces = pieces.subspan(1);
  }
  return text += rest;
}

std::string PlainString(std::string_view text,
                        std::string (*render)(const pb::Field&, const Value&)) {
  pb::Field type;
  type.set_kind(pb::Field::KIND_STRING);
  return render(type, {.state = pb::VALUE_KNOWN, .blob = text});
}

std::string TypedJson(const Node& node) {
  const std::string type = ContentsJson(node.children[0]);
  if (const std::optional<std::string> text = ErrorTextOf(node))
    return fmt::format(R"({{"type":{},"text":{}}})", type, PlainString(*text, JsonValue));
  return fmt::format(R"({{"type":{},"value":{}}})", type, ContentsJson(node.children[1]));
}

std::string TypedText(const Node& node) {
  const Value& type = node.children[0].value;
  const std::optional<std::string> text = ErrorTextOf(node);
  return fmt::format("{}({})", type.is_known() ? Printable(type.blob) : "?",
                     text ? PlainString(*text, ValueText) : ContentsText(node.children[1]));
}

std::string VariantText(const Node& node) {
  std::string name = Printable(node.type->label());
  if (node.children.empty()) return name;
  // Data without a name is a tuple or a struct of the variant's own, which has its brackets.
  const Node& data = node.children[0];
  if (data.name.empty() && data.value.is_known()) return name + ContentsText(data);
  return fmt::format("{}({})", name, ContentsText(data));
}

std::string MemberJson(const Node& member) { return JsonKey(member.name) + ContentsJson(member); }

std::string MemberText(const Node& member) {
  return Printable(member.name) + '=' + ContentsText(member);
}

std::string PathOfChild(const Node& parent, size_t index, const std::string& path) {
  switch (parent.type->form()) {
    case pb::Field::FORM_STRUCT:
      return fmt::format("{}.{}", path, parent.children[index].name);
    case pb::Field::FORM_VARIANT:
      return fmt::format("{}.{}", path, parent.type->label());
    case pb::Field::FORM_TYPED:
      return path + (index == 0 ? ".type" : ".value");
    default:
      return fmt::format("{}[{}]", path, index);
  }
}

bool HasUnknownPart(const Node& node) {
  return !node.value.is_known() || std::ranges::any_of(node.children, HasUnknownPart);
}

void AddUnknownParts(const Node& node, const std::string& path, std::vector<UnknownPart>& parts) {
  if (node.is_past_cut) {
    parts.push_back({path, "the value was cut before it"});
  } else if (!node.value.is_known()) {
    parts.push_back({path, WhyUnknown(*node.type, node.value)});
  }
  for (size_t i = 0; i < node.children.size(); ++i) {
    if (HasUnknownPart(node.children[i]))
      AddUnknownParts(node.children[i], PathOfChild(node, i, path), parts);
  }
}

}  // namespace

std::string ContentsJson(const Node& node) {
  if (!node.value.is_known()) return "null";
  switch (node.type->form()) {
    case pb::Field::FORM_STRUCT:
      return '{' + Joined(node, ",", MemberJson) + '}';
    case pb::Field::FORM_TUPLE:
    case pb::Field::FORM_LIST:
    case pb::Field::FORM_ELEMENTS:
      return '[' + Joined(node, ",", ContentsJson) + ']';
    case pb::Field::FORM_VARIANT:
      if (node.children.empty()) return JsonString(node.type->label());
      return '{' + JsonKey(node.type->label()) + ContentsJson(node.children[0]) + '}';
    case pb::Field::FORM_NIL:
      return "null";
    case pb::Field::FORM_TYPED:
      return TypedJson(node);
    case pb::Field::FORM_CONSTANT:
      return PlainString(node.value.blob, JsonValue);
    default:
      return PlainPart(node, JsonValue);
  }
}

std::string ContentsText(const Node& node) {
  if (!node.value.is_known()) return node.value.state == pb::VALUE_NULL_POINTER ? "null" : "?";
  switch (node.type->form()) {
    case pb::Field::FORM_STRUCT:
      return '{' + Joined(node, ", ", MemberText) + '}';
    case pb::Field::FORM_TUPLE:
      return '(' + Joined(node, ", ", ContentsText) + ')';
    case pb::Field::FORM_LIST:
    case pb::Field::FORM_ELEMENTS:
      return '[' + Joined(node, ",", ContentsText) + ']';
    case pb::Field::FORM_VARIANT:
      return VariantText(node);
    case pb::Field::FORM_NIL:
      return Printable(node.type->label());
    case pb::Field::FORM_TYPED:
      return TypedText(node);
    case pb::Field::FORM_CONSTANT:
      return PlainString(node.value.blob, ValueText);
    default:
      return PlainPart(node, ValueText);
  }
}

bool IsSingleValue(const pb::Field& type) {
  return type.form() == pb::Field::FORM_PLAIN && !type.is_array() && !type.is_container();
}

std::vector<UnknownPart> UnknownPartsOf(const Node& node, const std::string& name) {
  std::vector<UnknownPart> parts;
  AddUnknownParts(node, name, parts);
  return parts;
}

}  // namespace pmud
