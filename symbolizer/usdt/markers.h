// USDT markers: the places that a program's author set aside for probes, from .note.stapsdt.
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
  // A count that the program checks before it prepares the arguments, or 0.
  Address semaphore = 0;
  std::vector<std::string_view> arguments;  // such as -4@%edi
};

std::vector<Marker> ReadMarkers(const ElfFile& file);

struct MarkerArgument {
  uint32_t bytes = 8;
  bool is_signed = false;
  bool is_float = false;

  // The value, or with `is_loaded` its address. The pc is the marker's address.
  Sum sum;
  bool is_loaded = false;
  uint32_t low_bit = 0;

  std::string missing;  // why it cannot be read, if it cannot
};

MarkerArgument ParseMarkerArgument(const ElfFile& file, const Marker& marker,
                                   std::string_view text);

// The names that the marker which ends what `where` begins may have: query__done for query__start.
std::vector<std::string> LikelyEnds(std::string_view where);

}  // namespace pmud
