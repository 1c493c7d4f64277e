// Small operations on text. Names and strings from a target can hold any bytes, so they must pass
// through Printable before they reach a terminal or a log.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

// Returns the length of the UTF-8 character that starts `text`, or 0 if it is not well-formed.
size_t Utf8Length(std::string_view text);

// Decodes one well-formed character, as measured by Utf8Length.
char32_t CodePointOf(std::string_view character);

// Encodes one character as UTF-8. A number that is no character gives U+FFFD.
std::string CharacterOf(char32_t code);

// Whether the character could move a terminal's cursor, or recolour, end or reorder a line.
bool IsControl(char32_t code);

// Copies `text`, but writes control characters and bytes that are not UTF-8 as \xNN.
std::string Printable(std::string_view text);

// Writes each byte as two hexadecimal digits.
std::string Hex(std::string_view bytes);

// Empty parts are left out.
std::vector<std::string_view> Split(std::string_view text, char separator);

// Returns what follows the last slash.
std::string_view BaseName(std::string_view path);

// Formats a number as "1,234,567".
std::string WithCommas(uint64_t number);

// Lists the first few names for a message, as in "a, b, c, d, e and 7 more".
std::string Several(const std::vector<std::string>& names);

// Joins words into a command line that a shell would accept, quoting those that need it.
std::string ShellWords(const std::vector<std::string>& words);

// Formats a count with its noun, as in "1 hit" and "2,000 hits".
std::string Counted(uint64_t count, std::string_view noun);

// Returns nothing unless all of `text` is a number that fits in a T.
template <typename T>
std::optional<T> ParseNumber(std::string_view text, int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace pmud
