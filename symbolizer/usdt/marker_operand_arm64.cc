#include "common/text.h"
#include "symbolizer/usdt/marker_operand.h"

namespace pmud {
namespace {

// The first register is the base, and the second the index. A 32-bit index would need extending,
// which a Sum cannot express.
bool AddRegister(uint32_t number, bool is_32_bit, Sum& sum) {
  if (sum.index || (sum.base && is_32_bit)) return false;
  if (sum.base) {
    sum.index = number;
  } else {
    sum.base = number;
  }
  return true;
}

// Adds one of the parts between an operand's commas to `sum`.
bool ParsePart(const ElfFile& file, const Marker& marker, std::string_view part, Sum& sum) {
  constexpr std::string_view kOffsetInPage = ":lo12:";
  constexpr uint64_t kPageBytes = 4096;
  if (const std::optional<NamedRegister> reg = RegisterNamed(part))
    return AddRegister(reg->number, /*is_32_bit=*/part.starts_with('w'), sum);
  if (part == "xzr" || part == "wzr") return true;
  if (part.starts_with("lsl ") && part.back() >= '0' && part.back() <= '3') {
    sum.scale = 1U << (part.back() - '0');
    return true;
  }
  if (part.starts_with(kOffsetInPage)) {
    Sum from_marker;
    if (!ParseDisplacement(file, marker, part.substr(kOffsetInPage.size()), from_marker))
      return false;
    const Address address = marker.address + from_marker.displacement;
    sum.displacement = static_cast<int64_t>(address % kPageBytes);
    return true;
  }
  return !part.empty() && ParseDisplacement(file, marker, part, sum);
}

}  // namespace

std::optional<uint32_t> VectorRegisterNamed(std::string_view text) {
  if (text.find_first_of("vqdshb") != 0) return std::nullopt;
  return ParseNumber<uint32_t>(text.substr(1));
}

// The forms are "x0", "12", "[sp, 16]", "[x0, x1, lsl 3]" and "[x0, #:lo12:table+8]".
bool ParseOperand(const ElfFile& file, const Marker& marker, std::string_view text,
                  MarkerArgument& out) {
  out.is_loaded = text.starts_with('[') && text.ends_with(']');
  if (out.is_loaded) text = text.substr(1, text.size() - 2);
  out.sum.scale = 1;
  for (std::string_view part : Split(text, ',')) {
    part.remove_prefix(std::min(part.find_first_not_of(" #"), part.size()));
    if (!ParsePart(file, marker, part, out.sum)) return false;
  }
  return true;
}

}  // namespace pmud
