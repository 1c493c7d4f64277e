// Small operations on text, among them making a target's bytes safe to show.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

// The length of the well-formed UTF-8 character that starts `text`, or 0.
size_t Utf8Length(std::string_view text);

// Of one character, as Utf8Length measured it.
char32_t CodePointOf(std::string_view character);

// Whether it could move the cursor, or recolour, end or reorder a line.
bool IsControl(char32_t code);

// Writes as \xNN whatever is a control or is not UTF-8.
std::string Printable(std::string_view text);

std::string Hex(std::string_view bytes);

// Omits empty parts.
std::vector<std::string_view> Split(std::string_view text, char separator);

std::string_view BaseName(std::string_view path);

// "1,234,567"
std::string WithCommas(uint64_t number);

// "a, b, c, d, e and 7 more"
std::string Several(const std::vector<std::string>& names);

// As a shell would need them, with quotes around those that have more than letters and paths do.
std::string ShellWords(const std::vector<std::string>& words);

// "1 hit", "2,000 hits"
std::string Counted(uint64_t count, std::string_view noun);

// All of `text` must be the number.
template <typename T>
std::optional<T> ParseNumber(std::string_view text, int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace pmud
