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

void DetailWriter::BeginValue(std::string_view key) {
  if (is_json_) {
    out_.append(",\"").append(key).append("\":");
  } else {
    out_.append("  ").append(key).append("=");
  }
}

void DetailWriter::Unknown(std::string_view key) {
  if (is_json_) out_.append(",\"").append(key).append("\":null");
}

void DetailWriter::Number(std::string_view key, std::optional<uint64_t> number) {
  if (!number) return Unknown(key);
  BeginValue(key);
  AppendNumber(*number, 10, out_);
}

void DetailWriter::Duration(std::string_view key, uint64_t ns) {
  if (is_json_) return Number(std::string(key) + "_ns", ns);
  BeginValue(key);
  out_ += FormatDuration(ns);
}

void DetailWriter::Flag(std::string_view key, bool flag) {
  BeginValue(key);
  out_ += flag ? "true" : "false";
}

void DetailWriter::Handle(std::string_view key, uint64_t handle) {
  if (handle == 0) return Unknown(key);
  BeginValue(key);
  out_ += is_json_ ? "\"0x" : "0x";
  AppendNumber(handle, 16, out_);
  if (is_json_) out_ += '"';
}

void DetailWriter::Sizes(std::string_view key, std::span<const uint64_t> sizes) {
  if (sizes.empty()) return Unknown(key);
  BeginValue(key);
  if (is_json_) out_ += '[';
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (i > 0) out_ += is_json_ ? ',' : 'x';
    AppendNumber(sizes[i], 10, out_);
  }
  if (is_json_) out_ += ']';
}

void DetailWriter::Captured(const pb::Field& field, const Value& value) {
  if (!value.is_known()) return Unknown(field.name());
  BeginValue(field.name());
  out_ += is_json_ ? JsonValue(field, value) : ValueText(field, value);
}

void DetailWriter::Text(std::string_view key, std::string_view text) {
  if (text.empty()) return Unknown(key);
  BeginValue(key);
  out_ += is_json_ ? JsonString(text) : Printable(text);
}

void DetailWriter::Word(std::string_view key, std::string_view word, std::string_view otherwise) {
  if (is_json_) return Text(key, word);
  const std::string_view shown = word.empty() ? otherwise : word;
  if (!shown.empty()) out_.append("  ").append(Printable(shown));
}

}  // namespace pmud
