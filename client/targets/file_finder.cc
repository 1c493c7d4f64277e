#include "client/targets/file_finder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "client/targets/loaded_files.h"
#include "client/targets/named_processes.h"
#include "client/targets/python_programs.h"
#include "common/interpreters.h"
#include "common/near_matches.h"
#include "common/os/folders.h"
#include "common/text.h"
#include "containers/files_inside.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

// The daemon reads the expected files before it attaches. Reading more than this many would cost
// more than it saves.
constexpr size_t kMaxExpectedFiles = 500;
constexpr size_t kMaxPythonFiles = 8;

void AddIfNew(const FoundFile& file, std::vector<FoundFile>& files) {
  if (!Includes(files, file)) files.push_back(file);
}

Error CannotOpen(const Error& error) {
  if (error.code == EACCES || error.code == EPERM)
    return Fail("{}. Run pmuclient with sudo.", error.message);
  return Fail("{}. FILE must be a program or a shared library.", error.message);
}

// `may_suggest` says which paths could have been meant.
Error NoSuchPath(const fs::path& path, const std::function<bool(const fs::path&)>& may_suggest) {
  NearMatches near(path.filename().native());
  for (const std::string& name : NamesInFolder(path.parent_path())) {
    NearMatches alone(path.filename().native());
    alone.Consider(name);
    if (!alone.Nearest().empty() && may_suggest(path.parent_path() / name)) near.Consider(name);
  }
  return Fail("there is no file {}. {}", path.native(), near.Suggestion("Check the path."));
}

bool MayNameLibrary(const std::string& label) {
  if (label.find('/') != std::string::npos) return false;
  return label.starts_with("lib") || !FindOnPath(label);
}

}  // namespace

Result<FileFinder> FileFinder::For(const TargetOptions& targets, const OpenedTargets& opened,
                                   const std::string& program, const std::string& socket) {
  FileFinder finder;
  finder.reading_ = {socket, opened.debug_folders};
  finder.has_target_ = targets.has_any();
  finder.expects_new_processes_ = targets.follow || targets.has_cgroups();
  finder.container_pids_ = opened.containers.main_processes;
  finder.knows_all_target_files_ = !opened.processes.empty();
  if (!program.empty()) finder.AddFilesOfCommand(program);
  std::vector<pid_t> pids;
  for (const OpenedProcess& process : opened.processes) {
    PMUD_TRY(finder.AddFilesOfProcess(process.pid, /*is_required=*/true));
    pids.push_back(process.pid);
  }

  std::vector<pid_t> others =
      targets.has_containers() ? opened.containers.processes : opened.cgroup.processes;
  if (targets.follow && others.empty()) others = ListDescendants(pids);
  // These may be gone by now, which is no error.
  for (const pid_t pid : others) (void)finder.AddFilesOfProcess(pid, /*is_required=*/false);
  return finder;
}

void FileFinder::AddFilesOfCommand(const std::string& program) {
  const std::string path = RealPath(program);
  target_files_.push_back({.name = std::string(BaseName(program)), .mapping = {.path = path}});
  knows_all_target_files_ = !IsScript(path);
  for (const Library& library : LibrariesOf(path))
    target_files_.push_back({.name = library.name, .mapping = {.path = RealPath(library.path)}});
}

Result<> FileFinder::AddFilesOfProcess(pid_t pid, bool is_required) {
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
  if (!mappings.ok()) {
    return Fail(
        "cannot look into process {}: {}. Trace one of your own, or run pmuclient with sudo.", pid,
        ErrnoText(mappings.error().code));
  }
  const size_t files_before = target_files_.size();
  for (Mapping& mapping : CodeFilesInSearchOrder(pid, *mappings)) {
    const auto is_same_file = [&](const TargetFile& file) {
      return file.mapping.inode == mapping.inode && file.mapping.device == mapping.device;
    };
    if (!is_required && std::ranges::any_of(target_files_, is_same_file)) continue;
    std::string name(BaseName(mapping.path));
    target_files_.push_back({pid, std::move(name), std::move(mapping), is_required});
  }
  if (target_files_.size() > files_before) pids_.push_back(pid);
  return Ok{};
}

Result<FoundSpec> FileFinder::Find(const std::string& spec) {
  const size_t separator = SeparatorOf(spec);
  const bool has_where = separator != std::string::npos;
  const std::string label = spec.substr(0, separator);
  std::vector<FoundFile>& files = by_label_[label];
  if (files.empty()) {
    PMUD_ASSIGN(files, FindFile(label));
  }
  // The containers of a pod may have files of one name, and not all of those the function.
  const bool is_in_several_containers = container_pids_.size() > 1 && files.size() > 1;
  return FoundSpec{.label = label,
                   .where = has_where ? spec.substr(separator + 1) : "*",
                   .files = files,
                   .has_where = has_where,
                   .is_one_of_several = is_in_several_containers};
}

