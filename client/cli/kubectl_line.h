// Reads the two command lines that are pmuclient's own with something added: that of kubectl pmud,
// which adds the options that choose pods, and that of the relay which it starts on each node.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/command_options.h"
#include "common/result.h"

namespace pmud {

// `program` is the name that pmuclient was started by. Otherwise this is as ParseCommandLine.
Result<std::optional<Command>> ParseAnyCommandLine(std::string_view program,
                                                   std::vector<std::string> words);

}  // namespace pmud
