// Turns a short name, such as the "libc" in libc:malloc, into a path.
//
// The answer must be the file that the caller's shell or dynamic loader would pick. Their rules are
// many, so these functions ask the loader and ldconfig themselves where they can.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

struct Library {
  std::string name;  // The name by which programs ask for it, such as "libc.so.6".
  std::string path;
};

// Whether `name` means the library `file_name`. "libc", "libc.so" and "libc.so.6" all mean
// libc.so.6. A file in memory, such as memfd:libshop.so, is also meant by the name that it was
// given.
bool NamesLibrary(std::string_view name, std::string_view file_name);

// The shortest name that means the file, such as "libc" for /lib/libc.so.6. It has no colon, if it
// is that of a file in memory.
std::string ShortNameOfFile(std::string_view path);

// Lists the libraries that the loader would load for a program, in the order in which it searches
// them for a symbol. The list is empty for a static program or a script.
std::vector<Library> LibrariesOf(const std::string& program);

// Whether the file is named like a dynamic loader.
bool IsLoader(std::string_view path);
// musl's loader is its C library too.
bool IsMuslLoader(std::string_view path);

// Lists the libraries in LD_LIBRARY_PATH, and then those in the loader's cache.
std::vector<Library> InstalledLibraries();

// An installed library may have variants for different processors. Returns the one that the loader
// would choose on this machine.
std::string PreferredPath(const Library& library);

// These two search the folders in PATH.
std::optional<std::string> FindOnPath(const std::string& name);
std::vector<std::string> CommandsOnPath();

// Returns the position of the colon in FILE:WHERE, or npos. FILE may have colons of its own.
size_t SeparatorOf(const std::string& spec);

// Returns the path that the FILE of a SPEC means when there is no target process to look in.
// `installed` must give InstalledLibraries(). That is slow, so it is called only when needed.
std::optional<std::string> LookUpFile(const std::string& label,
                                      const std::function<std::vector<Library>()>& installed);

// Any file that is not ELF, or that cannot be read, counts as a script.
bool IsScript(const std::string& path);

}  // namespace pmud
