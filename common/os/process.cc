#include "common/os/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <filesystem>
#include <map>

#include "common/os/folders.h"
#include "common/text.h"

namespace pmud {
namespace {

std::vector<pid_t> NumericEntries(const std::string& directory) {
  std::vector<pid_t> ids;
  for (const std::string& name : NamesInFolder(directory)) {
    if (const std::optional<pid_t> id = ParseNumber<pid_t>(name)) ids.push_back(*id);
  }
  return ids;
}

// Removes the first field and the separators after it from `line`, and returns the field.
std::string_view TakeField(std::string_view& line, char separator) {
  const std::string_view field = line.substr(0, line.find(separator));
  line.remove_prefix(std::min(line.find_first_not_of(separator, field.size()), line.size()));
  return field;
}

uint64_t TakeNumber(std::string_view& line, char separator, int base) {
  return ParseNumber<uint64_t>(TakeField(line, separator), base).value_or(0);
}

// Parses lines such as "7f00-7f80 r-xp 00026000 fe:00 1234   /usr/lib/libc.so.6".
std::vector<Mapping> ParseMaps(std::string_view text, bool code_only) {
  std::vector<Mapping> mappings;
  for (std::string_view line : Split(text, '\n')) {
    Mapping mapping;
    mapping.start = TakeNumber(line, '-', 16);
    mapping.end = TakeNumber(line, ' ', 16);
    const std::string_view rights = TakeField(line, ' ');
    mapping.is_code = rights.find('x') != std::string_view::npos;
    mapping.is_writable_or_shared = rights.find_first_of("ws") != std::string_view::npos;
    mapping.is_shared = rights.ends_with('s');
    if (code_only && !mapping.is_code) continue;
    mapping.file_offset = TakeNumber(line, ' ', 16);
    const uint64_t device_major = TakeNumber(line, ':', 16);
    const uint64_t device_minor = TakeNumber(line, ' ', 16);
    mapping.device = makedev(device_major, device_minor);
    mapping.inode = TakeNumber(line, ' ', 10);
    mapping.path = WithoutDeletedMark(std::string(line));
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

// Returns the value from a file of "name: value" lines.
Result<std::string> ReadField(const std::string& path, std::string_view name) {
  PMUD_ASSIGN(const std::string text, ReadFile(path));
  for (std::string_view line : Split(text, '\n')) {
    const std::string_view key = TakeField(line, ':');
    if (key != name) continue;
    return std::string(line.substr(std::min(line.find_first_not_of(" \t"), line.size())));
  }
  return Fail("{} has no {}", path, name);
}

// Opens `path` one name at a time, and never lets the kernel follow a link or "..", so the walk
// cannot leave `root`. openat2 would do the same, but systemd's RestrictSUIDSGID refuses that call.
Result<Fd> WalkInRoot(const Fd& root, const std::string& path, Links links) {
  constexpr int kMaxLinks = 40;
  std::vector<Fd> walked;
  std::string rest = path;
  int links_followed = 0;
  while (!rest.empty()) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    if (name == ".." && !walked.empty()) walked.pop_back();
    if (name.empty() || name == "." || name == "..") continue;

    const int folder = walked.empty() ? root.get() : walked.back().get();
    Fd entry(openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    if (!entry.valid() || fstat(entry.get(), &status) != 0)
      return FailErrno("cannot open {}", path);
    if (!S_ISLNK(status.st_mode)) {
      walked.push_back(std::move(entry));
      continue;
    }
    if (links == Links::kRefuse || links_followed == kMaxLinks)
      return SystemError(ELOOP, "cannot open " + path);
    ++links_followed;
    std::string target(PATH_MAX, '\0');
    const ssize_t length = readlinkat(entry.get(), "", target.data(), target.size());
    if (length < 0) return FailErrno("cannot open {}", path);
    target.resize(length);
    if (target.starts_with('/')) walked.clear();
    rest.insert(0, target + '/');
  }
  if (walked.empty()) return SystemError(EISDIR, "cannot open " + path);
  return std::move(walked.back());
}

Result<std::vector<Mapping>> ReadMaps(pid_t pid, bool code_only) {
  PMUD_ASSIGN(const std::string maps, ReadFile(fmt::format("/proc/{}/maps", pid)));
  if (!maps.empty()) return ParseMaps(maps, code_only);
  // The main thread has exited, but any other thread has the same mappings.
  for (const pid_t tid : ListThreads(pid)) {
    if (tid == pid) continue;
    const Result<std::string> text = ReadFile(fmt::format("/proc/{}/task/{}/maps", pid, tid));
    if (text.ok() && !text->empty()) return ParseMaps(*text, code_only);
  }
  return std::vector<Mapping>();
}

// Makes `descriptors` the child's 0, 1, 2 and so on, and closes all its others. They are first
// copied to higher numbers, so that placing one cannot overwrite another. The returned copies must
// stay open until the child has started.
std::vector<Fd> PlaceDescriptors(const std::vector<int>& descriptors,
                                 posix_spawn_file_actions_t& actions) {
  const int count = static_cast<int>(descriptors.size());
  std::vector<Fd> copies;
  for (int number = 0; number < count; ++number) {
    if (descriptors[number] >= 0) {
      copies.emplace_back(fcntl(descriptors[number], F_DUPFD_CLOEXEC, count));
      posix_spawn_file_actions_adddup2(&actions, copies.back().get(), number);
    } else {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
  return copies;
}

}  // namespace

Result<std::vector<Mapping>> ReadMappings(pid_t pid) { return ReadMaps(pid, /*code_only=*/false); }

Result<std::vector<Mapping>> ReadCodeMappings(pid_t pid) {
  return ReadMaps(pid, /*code_only=*/true);
}

bool IsFileOf(int file, const Mapping& mapping) {
  struct stat status {};
  if (fstat(file, &status) != 0) return false;
  if (status.st_dev == mapping.device && status.st_ino == mapping.inode) return true;

  // Under overlayfs and btrfs, stat and /proc/PID/maps give one file different numbers. So map the
  // file here too, and compare the two mappings.
  void* page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, file, 0);
  if (page == MAP_FAILED) return false;
  const Result<std::string> maps = ReadFile("/proc/self/maps");
  munmap(page, 1);
  if (!maps.ok()) return false;
  return std::ranges::any_of(ParseMaps(*maps, /*code_only=*/false), [&](const Mapping& own) {
    return own.Contains(reinterpret_cast<uintptr_t>(page)) && own.device == mapping.device &&
           own.inode == mapping.inode;
  });
}

Result<Fd> OpenMappedFile(pid_t pid, const Mapping& mapping) {
  for (const std::string& path :
       {fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, mapping.start, mapping.end),
        fmt::format("/proc/{}/root{}", pid, mapping.path), mapping.path}) {
    Result<Fd> file = OpenRegularFile(path);
    if (file.ok() && IsFileOf(file->get(), mapping)) return file;
  }
  if (!IsInMemory(mapping.path))
    return Fail("cannot open {} as process {} maps it", mapping.path, pid);

  // Only root may use map_files, but the process may have kept its descriptor.
  const std::string folder = fmt::format("/proc/{}/fd", pid);
  for (const int number : NumericEntries(folder)) {
    const std::string path = fmt::format("{}/{}", folder, number);
    std::error_code ignored;
    if (!IsInMemory(std::filesystem::read_symlink(path, ignored).native())) continue;
    Result<Fd> file = OpenRegularFile(path);
    if (file.ok() && IsFileOf(file->get(), mapping)) return file;
  }
  return SystemError(EPERM, fmt::format("cannot open {}, whose descriptor process {} has closed",
                                        mapping.path, pid));
}

Fd OpenRootOf(pid_t pid) {
  return Fd(open(fmt::format("/proc/{}/root", pid).c_str(), O_PATH | O_CLOEXEC));
}

Result<Fd> OpenInRootOf(pid_t pid, const std::string& path, Links links) {
  return OpenInRoot(OpenRootOf(pid), path, links).Context(fmt::format("in process {}", pid));
}

Result<Fd> OpenInRoot(const Fd& root, const std::string& path, Links links) {
  PMUD_ASSIGN(const Fd found, WalkInRoot(root, path, links));
  return OpenRegularFile(PathToDescriptor(found.get()));
}

std::string EnvironmentVariableOf(pid_t pid, std::string_view name) {
  const Result<std::string> environment = ReadFile(fmt::format("/proc/{}/environ", pid));
  if (!environment.ok()) return {};
  for (std::string_view entry : Split(*environment, '\0')) {
    const std::string_view key = TakeField(entry, '=');
    if (key == name) return std::string(entry);
  }
  return {};
}

std::string WithoutDeletedMark(std::string path) {
  constexpr std::string_view kMark = " (deleted)";
  if (path.ends_with(kMark)) path.resize(path.size() - kMark.size());
  return path;
}

std::vector<pid_t> ListThreads(pid_t pid) {
  return NumericEntries(fmt::format("/proc/{}/task", pid));
}

std::vector<pid_t> ListProcesses() { return NumericEntries("/proc"); }

std::vector<pid_t> ListDescendants(const std::vector<pid_t>& ancestors) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : ListProcesses()) {
    const Result<std::string> parent = ReadStatusField(pid, "PPid");
    if (parent.ok()) children.emplace(ParseNumber<pid_t>(*parent).value_or(0), pid);
  }
  std::vector<pid_t> family = ancestors;
  for (size_t i = 0; i < family.size(); ++i) {
    while (auto child = children.extract(family[i])) family.push_back(child.mapped());
  }
  family.erase(family.begin(), family.begin() + std::ssize(ancestors));
  return family;
}

Result<std::string> ReadStatusField(pid_t pid, std::string_view name) {
  return ReadField(fmt::format("/proc/{}/status", pid), name);
}

bool IsUnderSeccomp(pid_t pid) {
  return std::ranges::any_of(ListThreads(pid), [pid](pid_t tid) {
    const Result<std::string> mode =
        ReadField(fmt::format("/proc/{}/task/{}/status", pid, tid), "Seccomp");
    return mode.ok() && *mode != "0";
  });
}

Result<Fd> OpenPidfd(pid_t pid) {
  Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd.valid()) return FailErrno("cannot open process {}", pid);
  return pidfd;
}

