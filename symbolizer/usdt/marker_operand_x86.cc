#include "common/text.h"
#include "symbolizer/usdt/marker_operand.h"

namespace pmud {
namespace {

// Parses a base, an index and a scale, such as "%rax,%rdx,8". Any of them may be missing.
bool ParseRegisters(std::string_view text, Sum& sum) {
  bool expects_base = !text.starts_with(',');
  sum.scale = 1;
  for (const std::string_view part : Split(text, ',')) {
    const std::optional<NamedRegister> reg = RegisterNamed(part.substr(1));
    if (part.starts_with('%') && reg) {
      if (expects_base) {
        sum.base = reg->number;
      } else {
        sum.index = reg->number;
      }
      expects_base = false;
    } else if (const auto scale = ParseNumber<uint8_t>(part)) {
      sum.scale = *scale;
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<uint32_t> VectorRegisterNamed(std::string_view text) {
  constexpr std::string_view kPrefix = "%xmm";
  if (!text.starts_with(kPrefix)) return std::nullopt;
  return ParseNumber<uint32_t>(text.substr(kPrefix.size()));
}

// The forms are "$12", "%edi" and "16(%rax,%rdx,8)".
bool ParseOperand(const ElfFile& file, const Marker& marker, std::string_view text,
                  MarkerArgument& out) {
  if (text.starts_with('$')) return ParseDisplacement(file, marker, text.substr(1), out.sum);
  if (text.starts_with('%')) {
    const std::optional<NamedRegister> reg = RegisterNamed(text.substr(1));
    if (!reg) return false;
    out.sum.base = reg->number;
    out.low_bit = reg->low_bit;
    return true;
  }
  out.is_loaded = true;
  const size_t open = text.find('(');
  if (open != std::string_view::npos) {
    if (!text.ends_with(')')) return false;
    const std::string_view registers = text.substr(open + 1, text.size() - open - 2);
    if (!ParseRegisters(registers, out.sum)) return false;
  }
  return ParseDisplacement(file, marker, text.substr(0, open), out.sum);
}

}  // namespace pmud
