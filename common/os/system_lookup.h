// Asks which file the caller's own shell or dynamic loader would pick for a name.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

struct Library {
  std::string name;  // as programs ask for it, such as "libc.so.6"
  std::string path;
};

// Whether `name` is the file name of a library, or short for it: "libc", "libc.so", "libc.so.6".
bool NamesLibrary(std::string_view name, std::string_view file_name);

// What the loader would load for a program, in its order. Nothing for a static program or a script.
std::vector<Library> LibrariesOf(const std::string& program);

bool IsLoader(std::string_view path);

// In LD_LIBRARY_PATH, and then in the loader's cache.
std::vector<Library> InstalledLibraries();

// One of InstalledLibraries may have a variant for this processor, which the loader prefers.
std::string PreferredPath(const Library& library);

std::optional<std::string> FindOnPath(const std::string& name);
std::vector<std::string> CommandsOnPath();

// Where FILE ends in FILE:WHERE, or npos. A path may have colons of its own.
size_t SeparatorOf(const std::string& spec);
// The path that FILE means where there is no target. `installed` gives InstalledLibraries.
std::optional<std::string> LookUpFile(const std::string& label,
                                      const std::function<std::vector<Library>()>& installed);
// Or anything else that is not ELF.
bool IsScript(const std::string& path);

}  // namespace pmud
