// What the files that read x86 code share.
#pragma once

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <optional>

namespace pmud {

inline const ZydisDecoder& Decoder() {
  static const ZydisDecoder decoder = [] {
    ZydisDecoder made;
    ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return made;
  }();
  return decoder;
}

template <typename T>
bool IsOneOf(T value, std::initializer_list<T> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// DWARF's number for the general register that this is a part of.
inline std::optional<uint32_t> NumberOf(ZydisRegister reg) {
  constexpr auto kNumbers =
      std::to_array<uint32_t>({0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15});
  reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
  if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15) return std::nullopt;
  return kNumbers[reg - ZYDIS_REGISTER_RAX];
}

inline bool IsHighByte(ZydisRegister reg) {
  return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

}  // namespace pmud