// Tries each meaning of FILE in turn, beginning with those that are nearest to the targets.
Result<std::vector<FoundFile>> FileFinder::FindFile(const std::string& label) {
  const auto has_this_name = [&](const TargetFile& file) {
    return NamesLibrary(label, file.name) || NamesLibrary(label, BaseName(file.mapping.path));
  };
  PMUD_ASSIGN(std::vector<FoundFile> files, FindInTargets(has_this_name));
  if (!container_pids_.empty()) return AddFilesOfContainers(label, std::move(files));
  if (!files.empty()) return files;

  if (MayNameLibrary(label)) files = FindWhereTargetsLook(label);
  if (!files.empty()) {
    unused_labels_.push_back(label);
    return files;
  }

  const std::optional<std::string> path =
      LookUpFile(label, [this] { return installed_libraries(); });
  if (!path) {
    files = FindInstalledWithCommand(label);
    if (files.empty()) return NotFound(label);
    unused_labels_.push_back(label);
    return files;
  }
  const std::string real_path = RealPath(*path);
  const auto has_this_path = [&](const TargetFile& file) { return file.mapping.path == real_path; };
  PMUD_ASSIGN(files, FindInTargets(has_this_path));
  if (!files.empty()) return files;

  PMUD_ASSIGN(files, OpenUnmapped(label, *path));
  if (IsUnusedByTargets(files.front())) unused_labels_.push_back(label);
  return files;
}

// A container that does not map the file yet may run it later. The host's own copy is never meant.
Result<std::vector<FoundFile>> FileFinder::AddFilesOfContainers(const std::string& label,
                                                                std::vector<FoundFile> files) {
  const auto has_this_path = [&](const TargetFile& file) { return file.mapping.path == label; };
  if (files.empty()) {
    PMUD_ASSIGN(files, FindInTargets(has_this_path));
  }
  if (files.empty() && MayNameLibrary(label)) files = FindWhereTargetsLook(label);
  for (const pid_t pid : container_pids_) {
    std::optional<FileInside> inside = FindInside(pid, label);
    if (!inside) continue;
    PMUD_ASSIGN(const FoundFile file, Intern(std::move(inside->file), inside->path, pid));
    // A command's name often leads to a script, which only starts the program.
    if (files.empty() || FileStartsWith(file.fd->get(), kElfMagic)) AddIfNew(file, files);
  }
  if (!files.empty()) return files;

  if (target_files_.empty())
    return Fail("cannot look into the container's processes. Run pmuclient with sudo.");
  NearMatches near(label);
  for (const TargetFile& file : target_files_) {
    near.Consider(ShortNameOfFile(file.name));
    near.Consider(file.mapping.path);
  }
  return Fail("the container has no library, command or file named \"{}\". {}", label,
              near.Suggestion("Give the path that it has in there."));
}

Result<std::vector<FoundFile>> FileFinder::FindInTargets(
    const std::function<bool(const TargetFile&)>& test) {
  std::vector<FoundFile> files;
  for (const TargetFile& target_file : target_files_) {
    if (!test(target_file)) continue;
    const Result<FoundFile> mapped = Open(target_file);
    if (!mapped.ok() && target_file.is_required) return mapped.error();
    if (!mapped.ok()) continue;
    AddIfNew(*mapped, files);

    if (!expects_new_processes_ || target_file.pid == 0) continue;
    Result<Fd> on_disk = OpenCopyOnDisk(target_file.pid, mapped->path);
    if (!on_disk.ok()) continue;
    PMUD_ASSIGN(const FoundFile current,
                Intern(*std::move(on_disk), mapped->path, target_file.pid));
    AddIfNew(current, files);
  }
  return files;
}

// Looks for a library that a target may load later: in the target's LD_LIBRARY_PATH, and then in
// the run paths of the targets' files. Returns the first that it finds for each target.
std::vector<FoundFile> FileFinder::FindWhereTargetsLook(const std::string& label) {
  const std::vector<FoundFile> loaded = FilesOfTargets();
  if (loaded.empty()) return {};
  const Result<std::vector<pb::InspectedFile>> inspected = InspectFiles(loaded, reading_);
  if (!inspected.ok()) return {};

  std::vector<pid_t> pids = pids_;
  // The command will inherit our own environment, root and working folder.
  if (has_command()) pids.push_back(getpid());

  std::vector<FoundFile> files;
  for (const pid_t pid : pids) {
    std::vector<std::string> folders;
    AddSearchFolders(EnvironmentVariableOf(pid, "LD_LIBRARY_PATH"), "", folders);
    for (size_t i = 0; i < loaded.size(); ++i)
      AddSearchFolders((*inspected)[i].run_path(), fs::path(loaded[i].path).parent_path(), folders);
    for (const std::string& folder : folders) {
      const std::optional<FoundFile> found = FindLibraryInFolder(label, pid, folder);
      if (!found) continue;
      files.push_back(*found);
      break;
    }
  }
  return files;
}

