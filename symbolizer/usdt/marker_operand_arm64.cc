#include "common/text.h"
#include "symbolizer/usdt/marker_operand.h"

namespace pmud {

bool IsVectorRegister(std::string_view text) {
  return text.size() > 1 && std::string_view("vqdshb").find(text[0]) != std::string_view::npos &&
         ParseNumber<uint8_t>(text.substr(1));
}

// "x0", "12", "[sp, 16]", "[x0, x1, lsl 3]" or "[x0, #:lo12:table+8]".
bool ParseOperand(const ElfFile& file, const Marker& marker, std::string_view text,
                  MarkerArgument& out) {
  constexpr std::string_view kLowBits = ":lo12:";
  constexpr uint64_t kLowMask = 0xfff;
  out.is_loaded = text.starts_with('[') && text.ends_with(']');
  Sum& sum = out.sum;
  sum.scale = 1;
  for (std::string_view part : Split(out.is_loaded ? text.substr(1, text.size() - 2) : text, ',')) {
    part.remove_prefix(std::min(part.find_first_not_of(" #"), part.size()));
    Sum number;
    if (const std::optional<NamedRegister> reg = RegisterNamed(part)) {
      if (sum.index || (sum.base && part.starts_with('w'))) return false;
      (sum.base ? sum.index : sum.base) = reg->number;
    } else if (part.starts_with("lsl ") && part.back() >= '0' && part.back() <= '3') {
      sum.scale = 1U << (part.back() - '0');
    } else if (part.starts_with(kLowBits)) {
      if (!ParseDisplacement(file, marker, part.substr(kLowBits.size()), number)) return false;
      sum.displacement = static_cast<int64_t>((marker.address + number.displacement) & kLowMask);
    } else if (part != "xzr" && part != "wzr" &&
               (part.empty() || !ParseDisplacement(file, marker, part, sum))) {
      return false;
    }
  }
  return true;
}

}  // namespace pmud
