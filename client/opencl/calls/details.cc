#include "client/opencl/calls/details.h"

#include <array>
#include <charconv>

#include "client/views/parts/json_parts.h"
#include "client/views/parts/value_text.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

void AppendNumber(uint64_t number, int base, std::string& out) {
  std::array<char, 20> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr);
}

}  // namespace

bool Details::Key(std::string_view key, bool is_known) {
  if (is_json_) out_.append(",\"").append(key).append(is_known ? "\":" : "\":null");
  if (!is_json_ && is_known) out_.append("  ").append(key).append("=");
  return is_known;
}

void Details::Number(std::string_view key, std::optional<uint64_t> number) {
  if (Key(key, number.has_value())) AppendNumber(*number, 10, out_);
}

void Details::Duration(std::string_view key, uint64_t ns) {
  if (is_json_) return Number(std::string(key) + "_ns", ns);
  Key(key);
  out_ += FormatDuration(ns);
}

void Details::Flag(std::string_view key, bool flag) {
  Key(key);
  out_ += flag ? "true" : "false";
}

void Details::Handle(std::string_view key, uint64_t handle) {
  if (!Key(key, handle != 0)) return;
  out_ += is_json_ ? "\"0x" : "0x";
  AppendNumber(handle, 16, out_);
  if (is_json_) out_ += '"';
}

void Details::Sizes(std::string_view key, std::span<const uint64_t> sizes) {
  if (!Key(key, !sizes.empty())) return;
  if (is_json_) out_ += '[';
  for (const uint64_t size : sizes) {
    AppendNumber(size, 10, out_);
    out_ += is_json_ ? ',' : 'x';
  }
  out_.pop_back();
  if (is_json_) out_ += ']';
}

void Details::Captured(const pb::Field& field, const Value& value) {
  if (Key(field.name(), value.is_known())) out_ += (is_json_ ? JsonValue : ValueText)(field, value);
}

void Details::Text(std::string_view key, std::string_view text) {
  if (Key(key, !text.empty())) out_ += (is_json_ ? JsonString : Printable)(text);
}

void Details::Word(std::string_view key, std::string_view word, std::string_view otherwise) {
  if (is_json_) return Text(key, word);
  if (!word.empty() || !otherwise.empty())
    out_.append("  ").append(Printable(word.empty() ? otherwise : word));
}

}  // namespace pmud
