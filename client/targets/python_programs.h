// Finds the Python that a command is likely to run, where the command is not Python itself.
//
// The daemon has to know an interpreter before a hit, and a short script may be over before the
// daemon has noticed it. A wrong guess here only has the daemon read a file that is never used.
#pragma once

#include <set>
#include <span>
#include <string>

namespace pmud {

// Looks for Python's name among the words of `command`, and of the start of each script that it
// runs. Returns the real paths of those programs, and of their libpython if they have one.
std::set<std::string> PythonFilesOfCommand(std::span<const std::string> command);

}  // namespace pmud
