// Turns pmuclient's command line into the struct of one command. Every option is either obeyed or
// refused, and never silently ignored. The steps are:
//
//   syntax/arguments.h   sorts the words into fields, and prints --help
//   option_values.h      reads numbers, lists and names, and checks their ranges
//   value_options.h      checks the options that name captured values
//   option_conflicts.h   refuses options that contradict each other
//   unused_options.h     refuses options that would have no effect
//   command_line.cc      hands each command the groups of options that it needs
//
// To add an option, declare it in syntax/commands.cc, add a field to the group of the module that
// will obey it, and fill that field in option_values.cc.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/command_options.h"
#include "common/result.h"

namespace pmud {

// `words` are those after the program's name. An error means wrong usage. Returns nothing if it has
// printed the help or the version. `is_for_remote_screen` says that the trace is shown on another
// machine, by a `top` whose rows open to their stacks.
Result<std::optional<Command>> ParseCommandLine(std::vector<std::string> words,
                                                bool is_for_remote_screen = false);

// Returns the view that a detached trace was started with. `invocation` is the command line from
// the trace's header, with the program's name. Returns nothing if the trace was not detached, or if
// this client cannot make sense of that line.
std::optional<ViewOptions> ViewAtDetach(const std::vector<std::string>& invocation);

}  // namespace pmud