// `folder` is as the process sees it, and may be relative to its working folder.
std::optional<FoundFile> FileFinder::FindLibraryInFolder(const std::string& label, pid_t pid,
                                                         const std::string& folder) {
  const fs::path as_it_sees = (ProcessLink(pid, "cwd") / folder).lexically_normal();
  const fs::path as_we_see = fmt::format("/proc/{}/root", pid) / as_it_sees.relative_path();
  for (const std::string& name : NamesInFolder(as_we_see)) {
    if (!NamesLibrary(label, name)) continue;
    const std::string path = as_it_sees / name;
    Result<Fd> fd = OpenInRootOf(pid, path);
    // A file such as libc.so may be a linker script.
    if (!fd.ok() || !FileStartsWith(fd->get(), kElfMagic)) continue;
    const Result<FoundFile> file = Intern(*std::move(fd), path, pid);
    if (file.ok()) return *file;
  }
  return std::nullopt;
}

// A program that has a tree of its own, as Java does, may load libraries from it by their paths.
// Which of several it will choose is unknown, so this returns them all.
std::vector<FoundFile> FileFinder::FindInstalledWithCommand(const std::string& label) {
  if (!has_command()) return {};
  std::vector<FoundFile> files;
  for (const fs::path& folder : OwnLibraryFolders(target_files_.front().mapping.path)) {
    const std::optional<FoundFile> found = FindLibraryInFolder(label, getpid(), folder);
    if (found) AddIfNew(*found, files);
  }
  return files;
}

// Opens a file that no target maps by this path. Returns at least one file.
Result<std::vector<FoundFile>> FileFinder::OpenUnmapped(const std::string& label,
                                                        const std::string& path) {
  const std::string real_path = RealPath(path);
  std::vector<FoundFile> files;
  // A library that a target has yet to load will come from the target's own root.
  for (const pid_t pid : pids_) {
    Result<Fd> fd = OpenInRootOf(pid, path.starts_with('/') ? path : real_path);
    if (!fd.ok()) continue;
    PMUD_ASSIGN(const FoundFile file, Intern(*std::move(fd), real_path, pid));
    files.push_back(file);
  }
  if (!files.empty()) return files;

  Result<Fd> fd = OpenRegularFile(path);
  if (!fd.ok()) return fd.error().code == ENOENT ? NotFound(label) : CannotOpen(fd.error());
  // A file in memory has no path, and /proc/PID/fd/3 would make a poor name for it.
  std::error_code ignored;
  const std::string own_name = fs::read_symlink(PathToDescriptor(fd->get()), ignored);
  const std::string shown = IsInMemory(own_name) ? WithoutDeletedMark(own_name) : real_path;
  PMUD_ASSIGN(const FoundFile file, Intern(*std::move(fd), shown, 0));
  return std::vector{file};
}

// This goes by the inode, because a target may map the file by another path, through a hard link or
// a mount.
bool FileFinder::IsUnusedByTargets(const FoundFile& file) const {
  if (!knows_all_target_files_) return false;
  struct stat status {};
  fstat(file.fd->get(), &status);
  return std::ranges::none_of(
      target_files_, [&](const TargetFile& used) { return used.mapping.inode == status.st_ino; });
}

// If the targets' files are known, no other file is suggested, since a probe there would not fire.
Error FileFinder::NotFound(const std::string& label) {
  const auto may_suggest = [this](const fs::path& path) {
    const auto is_this = [&](const TargetFile& file) {
      return file.mapping.path == RealPath(path);
    };
    return !knows_all_target_files_ || std::ranges::any_of(target_files_, is_this);
  };
  const bool is_in_memory = IsInMemory(label) || IsInMemory('/' + label);
  if (is_in_memory) {
    return Fail(
        "no running target has a file in memory that is named \"{}\". Wait until the process has "
        "made it, and see its files with: pmuclient list -p PID",
        label);
  }
  if (label.find('/') != std::string::npos) return NoSuchPath(label, may_suggest);

  NearMatches near(label);
  // Libraries are suggested in the form that the user typed: with or without ".so".
  const bool has_suffix = label.find(".so") != std::string::npos;
  const auto consider_library = [&](std::string_view name) {
    near.Consider(has_suffix ? name : name.substr(0, name.find(".so")));
  };
  for (const TargetFile& file : target_files_)
    consider_library(IsInMemory(file.mapping.path) ? ShortNameOfFile(file.name) : file.name);
  if (!has_target_) {
    for (const Library& library : installed_libraries()) consider_library(library.name);
    for (const std::string& command : CommandsOnPath()) near.Consider(command);
  }
  std::string otherwise = fmt::format(
      "pmud looked {}among the installed libraries, on PATH and in this folder. Give its path.",
      has_target_ ? "in the target, " : "");
  if (!label.starts_with("lib")) otherwise = AdviceForInterpreter(label).value_or(otherwise);
  return Fail("no library, command or file is named \"{}\". {}", label, near.Suggestion(otherwise));
}

