#include "symbolizer/python/python_code.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "abi/python.h"
#include "common/bytes.h"
#include "symbolizer/python/python_file.h"

namespace pmud {
namespace {

// The content of a str or a bytes.
struct Content {
  std::string_view bytes;
  size_t char_bytes = 1;
  bool is_cut = false;
};

// Takes the parts of a code stream off its front.
class CodeReader {
 public:
  CodeReader(const ElfFile& file, const pmud_python_layout& layout, std::string_view stream)
      : file_(file), layout_(layout), rest_(stream) {}

  template <typename T>
  T Take() {
    const std::string_view bytes = TakeBytes(sizeof(T));
    return bytes.size() == sizeof(T) ? Load<T>(bytes.data()) : T{};
  }

  Content TakeContent(bool is_string) {
    const auto word = Take<uint64_t>();
    if ((word & PMUD_PYTHON_IS_IN_FILE) != 0) return ContentInFile(Take<Address>(), is_string);
    return {.bytes = TakeBytes(static_cast<uint32_t>(word)),
            .char_bytes = word >> 32 & 0xff,
            .is_cut = (word & PMUD_PYTHON_IS_CUT) != 0};
  }

 private:
  // Each part is padded to whole words.
  std::string_view TakeBytes(size_t count) {
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(std::min(rest_.size(), (count + 7) / 8 * 8));
    return bytes.size() == count ? bytes : std::string_view();
  }

  Content ContentInFile(Address address, bool is_string) const {
    const std::string_view object = file_.BytesAt(address);
    if (object.size() < std::max<size_t>(layout_.compact_data, PMUD_PYTHON_STRING_STATE + 8))
      return {};
    const auto length = Load<uint32_t>(object.data() + PMUD_PYTHON_OBJECT_LENGTH);
    if (!is_string) return {object.substr(PMUD_PYTHON_BYTES_DATA, length)};
    const auto state = Load<uint64_t>(object.data() + PMUD_PYTHON_STRING_STATE);
    if (pmud_python_is_compact(state) == 0) return {};
    const size_t start =
        pmud_python_is_ascii(state) != 0 ? layout_.ascii_data : layout_.compact_data;
    const size_t char_bytes = pmud_python_char_bytes(state);
    return {object.substr(start, length * char_bytes), char_bytes};
  }

  const ElfFile& file_;
  const pmud_python_layout& layout_;
  std::string_view rest_;
};

std::string ToUtf8(const Content& content) {
  const size_t char_bytes = content.char_bytes;
  if (char_bytes != 1 && char_bytes != 2 && char_bytes != 4) return {};
  std::string text;
  for (size_t at = 0; at + char_bytes <= content.bytes.size(); at += char_bytes) {
    int32_t character = 0;
    std::memcpy(&character, &content.bytes[at], char_bytes);
    // Python keeps each byte of a path that is not UTF-8 as one of these surrogates.
    if (character >= 0xdc80 && character <= 0xdcff) {
      text += static_cast<char>(character);
      continue;
    }
    std::array<utf8proc_uint8_t, 4> encoded{};
    const utf8proc_ssize_t length = utf8proc_encode_char(character, encoded.data());
    text.append(encoded.begin(), encoded.begin() + length);
  }
  return content.is_cut ? text + "..." : text;
}

// A number has six bits in each byte, the lowest first. Its own lowest bit is the sign.
std::optional<int64_t> SignedNumberAt(std::string_view bytes) {
  constexpr size_t kMaxBytes = 6;
  int64_t number = 0;
  for (size_t i = 0; i < std::min(bytes.size(), kMaxBytes); ++i) {
    number |= int64_t{bytes[i] & 63} << (6 * i);
    if ((bytes[i] & 64) == 0) return (number & 1) != 0 ? -(number >> 1) : number >> 1;
  }
  return std::nullopt;
}

}  // namespace

// An entry begins with the only byte of it that has the top bit. That byte has the entry's form,
// and how many two-byte units of code it covers. Each entry's line counts from the one before.
uint32_t PythonLineAt(std::string_view table, int32_t first_line, int32_t offset) {
  constexpr int kSameLine = 10;
  constexpr int kTwoLinesOn = 12;
  constexpr int kNoLine = 15;
  if (offset < 0) return std::max(first_line, 0);
  int64_t line = first_line;
  int64_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto head = static_cast<uint8_t>(table[at]);
    if (head < 128) continue;
    const int form = head >> 3 & 15;
    if (form > kSameLine && form <= kTwoLinesOn) line += form - kSameLine;
    if (form > kTwoLinesOn && form != kNoLine) {
      const std::optional<int64_t> distance = SignedNumberAt(table.substr(at + 1));
      if (!distance) return 0;
      line += *distance;
    }
    end += int64_t{2} * ((head & 7) + 1);
    if (offset < end) return form != kNoLine && std::in_range<uint32_t>(line) ? line : 0;
  }
  return 0;
}

sym::Descriptions DescribePythonFrames(const ElfFile& interpreter,
                                       const sym::PythonFrames& frames) {
  sym::Descriptions descriptions;
  const std::string python = FindPython(interpreter).description();
  if (python.size() != sizeof(pmud_python)) return descriptions;
  const pmud_python_layout layout = Load<pmud_python>(python.data()).layout;

  for (const sym::PythonFrames::Code& code : frames.codes()) {
    const std::string_view stream(reinterpret_cast<const char*>(code.words().data()),
                                  code.words_size() * sizeof(uint64_t));
    CodeReader reader(interpreter, layout, stream);
    const auto head = reader.Take<pmud_python_code_head>();
    const std::string function = ToUtf8(reader.TakeContent(/*is_string=*/true));
    const std::string file = ToUtf8(reader.TakeContent(/*is_string=*/true));
    const Content table = reader.TakeContent(/*is_string=*/false);
    for (const int32_t instruction : code.instructions()) {
      sym::Location& location = *descriptions.add_descriptions()->add_locations();
      location.set_function(function);
      location.set_file(file);
      location.set_line(PythonLineAt(table.bytes, head.first_line, instruction));
    }
  }
  return descriptions;
}

}  // namespace pmud
