// A config that was saved on Windows or pasted from a web page looks right to its author, but has
// another encoding, other line ends or invisible characters, which TOML refuses. This undoes those.
#pragma once

#include <string>
#include <string_view>

namespace pmud {

// Returns UTF-8 without a byte order mark, and with "\n" as the line end. Each line keeps its
// number.
std::string ToPlainText(std::string_view bytes);

}  // namespace pmud
