#include "client/targets/file_finder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "client/targets/inspect.h"

#include "common/near_matches.h"
#include "common/os/copied_code.h"
#include "common/text.h"

namespace pmud {
namespace {

namespace fs = std::filesystem;

// Reading more ahead would cost more than it saves.
constexpr size_t kMaxExpectedFiles = 500;

std::string RealPath(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : real.native();
}

// A mapping's path is as we see it, so in a chroot it begins with the root's.
Result<Fd> OpenOutsideOfChroot(pid_t pid, const std::string& path) {
  std::error_code error;
  const std::string root = fs::read_symlink(fmt::format("/proc/{}/root", pid), error);
  return OpenInRootOf(pid, path.starts_with(root + '/') ? path.substr(root.size()) : path);
}

// The folders of a search path, as a file in `origin` means them.
void AddFolders(std::string_view search_path, const std::string& origin,
                std::vector<std::string>& folders) {
  for (const std::string_view part : Split(search_path, ':')) {
    std::string folder(part);
    for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
      if (folder.starts_with(token)) folder.replace(0, token.size(), origin);
    }
    if (std::find(folders.begin(), folders.end(), folder) == folders.end())
      folders.push_back(folder);
  }
}

// One mapping or more of each file that has code. The program comes first and the loader last.
// Libraries are mapped downwards, so the others are in the order of loading, or nearly.
std::vector<Mapping> CodeFilesInSearchOrder(pid_t pid, const std::vector<Mapping>& all) {
  std::vector<Mapping> files = FilesWithCopiedCode(all);
  for (const Mapping& mapping : all) {
    if (mapping.is_code && mapping.inode != 0) files.push_back(mapping);
  }
  std::error_code ignored;
  const std::string program =
      WithoutDeletedMark(fs::read_symlink(fmt::format("/proc/{}/exe", pid), ignored));
  const auto rank = [&program](const Mapping& mapping) {
    return std::tuple(mapping.path != program, IsLoader(mapping.path), ~mapping.start);
  };
  std::sort(files.begin(), files.end(),
            [&](const Mapping& a, const Mapping& b) { return rank(a) < rank(b); });
  return files;
}

Error WithFix(const Error& error) {
  if (error.code == EACCES || error.code == EPERM)
    return Fail("{}. Run pmuclient with sudo.", error.message);
  return Fail("{}. FILE must be a program or a shared library.", error.message);
}

}  // namespace

Result<FileFinder> FileFinder::For(const Options& options, const std::string& program,
                                   const std::vector<pid_t>& members) {
  FileFinder finder;
  finder.socket_ = options.socket;
  finder.follow_ = options.follow || !options.cgroup.empty();
  finder.knows_all_target_files_ = !options.pids.empty();
  if (!program.empty()) {
    const std::string real = RealPath(program);
    finder.target_files_.push_back({0, std::string(BaseName(program)), {.path = real}});
    finder.knows_all_target_files_ = !IsScript(real);
    for (const Library& library : LibrariesOf(real)) {
      finder.target_files_.push_back({0, library.name, {.path = RealPath(library.path)}});
    }
  }
  for (const pid_t pid : options.pids) PMUD_TRY(finder.AddFilesOf(pid, true));
  // These may be gone by now.
  for (const pid_t pid : options.follow&& members.empty() ? ListDescendants(options.pids) : members)
    (void)finder.AddFilesOf(pid, false);
  return finder;
}

Result<> FileFinder::AddFilesOf(pid_t pid, bool is_named) {
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
  if (!mappings.ok()) {
    return Fail(
        "cannot look into process {}: {}. Trace one of your own, or run pmuclient with sudo.", pid,
        ErrnoText(mappings.error().code));
  }
  const size_t known = target_files_.size();
  for (Mapping& mapping : CodeFilesInSearchOrder(pid, *mappings)) {
    const auto is_it = [&](const TargetFile& file) {
      return file.mapping.inode == mapping.inode && file.mapping.device == mapping.device;
    };
    if (!is_named && std::any_of(target_files_.begin(), target_files_.end(), is_it)) continue;
    std::string name(BaseName(mapping.path));
    target_files_.push_back({pid, std::move(name), std::move(mapping), is_named});
  }
  if (target_files_.size() > known) pids_.push_back(pid);
  return Ok{};
}

