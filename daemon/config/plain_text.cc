#include "daemon/config/plain_text.h"

#include <iconv.h>

#include "common/text.h"

namespace pmud {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// What cannot be converted stays as it is, for the parser to refuse.
std::string Converted(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::string(bytes);
  std::string text(3 * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  return text.substr(0, text.size() - out_left).append(in, in_left);
}

bool IsUtf8(std::string_view text) {
  while (const size_t length = text.empty() ? 0 : Utf8Length(text)) text.remove_prefix(length);
  return text.empty();
}

std::string ToUtf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0))
    return Converted(bytes, "UTF-16LE");
  if (bytes.starts_with("\xfe\xff") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0))
    return Converted(bytes, "UTF-16BE");
  return IsUtf8(bytes) ? std::string(bytes) : Converted(bytes, "WINDOWS-1252");
}

}  // namespace

std::string ToPlainText(std::string_view bytes) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  const std::string text = ToUtf8(bytes);
  std::string plain;
  // A string may mean its odd spaces, so a line is changed only up to its first.
  bool is_quoted = false;
  for (std::string_view rest = text; !rest.empty();) {
    size_t length = 1;
    if (rest.starts_with('\r') || rest.starts_with('\n')) {
      length = rest.starts_with("\r\r\n") ? 3 : (rest.starts_with("\r\n") ? 2 : 1);
      plain += '\n';
      is_quoted = false;
    } else if (!is_quoted && rest.starts_with(kByteOrderMark)) {
      length = kByteOrderMark.size();
    } else if (!is_quoted && rest.starts_with(kNoBreakSpace)) {
      length = kNoBreakSpace.size();
      plain += ' ';
    } else if (rest != "\x1a") {  // DOS's end of file
      is_quoted = is_quoted || rest[0] == '"' || rest[0] == '\'';
      plain += rest[0];
    }
    rest.remove_prefix(length);
  }
  return plain;
}

}  // namespace pmud