Result<pid_t> PidOfPidfd(int pidfd) {
  const Result<std::string> field = ReadField(fmt::format("/proc/self/fdinfo/{}", pidfd), "Pid");
  if (!field.ok()) return Fail("a target's descriptor is not a pidfd");
  const pid_t pid = ParseNumber<pid_t>(*field).value_or(-1);
  if (pid == 0) return Fail("a target is outside pmud's pid namespace. Run pmud on the host.");
  if (pid < 0) return Fail("a target has already exited");
  return pid;
}

bool HasExited(pid_t pid) {
  const Result<Fd> pidfd = OpenPidfd(pid);
  if (pidfd.ok()) return IsReadable(pidfd->get());
  // Running out of descriptors says nothing about the process.
  return pidfd.error().code != EMFILE;
}

// An exiting thread gives up its memory early, and its status has no VmSize from then on.
bool IsLiveThread(pid_t pid, pid_t tid) {
  return ReadField(fmt::format("/proc/{}/task/{}/status", pid, tid), "VmSize").ok();
}

pid_t LiveThreadOf(pid_t pid) {
  if (IsLiveThread(pid, pid)) return pid;
  for (const pid_t tid : ListThreads(pid)) {
    if (IsLiveThread(pid, tid)) return tid;
  }
  return pid;
}

std::vector<char*> PointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> Spawn(const Launch& launch) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const std::vector<Fd> copies = PlaceDescriptors(launch.descriptors, actions);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

  const std::vector<char*> arguments = PointersTo(launch.arguments);
  std::vector<char*> environment;
  if (launch.environment) environment = PointersTo(*launch.environment);

  pid_t pid = 0;
  const int code = posix_spawn(&pid, launch.path.c_str(), &actions, &attributes, arguments.data(),
                               launch.environment ? environment.data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return SystemError(code, "cannot start " + launch.path);
  return pid;
}

}  // namespace pmud