Result<FoundFile> FileFinder::Open(const TargetFile& file) {
  Result<Fd> fd =
      file.pid == 0 ? OpenRegularFile(file.mapping.path) : OpenMappedFile(file.pid, file.mapping);
  if (!fd.ok()) return CannotOpen(fd.error());
  return Intern(*std::move(fd), file.mapping.path, file.pid);
}

Result<FoundFile> FileFinder::Intern(Fd fd, const std::string& path, pid_t found_through) {
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) return FailErrno("cannot examine {}", path);
  FoundFile& file = by_inode_[{status.st_dev, status.st_ino}];
  if (!file.fd) file = {std::make_shared<Fd>(std::move(fd)), path, found_through};
  return file;
}

const std::vector<Library>& FileFinder::installed_libraries() {
  if (!installed_libraries_) installed_libraries_ = InstalledLibraries();
  return *installed_libraries_;
}

std::vector<FoundFile> FileFinder::FilesOfTargets() {
  std::vector<FoundFile> files;
  // Hundreds of processes may map one file.
  std::set<Inode> opened;
  for (const TargetFile& target_file : target_files_) {
    if (files.size() == kMaxExpectedFiles) break;
    const Inode inode{target_file.mapping.device, target_file.mapping.inode};
    if (target_file.pid != 0 && opened.contains(inode)) continue;
    const Result<FoundFile> file = Open(target_file);
    if (!file.ok()) continue;
    opened.insert(inode);
    AddIfNew(*file, files);
  }
  return files;
}

std::vector<std::vector<FoundFile>> FileFinder::FilesOfEachTarget() {
  std::vector<std::vector<FoundFile>> lists;
  for (size_t i = 0; i < target_files_.size(); ++i) {
    if (i == 0 || target_files_[i].pid != target_files_[i - 1].pid) lists.emplace_back();
    Result<FoundFile> file = Open(target_files_[i]);
    if (!file.ok()) continue;
    if (lists.back().empty()) {
      const pid_t pid = target_files_[i].pid;
      const std::string name = pid == 0 ? target_files_[i].name : CommOf(pid);
      if (pid == 0 || RealPath(FindOnPath(name).value_or("")) == file->path) file->known_as = name;
    }
    AddIfNew(*file, lists.back());
  }
  return lists;
}

std::vector<FoundFile> FileFinder::PythonsToCome(std::span<const std::string> command) {
  std::vector<FoundFile> files;
  for (const std::string& path : PythonFilesOfCommand(command)) {
    const auto is_that = [&](const TargetFile& file) { return file.mapping.path == path; };
    if (std::ranges::any_of(target_files_, is_that) || files.size() == kMaxPythonFiles) continue;
    Result<FoundFile> file = Open({.name = std::string(BaseName(path)), .mapping = {.path = path}});
    if (file.ok()) files.push_back(*std::move(file));
  }
  return files;
}

std::vector<FoundFile> FileFinder::FilesToCome(const std::vector<FoundFile>& probed) {
  std::set<const Fd*> known;
  for (const FoundFile& file : FilesOfTargets()) known.insert(file.fd.get());
  std::vector<FoundFile> files;
  const auto add = [&](const FoundFile& file) {
    known.insert(file.fd.get());
    files.push_back(file);
  };
  for (const FoundFile& file : probed) {
    // A file in another root needs other libraries than those that our own loader would name.
    if (file.found_through != 0 || known.contains(file.fd.get())) continue;
    add(file);
    for (const Library& library : LibrariesOf(file.path)) {
      const Result<FoundFile> needed =
          Open({.name = library.name, .mapping = {.path = RealPath(library.path)}});
      if (needed.ok() && !known.contains(needed->fd.get())) add(*needed);
    }
    if (files.size() >= kMaxExpectedFiles) break;
  }
  return files;
}

}  // namespace pmud
