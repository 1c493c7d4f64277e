#include "daemon/config/plain_text.h"

#include <iconv.h>

#include "common/text.h"

namespace pmud {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
constexpr std::string_view kDosEndOfFile = "\x1a";

// What cannot be converted stays as it is, for the parser to refuse.
std::string ConvertFrom(const char* encoding, std::string_view bytes) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::string(bytes);
  constexpr size_t kMaxUtf8BytesPerByte = 3;
  std::string text(kMaxUtf8BytesPerByte * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  text.append(in, in_left);
  return text;
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

// UTF-16 shows itself by a byte order mark, or by the zero byte in its first ASCII character.
std::string ToUtf8(std::string_view bytes) {
  const bool only_first_is_zero = bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0;
  const bool only_second_is_zero = bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0;
  if (bytes.starts_with("\xff\xfe") || only_second_is_zero) return ConvertFrom("UTF-16LE", bytes);
  if (bytes.starts_with("\xfe\xff") || only_first_is_zero) return ConvertFrom("UTF-16BE", bytes);
  if (!IsUtf8(bytes)) return ConvertFrom("WINDOWS-1252", bytes);
  return std::string(bytes);
}

// Returns the length of the line end at the start of `text`, or 0 if there is none.
size_t LineEndLength(std::string_view text) {
  // The first form comes from converting a file to DOS line ends twice.
  for (const std::string_view line_end : {"\r\r\n", "\r\n", "\r", "\n"}) {
    if (text.starts_with(line_end)) return line_end.size();
  }
  return 0;
}

}  // namespace

std::string ToPlainText(std::string_view bytes) {
  const std::string text = ToUtf8(bytes);
  std::string plain;
  // Odd spaces may be meant inside a string, so a line is changed only up to its first quote.
  bool is_past_quote = false;
  std::string_view rest = text;
  while (!rest.empty() && rest != kDosEndOfFile) {
    const size_t line_end_length = LineEndLength(rest);
    if (line_end_length > 0) {
      plain += '\n';
      is_past_quote = false;
      rest.remove_prefix(line_end_length);
    } else if (!is_past_quote && rest.starts_with(kByteOrderMark)) {
      rest.remove_prefix(kByteOrderMark.size());
    } else if (!is_past_quote && rest.starts_with(kNoBreakSpace)) {
      plain += ' ';
      rest.remove_prefix(kNoBreakSpace.size());
    } else {
      if (rest[0] == '"' || rest[0] == '\'') is_past_quote = true;
      plain += rest[0];
      rest.remove_prefix(1);
    }
  }
  return plain;
}

}  // namespace pmud
