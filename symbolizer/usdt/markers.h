// Reads USDT markers: the nops that a program's author has set aside for probes.
//
// Each has a note in .note.stapsdt, with its address, its name, and where its arguments are. Those
// are written as for the assembler, so "-4@%edi" is a signed number of 4 bytes in edi.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbolizer/arch/instruction.h"
#include "symbolizer/elf/elf_file.h"

namespace pmud {

inline constexpr std::string_view kMarkerPrefix = "usdt:";

struct Marker {
  std::string where;  // usdt:PROVIDER:NAME
  Address address = 0;
  // The address of a count that the program checks before it prepares the arguments, or 0.
  Address semaphore = 0;
  std::vector<std::string_view> arguments;  // For ParseMarkerArgument.
};

std::vector<Marker> ReadMarkers(const ElfFile& file);

struct MarkerArgument {
  uint32_t bytes = 8;
  bool is_signed = false;
  bool is_float = false;

  // The value or, with `is_loaded`, its address. The pc stands for the marker's address.
  Sum sum;
  bool is_loaded = false;
  uint32_t low_bit = 0;  // As in NamedRegister.
  // If this is set, the value is in that register instead.
  std::optional<uint32_t> vector_register;

  std::string missing;  // Why it cannot be read. Empty if it can.
};

MarkerArgument ParseMarkerArgument(const ElfFile& file, const Marker& marker,
                                   std::string_view text);

// For a marker that begins something, the names that the marker which ends it is likely to have.
// For query__start, query__done is one of them.
std::vector<std::string> LikelyEnds(std::string_view where);

}  // namespace pmud
