#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/command_options.h"
#include "common/result.h"

namespace pmud {

// `arguments` are those after the program's name. An error is wrong usage. Nothing is returned if
// help or the version was asked for, and has been printed.
Result<std::optional<Options>> ParseCommandLine(std::vector<std::string> arguments);

}  // namespace pmud