Result<FoundSpec> FileFinder::Find(const std::string& spec) {
  const size_t separator = SeparatorOf(spec);
  FoundSpec found{spec.substr(0, separator),
                  separator == std::string::npos ? "*" : spec.substr(separator + 1)};
  std::vector<FoundFile>& files = by_label_[found.label];
  if (files.empty()) {
    PMUD_ASSIGN(files, FindFile(found.label));
  }
  found.files = files;
  found.has_where = separator != std::string::npos;
  return found;
}

template <typename Test>
Result<std::vector<FoundFile>> FileFinder::FindInTargets(Test test) {
  std::vector<FoundFile> files;
  const auto add = [&](const FoundFile& file) {
    const auto is_same = [&](const FoundFile& other) { return other.fd == file.fd; };
    if (std::none_of(files.begin(), files.end(), is_same)) files.push_back(file);
  };
  for (const TargetFile& target_file : target_files_) {
    if (!test(target_file)) continue;
    Result<FoundFile> opened = Open(target_file);
    if (!opened.ok() && !target_file.is_named) continue;
    PMUD_ASSIGN(const FoundFile mapped, std::move(opened));
    add(mapped);
    if (!follow_ || target_file.pid == 0) continue;
    Result<Fd> on_disk = OpenInRootOf(target_file.pid, mapped.path);
    if (!on_disk.ok()) on_disk = OpenOutsideOfChroot(target_file.pid, mapped.path);
    if (!on_disk.ok()) continue;
    PMUD_ASSIGN(const FoundFile current, Keep(*std::move(on_disk), mapped.path, target_file.pid));
    add(current);
  }
  return files;
}

// For a library that a target may load later: in its LD_LIBRARY_PATH, and then in the run paths of
// its files.
std::vector<FoundFile> FileFinder::FindWhereTargetsLook(const std::string& label) {
  const std::vector<FoundFile> loaded = FilesOfTargets();
  const Result<std::vector<pb::InspectedFile>> inspected =
      loaded.empty() ? Error{} : Inspect(loaded, socket_);
  if (!inspected.ok()) return {};
  std::vector<pid_t> users = pids_;
  if (target_files_.front().pid == 0) users.push_back(getpid());
  std::vector<FoundFile> files;
  for (const pid_t pid : users) {
    std::error_code error;
    const fs::path own = fmt::format("/proc/{}", pid);
    std::vector<std::string> folders;
    AddFolders(EnvironmentVariableOf(pid, "LD_LIBRARY_PATH"), "", folders);
    for (size_t i = 0; i < loaded.size(); ++i)
      AddFolders((*inspected)[i].run_path(), fs::path(loaded[i].path).parent_path(), folders);
    std::optional<FoundFile> found;
    for (auto folder = folders.begin(); !found && folder != folders.end(); ++folder) {
      const fs::path inside = (fs::read_symlink(own / "cwd", error) / *folder).lexically_normal();
      for (fs::directory_iterator entry(own / "root" / inside.relative_path(), error), end;
           !found && !error && entry != end; entry.increment(error)) {
        const std::string path = inside / entry->path().filename();
        Result<Fd> fd = NamesLibrary(label, BaseName(path)) ? OpenInRootOf(pid, path) : Error{};
        if (!fd.ok() || !FileStartsWith(fd->get(), kElfMagic)) continue;
        if (Result<FoundFile> kept = Keep(*std::move(fd), path, pid); kept.ok()) found = *kept;
      }
    }
    if (found) files.push_back(*found);
  }
  return files;
}

