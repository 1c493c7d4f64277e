// Undoes what editors and word processors do to a text file that changes nothing to its reader.
#pragma once

#include <string>
#include <string_view>

namespace pmud {

// UTF-8 without a byte order mark, and with plain line ends. Each line keeps its number.
std::string ToPlainText(std::string_view bytes);

}  // namespace pmud
