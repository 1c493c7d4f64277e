// Which commands there are, which options each takes, and what --help says of them.
#pragma once

#include <CLI/CLI.hpp>
#include <string_view>
#include <vector>

#include "client/cli/syntax/arguments.h"

namespace pmud {

// Gives `app` its subcommands, and binds their options to the fields of `arguments`. `formats` is
// as for ParseArguments.
void DeclareCommands(CLI::App& app, Arguments& arguments,
                     const std::vector<std::string_view>& formats);

}  // namespace pmud
