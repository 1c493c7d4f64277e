// Lays out the text of top's pages. Each function returns whole lines, which are safe to show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/views/parts/table.h"

namespace pmud {

// Breaks printable text into lines, at spaces where it can, so that none of it is cut.
std::string WrappedText(std::string_view text, size_t width);

// Writes a table of one row as "count 12   share 50.0%", over as many lines as that takes.
std::string CellsText(const std::vector<Column>& columns, size_t width);

std::string NoticesText(const std::vector<std::string>& notices, size_t width);

// Returns the end of what a command has written, without its colours and other sequences.
std::string CommandOutputText(std::string_view output);

}  // namespace pmud
