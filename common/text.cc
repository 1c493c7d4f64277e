#include "common/text.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace pmud {
namespace {

struct DecodedCharacter {
  char32_t code = 0;
  size_t length = 0;  // It is 0 if the text is empty or malformed.
};

DecodedCharacter DecodeFirstCharacter(std::string_view text) {
  if (text.empty()) return {};
  // Most text is ASCII, which is not worth a call into the library.
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return {first, 1};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (length <= 0) return {};
  return {static_cast<char32_t>(code), static_cast<size_t>(length)};
}

bool IsPrintableAscii(char c) { return c >= ' ' && c <= '~'; }

// Puts "..." in place of the middle of a long text. No character is split.
std::string WithoutMiddle(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  const auto is_inside_character = [&](size_t at) { return (text[at] & 0xc0) == 0x80; };
  size_t head_end = max_bytes / 2;
  size_t tail_begin = text.size() - max_bytes / 2 + 3;
  while (head_end > 0 && is_inside_character(head_end)) --head_end;
  while (tail_begin < text.size() && is_inside_character(tail_begin)) ++tail_begin;
  return fmt::format("{}...{}", text.substr(0, head_end), text.substr(tail_begin));
}

bool IsSafeInShell(unsigned char c) {
  return std::isalnum(c) != 0 || std::string_view("_-+=:,./@").find(c) != std::string_view::npos;
}

std::string QuoteForShell(const std::string& word) {
  if (!word.empty() && std::ranges::all_of(word, IsSafeInShell)) return word;
  std::string quoted = "'";
  for (const char c : word) {
    if (c == '\'') {
      quoted += R"('\'')";
    } else {
      quoted += c;
    }
  }
  return quoted + '\'';
}

}  // namespace

size_t Utf8Length(std::string_view text) { return DecodeFirstCharacter(text).length; }

char32_t CodePointOf(std::string_view character) { return DecodeFirstCharacter(character).code; }

std::string CharacterOf(char32_t code) {
  constexpr utf8proc_int32_t kReplacement = 0xfffd;
  const auto wanted = static_cast<utf8proc_int32_t>(code);
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t length =
      utf8proc_encode_char(utf8proc_codepoint_valid(wanted) ? wanted : kReplacement, bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

// The ranges are spelt out because Unicode's own category of formatting characters is wider. It
// includes harmless ones, such as the joiner inside many emoji.
bool IsControl(char32_t code) {
  const bool is_terminal_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool is_line_separator = code == 0x2028 || code == 0x2029;
  const bool changes_direction =
      (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_terminal_control || is_line_separator || changes_direction;
}

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return IsPrintableAscii(c); }))
    return std::string(text);
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const auto [code, length] = DecodeFirstCharacter(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    if (length > 0 && !IsControl(code)) {
      out += character;
    } else {
      for (const char byte : character) out += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
    text.remove_prefix(character.size());
  }
  return out;
}

std::string Hex(std::string_view bytes) {
  std::string out;
  for (const char byte : bytes) out += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return out;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string WithCommas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, ",");
  return digits;
}

std::string Several(const std::vector<std::string>& names) {
  constexpr size_t kMaxShown = 5;
  // A few names from C++ or Rust would otherwise fill the screen.
  constexpr size_t kMaxBytes = 120;
  std::string text;
  size_t shown = 0;
  for (; shown < std::min(names.size(), kMaxShown); ++shown) {
    if (shown > 0 && text.size() + names[shown].size() > kMaxBytes) break;
    if (shown > 0) text += ", ";
    text += WithoutMiddle(names[shown], kMaxBytes);
  }
  if (shown < names.size()) text += fmt::format(" and {} more", WithCommas(names.size() - shown));
  return text;
}

std::string ShellWords(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty()) text += ' ';
    text += QuoteForShell(word);
  }
  return text;
}

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", WithCommas(count), noun, count == 1 ? "" : "s");
}

}  // namespace pmud
