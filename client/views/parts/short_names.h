// Makes names fit. A probe's whole name can be "/srv/shop/build/bin/shop:order_sort", of which a
// table needs only as much as tells it from the other probes of the trace:
//
//   const std::vector<std::string> names = ShortProbeNames(header, ShowFile::kIfUseful);
//   const std::string cell = CutToWidth(Printable(names[probe]), 30);
//
// These are for people. JSON and CSV have the whole names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/trace.pb.h"

namespace pmud {

enum class ShowFile {
  kAlways,
  // The file is left out if it is long, and would be the same in front of several functions.
  kIfUseful,
  // The file is left out unless two files have a function of that name.
  kIfAmbiguous,
};

// Returns a name for each of the header's probes. A file has only as many of its folders as tell it
// from the other files.
std::vector<std::string> ShortProbeNames(const pb::Header& header, ShowFile show_file);

// These two take text that has been through Printable. This one returns how many columns of a
// terminal the text takes.
size_t WidthOf(std::string_view text);

// If the text is too wide, this puts "..." in place of its middle. Both ends are kept, because
// names that are alike often differ only in their last letters.
std::string CutToWidth(std::string_view text, size_t width);

}  // namespace pmud