Result<std::vector<FoundFile>> FileFinder::FindFile(const std::string& label) {
  PMUD_ASSIGN(std::vector<FoundFile> files, FindInTargets([&](const TargetFile& file) {
                return NamesLibrary(label, file.name) ||
                       NamesLibrary(label, BaseName(file.mapping.path));
              }));
  if (!files.empty()) return files;

  if (label.find('/') == std::string::npos && (label.starts_with("lib") || !FindOnPath(label)))
    files = FindWhereTargetsLook(label);
  if (!files.empty()) {
    unused_labels_.push_back(label);
    return files;
  }

  PMUD_ASSIGN(const std::string named, PathOf(label));
  const std::string path = RealPath(named);
  PMUD_ASSIGN(files,
              FindInTargets([&](const TargetFile& file) { return file.mapping.path == path; }));
  if (!files.empty()) return files;

  // A library that a target has yet to load will come from the target's own root.
  for (const pid_t pid : pids_) {
    Result<Fd> fd = OpenInRootOf(pid, named.starts_with('/') ? named : path);
    if (fd.ok()) {
      PMUD_ASSIGN(files.emplace_back(), Keep(*std::move(fd), path, pid));
    }
  }
  if (files.empty()) {
    Result<Fd> fd = OpenRegularFile(named);
    if (!fd.ok()) return fd.error().code == ENOENT ? NotFound(label) : WithFix(fd.error());
    PMUD_ASSIGN(files.emplace_back(), Keep(*std::move(fd), path, 0));
  }
  // The same file may be mapped by another path, through a hard link or a mount.
  struct stat status {};
  fstat(files.front().fd->get(), &status);
  const auto is_it = [&](const TargetFile& file) { return file.mapping.inode == status.st_ino; };
  if (knows_all_target_files_ && std::none_of(target_files_.begin(), target_files_.end(), is_it)) {
    unused_labels_.push_back(label);
  }
  return files;
}

Result<std::string> FileFinder::PathOf(const std::string& label) {
  const std::optional<std::string> path = LookUpFile(label, [this] { return installed(); });
  return path ? Result<std::string>(*path) : NotFound(label);
}

Error FileFinder::NotFound(const std::string& label) {
  NearMatches near(label);
  if (label.find('/') != std::string::npos) {
    const fs::path folder = fs::path(label).parent_path();
    NearMatches beside(BaseName(label));
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      beside.Consider(entry->path().filename().native());
    }
    return Fail("there is no file {}. {}", label, beside.Suggestion("Check the path."));
  }
  const auto consider_library = [&](std::string_view name) {
    near.Consider(label.find(".so") == std::string::npos ? name.substr(0, name.find(".so")) : name);
  };
  for (const TargetFile& file : target_files_) consider_library(file.name);
  for (const Library& library : installed()) consider_library(library.name);
  for (const std::string& command : CommandsOnPath()) near.Consider(command);
  return Fail("no library, command or file is named \"{}\". {}", label,
              near.Suggestion("Give its path."));
}

Result<FoundFile> FileFinder::Open(const TargetFile& file) {
  Result<Fd> fd =
      file.pid == 0 ? OpenRegularFile(file.mapping.path) : OpenMappedFile(file.pid, file.mapping);
  if (!fd.ok()) return WithFix(fd.error());
  return Keep(*std::move(fd), file.mapping.path, file.pid);
}

Result<FoundFile> FileFinder::Keep(Fd fd, const std::string& path, pid_t user) {
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) return FailErrno("cannot examine {}", path);
  FoundFile& file = by_inode_[{status.st_dev, status.st_ino}];
  if (!file.fd) file = {std::make_shared<Fd>(std::move(fd)), path, user};
  return file;
}

const std::vector<Library>& FileFinder::installed() {
  return installed_ ? *installed_ : installed_.emplace(InstalledLibraries());
}

std::vector<FoundFile> FileFinder::FilesOfTargets() {
  std::vector<FoundFile> files;
  for (size_t i = 0; i < std::min(target_files_.size(), kMaxExpectedFiles); ++i) {
    if (Result<FoundFile> file = Open(target_files_[i]); file.ok())
      files.push_back(*std::move(file));
  }
  return files;
}

std::vector<FoundFile> FileFinder::FilesToCome(const std::vector<FoundFile>& probed) {
  std::set<const Fd*> known;
  for (const FoundFile& file : FilesOfTargets()) known.insert(file.fd.get());
  std::vector<FoundFile> files;
  for (const FoundFile& file : probed) {
    // The libraries of a file in another root are not those that this loader would name.
    if (file.user != 0 || !known.insert(file.fd.get()).second) continue;
    files.push_back(file);
    for (const Library& library : LibrariesOf(file.path)) {
      const Result<FoundFile> needed = Open({0, library.name, {.path = RealPath(library.path)}});
      if (needed.ok() && known.insert(needed->fd.get()).second) files.push_back(*needed);
    }
    if (files.size() >= kMaxExpectedFiles) break;
  }
  return files;
}

}  // namespace pmud
