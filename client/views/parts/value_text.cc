#include "client/views/parts/value_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "client/views/parts/contents_text.h"
#include "client/views/parts/json_parts.h"
#include "common/text.h"

namespace pmud {
namespace {

using Field = pb::Field;

constexpr std::string_view kNullPointerReason = "a pointer is null";

enum class Syntax { kJson, kText };

std::string NumberText(const Field& field, uint64_t bits, Syntax syntax) {
  const auto word = [syntax](std::string_view text) {
    return syntax == Syntax::kJson ? JsonString(text) : Printable(text);
  };
  for (const pb::Enumerator& enumerator : field.enumerators()) {
    if (static_cast<uint64_t>(enumerator.value()) == bits) return word(enumerator.name());
  }
  switch (field.kind()) {
    case Field::KIND_SIGNED:
      return std::to_string(static_cast<int64_t>(bits));
    case Field::KIND_HEX:
      return word(fmt::format("{:#x}", bits));
    case Field::KIND_FLOAT: {
      const double value = FloatOf(field, bits);
      const std::string text = field.bytes() == sizeof(float)
                                   ? fmt::format("{}", static_cast<float>(value))
                                   : fmt::format("{}", value);
      return std::isfinite(value) ? text : word(text);
    }
    case Field::KIND_BOOL:
      if (bits <= 1) return bits == 1 ? "true" : "false";
      [[fallthrough]];
    default:
      return std::to_string(bits);
  }
}

std::string ArrayText(const Field& field, std::string_view bytes, Syntax syntax) {
  const uint32_t unused_bits = 64 - 8 * field.bytes();
  std::string text = "[";
  for (; bytes.size() >= field.bytes(); bytes.remove_prefix(field.bytes())) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), field.bytes());
    if (field.kind() == Field::KIND_SIGNED)  // Extend the sign to 64 bits.
      bits = static_cast<int64_t>(bits << unused_bits) >> unused_bits;
    if (text.size() > 1) text += ',';
    text += NumberText(field, bits, syntax);
  }
  return text + ']';
}

struct Replacement {
  char from;
  std::string_view to;
};

std::string Replaced(std::string_view text, std::initializer_list<Replacement> replacements) {
  std::string out;
  for (const char c : text) {
    const auto* found = std::ranges::find(replacements, c, &Replacement::from);
    out += found == replacements.end() ? std::string_view(&c, 1) : found->to;
  }
  return out;
}

// Writes a string or a buffer as a C literal.
std::string QuotedText(std::string_view bytes) {
  const std::string escaped = Replaced(
      bytes, {{'\\', R"(\\)"}, {'"', R"(\")"}, {'\n', R"(\n)"}, {'\r', R"(\r)"}, {'\t', R"(\t)"}});
  return '"' + Printable(escaped) + '"';
}

std::string ListText(const Field& field, std::string_view blob,
                     std::string (*render)(const Field&, const Value&)) {
  Field element_field = field;
  element_field.set_is_list(false);
  return JsonArray(ElementsOf(blob), [&](std::optional<std::string_view> element) {
    if (!element) return render(element_field, {.state = pb::VALUE_UNREADABLE});
    return render(element_field, {.state = pb::VALUE_KNOWN, .blob = *element});
  });
}

std::string BlobText(const Field& field, std::string_view blob) {
  if (field.is_list()) return ListText(field, blob, ValueText);
  if (field.is_array()) return ArrayText(field, blob, Syntax::kText);
  return QuotedText(blob);
}

std::string Marked(const std::string& text, bool is_cut) {
  return is_cut ? text + "...(cut)" : text;
}

}  // namespace

std::string WithEscapedBackslashes(std::string_view bytes) {
  return Replaced(bytes, {{'\\', R"(\x5c)"}});
}

std::string JsonValue(const Field& field, const Value& value) {
  if (!value.is_known()) return "null";
  if (HasContents(field)) return ContentsJson(ReadContents(field, value).root);
  if (field.is_array()) return ArrayText(field, value.blob, Syntax::kJson);
  if (field.is_list() && IsBlob(field)) return ListText(field, value.blob, JsonValue);
  if (!IsBlob(field)) return NumberText(field, value.number, Syntax::kJson);
  if (value.blob.empty()) return R"("")";
  if (field.kind() != Field::KIND_BYTES) return JsonString(value.blob);
  return JsonString(WithEscapedBackslashes(value.blob));
}

std::string ValueText(const Field& field, const Value& value) {
  if (!value.is_known()) return value.state == pb::VALUE_NULL_POINTER ? "null" : "?";
  if (!IsBlob(field)) return NumberText(field, value.number, Syntax::kText);
  if (!HasContents(field)) return Marked(BlobText(field, value.blob), value.state == pb::VALUE_CUT);
  const Contents contents = ReadContents(field, value);
  return Marked(ContentsText(contents.root), contents.is_cut);
}

std::string ExplainedValueText(const Field& field, const Value& value) {
  const auto explained = [](const std::string& text, std::string_view why) {
    return fmt::format("{} ({})", text, Printable(why));
  };
  if (!value.is_known() && value.state != pb::VALUE_NULL_POINTER)
    return explained("?", WhyUnknown(field, value));
  if (!HasContents(field)) return ValueText(field, value);
  const Contents contents = ReadContents(field, value);
  std::string text = Marked(ContentsText(contents.root), contents.is_cut);
  for (const UnknownPart& part : UnknownPartsOf(contents.root, field.name())) {
    if (part.why != kNullPointerReason) return explained(text, part.why);
  }
  return text;
}

bool IsValueCut(const Field& field, const Value& value) {
  return HasContents(field) ? ReadContents(field, value).is_cut : value.state == pb::VALUE_CUT;
}

std::string_view WhyUnknown(const Field& field, const Value& value) {
  if (!field.missing().empty()) return field.missing();
  switch (value.state) {
    case pb::VALUE_NULL_POINTER:
      return kNullPointerReason;
    case pb::VALUE_UNREADABLE:
      return "its memory cannot be read";
    case pb::VALUE_NO_ROOM:
      return "it found no room; try a larger --buffer";
    case pb::VALUE_NO_RETURN:
      return "the call did not return";
    case pb::VALUE_DIVISION_BY_ZERO:
      return "it divides by zero";
    case pb::VALUE_OUT_OF_BOUNDS:
      return "an index is outside the bounds of its array";
    case pb::VALUE_NEGATIVE_LENGTH:
      return "its length is negative, or too large to be one";
    case pb::VALUE_OTHER_VARIANT:
      return "it is empty, or holds another variant";
    case pb::VALUE_NO_END:
      return "its end was not found within the limit";
    case pb::VALUE_NO_THREAD_STORAGE:
      return "the way to this thread's copy of it is not set up, or pmud cannot follow that";
    default:
      return "it is unknown";
  }
}

}  // namespace pmud
