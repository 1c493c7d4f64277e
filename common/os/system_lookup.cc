#include "common/os/system_lookup.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "common/os/folders.h"
#include "common/os/portable.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

// Runs a command and returns its stdout, or "" if it cannot be run.
std::string OutputOf(const std::vector<std::string>& command) {
  Result<std::pair<Fd, Fd>> ends = MakeSocketPair();
  if (!ends.ok()) return {};
  auto& [our_end, its_end] = *ends;
  const Result<pid_t> pid = Spawn(
      {.path = command.front(), .arguments = command, .descriptors = {-1, its_end.get(), -1}});
  its_end = Fd();
  if (!pid.ok()) return {};
  Result<std::string> output = ReadAll(our_end.get());
  waitpid(*pid, nullptr, 0);
  return output.ok() ? *std::move(output) : "";
}

// Returns the path in a program's PT_INTERP, or "" if it has none. This is the only ELF that is
// parsed outside the symbolizer, and it is no more than the kernel reads to start the program.
std::string InterpreterOf(const std::string& program) {
  const Result<Fd> file = OpenRegularFile(program);
  if (!file.ok() || !FileStartsWith(file->get(), kElfMagic)) return {};
  const auto read = [&file](void* to, size_t size, uint64_t offset) {
    return pread(file->get(), to, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
  };
  Elf64_Ehdr header{};
  if (!read(&header, sizeof header, 0)) return {};
  for (size_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    if (!read(&segment, sizeof segment, header.e_phoff + i * sizeof segment)) break;
    if (segment.p_type != PT_INTERP || segment.p_filesz > PATH_MAX) continue;
    std::string path(segment.p_filesz, '\0');
    if (read(path.data(), path.size(), segment.p_offset)) return path.substr(0, path.find('\0'));
  }
  return {};
}

bool IsWritableOnlyByRoot(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  return status.st_uid == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool IsInSystemFolder(const std::string& path) {
  std::error_code ignored;
  const std::string real = fs::canonical(path, ignored);
  return real.starts_with("/lib") || real.starts_with("/usr/") || real.starts_with("/nix/store/") ||
         real.starts_with("/opt/");
}

// A program may name any file as its loader, and we are about to run that file, perhaps as root. So
// only a loader that root has installed is used.
bool IsTrustedLoader(const std::string& path) {
  return path.starts_with('/') && IsLoader(path) && IsWritableOnlyByRoot(path) &&
         IsInSystemFolder(path);
}

// Returns glibc's loader. That of a portable program may not know the host's folders, so it is
// used only if the host has none.
std::string SystemLoader() {
  if (!IsPortable()) return OwnLoader();
  const std::string of_shell = InterpreterOf("/bin/sh");
  return IsTrustedLoader(of_shell) && !IsMuslLoader(of_shell) ? of_shell : OwnLoader();
}

// Runs `loader --list`, which prints lines such as "\tlibc.so.6 => /lib/libc.so.6 (0x7f00)" and
// "\t/lib64/ld-linux.so.2 (0x7f80)".
std::vector<Library> AskLoader(const std::string& loader,
                               const std::vector<std::string>& arguments) {
  std::vector<std::string> command{loader, "--list"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::vector<Library> libraries;
  const std::string output = OutputOf(command);
  for (std::string_view line : Split(output, '\n')) {
    const size_t address = line.rfind(" (0x");
    if (!line.starts_with('\t') || address == std::string_view::npos) continue;
    line = line.substr(1, address - 1);
    const size_t arrow = line.find(" => ");
    const std::string_view path = arrow == std::string_view::npos ? line : line.substr(arrow + 4);
    if (path.find('/') == std::string_view::npos) continue;  // The vDSO has no file.
    libraries.push_back({std::string(BaseName(line.substr(0, arrow))), std::string(path)});
  }
  return libraries;
}

// Returns the folders in an environment variable such as PATH.
std::vector<std::string> SearchPath(const char* variable, const char* otherwise) {
  const char* value = std::getenv(variable);
  const std::vector<std::string_view> folders = Split(value == nullptr ? otherwise : value, ':');
  return {folders.begin(), folders.end()};
}

std::vector<fs::path> FilesIn(const std::vector<std::string>& folders) {
  std::vector<fs::path> files;
  for (const std::string& folder : folders) {
    for (const std::string& name : NamesInFolder(folder)) files.push_back(fs::path(folder) / name);
  }
  return files;
}

std::vector<std::string> CommandFolders() { return SearchPath("PATH", "/usr/bin:/bin"); }

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

constexpr std::string_view kMemoryPrefix = "memfd:";

// Returns "libshop.so" for "/memfd:libshop.so" and "memfd:libshop.so".
std::optional<std::string_view> NameInMemory(std::string_view path) {
  if (path.starts_with('/')) path.remove_prefix(1);
  if (!path.starts_with(kMemoryPrefix)) return std::nullopt;
  return path.substr(kMemoryPrefix.size());
}

// The name of a file in memory has a colon, and those that libstapsdt makes have two. Returns
// nothing if the SPEC is more likely one of a program that is called memfd.
std::optional<size_t> SeparatorAfterNameInMemory(std::string_view spec) {
  std::optional<std::string_view> rest = NameInMemory(spec);
  if (!rest) return std::nullopt;
  if (const size_t marker = spec.find(":usdt:"); marker != std::string_view::npos) return marker;
  constexpr std::string_view kOfLibstapsdt = "libstapsdt:";
  const bool is_surely_file = spec.starts_with('/') || rest->starts_with("lib");
  if (rest->starts_with(kOfLibstapsdt)) rest->remove_prefix(kOfLibstapsdt.size());
  const size_t colon = spec.find(':', spec.size() - rest->size());
  const bool has_where = colon != std::string_view::npos && !spec.substr(colon).starts_with("::");
  if (has_where || is_surely_file) return colon;
  return std::nullopt;
}

}  // namespace

bool IsScript(const std::string& path) {
  const Result<Fd> file = OpenRegularFile(path);
  return !file.ok() || !FileStartsWith(file->get(), kElfMagic);
}

size_t SeparatorOf(const std::string& spec) {
  if (const std::optional<size_t> separator = SeparatorAfterNameInMemory(spec)) return *separator;
  const size_t first_colon = spec.find(':');
  const size_t first_slash = spec.find('/');
  for (size_t at = first_colon; at != std::string::npos; at = spec.find(':', at + 1)) {
    const bool follows_short_name = at < first_slash;
    if (follows_short_name || Exists(spec.substr(0, at))) return at;
  }
  return Exists(spec) ? std::string::npos : first_colon;
}

bool NamesLibrary(std::string_view name, std::string_view file_name) {
  if (const std::optional<std::string_view> given = NameInMemory(file_name)) {
    name = NameInMemory(name).value_or(name);
    return name == ShortNameOfFile(file_name) || NamesLibrary(name, *given);
  }
  // Alpine's programs ask for libc.musl-x86_64.so.1.
  const bool is_libc = name == "libc" || name == "libc.so" || name.starts_with("libc.musl-");
  if (is_libc && IsMuslLoader(file_name)) return true;
  if (!file_name.starts_with(name)) return false;
  const std::string_view rest = file_name.substr(name.size());
  if (rest.empty() || rest == ".so" || rest.starts_with(".so.")) return true;
  if (name.find(".so") != std::string_view::npos) return rest.starts_with('.');
  // The version may come before the suffix, as in libc-2.31.so.
  return rest.size() > 1 && rest[0] == '-' && std::isdigit(static_cast<uint8_t>(rest[1])) != 0 &&
         rest.find(".so") != std::string_view::npos;
}

std::string ShortNameOfFile(std::string_view path) {
  std::string_view name = BaseName(path);
  if (IsMuslLoader(name)) return "libc";
  if (const std::optional<std::string_view> given = NameInMemory(name)) {
    name = given->substr(0, given->find(':'));
    if (name.empty()) return "memfd";
  }
  const std::string_view stem = name.substr(0, name.find(".so"));
  return std::string(!stem.empty() && NamesLibrary(stem, name) ? stem : name);
}

std::vector<Library> LibrariesOf(const std::string& program) {
  const std::string named = InterpreterOf(program);
  const std::string loader = IsTrustedLoader(named) ? named : SystemLoader();
  // glibc's loader would name the wrong C library, so of such a program's only that is known.
  if (loader != named && IsMuslLoader(named)) return {{std::string(BaseName(named)), named}};
  std::vector<Library> libraries = AskLoader(loader, {program});
  // The loader may list itself first, though its symbols are searched last.
  std::stable_partition(libraries.begin(), libraries.end(),
                        [](const Library& library) { return !IsLoader(library.path); });
  return libraries;
}

bool IsLoader(std::string_view path) { return BaseName(path).starts_with("ld-"); }

bool IsMuslLoader(std::string_view path) { return BaseName(path).starts_with("ld-musl-"); }

std::vector<Library> InstalledLibraries() {
  std::vector<Library> libraries;
  for (const fs::path& path : FilesIn(SearchPath("LD_LIBRARY_PATH", ""))) {
    const std::string name = path.filename();
    if (name.find(".so") != std::string::npos) libraries.push_back({name, path});
  }
  // ldconfig prints lines such as "\tlibc.so.6 (libc6,x86-64) => /lib/libc.so.6".
  constexpr std::string_view kArrow = ") => ";
  const std::string cache = OutputOf({"/sbin/ldconfig", "-p"});
  for (const std::string_view line : Split(cache, '\n')) {
    const size_t kind = line.find(" (");
    const size_t arrow = line.find(kArrow);
    if (!line.starts_with('\t') || arrow == std::string_view::npos || kind >= arrow) continue;
    const bool is_64_bit = line.substr(kind, arrow - kind).find("64") != std::string_view::npos;
    if (!is_64_bit) continue;
    libraries.push_back({.name = std::string(line.substr(1, kind - 1)),
                         .path = std::string(line.substr(arrow + kArrow.size()))});
  }
  return libraries;
}

std::string PreferredPath(const Library& library) {
  if (library.path.find("/glibc-hwcaps/") == std::string::npos) return library.path;
  for (Library& loaded : AskLoader(SystemLoader(), {"--preload", library.name, "/bin/sh"})) {
    if (loaded.name == library.name) return std::move(loaded.path);
  }
  return library.path;
}

std::optional<std::string> FindOnPath(const std::string& name) {
  for (const std::string& folder : CommandFolders()) {
    const std::string path = fs::path(folder) / name;
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

std::optional<std::string> LookUpFile(const std::string& label,
                                      const std::function<std::vector<Library>()>& installed) {
  if (label.find('/') != std::string::npos) return label;
  std::optional<std::string> command = FindOnPath(label);
  if (command && !label.starts_with("lib")) return command;
  // A name without a version, such as libc.so, is for the linker and may be a linker script. It is
  // the last resort.
  std::optional<std::string> fallback;
  for (const Library& library : installed()) {
    if (!NamesLibrary(label, library.name)) continue;
    if (!IsScript(library.path)) return PreferredPath(library);
    fallback = library.path;
  }
  if (command) return command;
  return Exists(label) ? label : fallback;
}

std::vector<std::string> CommandsOnPath() {
  std::vector<std::string> names;
  for (const fs::path& path : FilesIn(CommandFolders())) names.push_back(path.filename());
  return names;
}

}  // namespace pmud
