// Inspects other processes through /proc, and starts helper processes.
//
// A target may have its own root folder, may map files that have since been deleted, and may exit
// at any moment, after which its pid can be reused. The functions here allow for all of that.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// One line of /proc/PID/maps.
struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  dev_t device = 0;
  uint64_t inode = 0;  // It is 0 if no file is mapped.
  std::string path;
  bool is_code = true;
  // The kernel puts no breakpoint into such memory.
  bool is_writable_or_shared = false;
  bool is_shared = false;

  bool Contains(uint64_t address) const { return address >= start && address < end; }
};

// These two work even if the main thread has exited, which leaves /proc/PID/maps empty.
Result<std::vector<Mapping>> ReadMappings(pid_t pid);
Result<std::vector<Mapping>> ReadCodeMappings(pid_t pid);

// Whether this is how the kernel names a file that memfd_create has made.
inline bool IsInMemory(std::string_view path) { return path.starts_with("/memfd:"); }

// Whether `mapping` maps the file that is open as `file`.
bool IsFileOf(int file, const Mapping& mapping);

// Opens exactly the file behind a mapping. It goes through the process, which reaches deleted files
// and other roots, and falls back on the path if the process is gone.
Result<Fd> OpenMappedFile(pid_t pid, const Mapping& mapping);

enum class Links { kFollow, kRefuse };

// Opens a regular file as the process would find it. Neither ".." nor a symbolic link can lead out
// of the process's root.
Result<Fd> OpenInRootOf(pid_t pid, const std::string& path, Links links = Links::kFollow);

// The same in two steps, for a caller that needs the root after the process may have exited.
Fd OpenRootOf(pid_t pid);
Result<Fd> OpenInRoot(const Fd& root, const std::string& path, Links links = Links::kFollow);

// Looks in the environment that the process started with. Returns "" if the variable is not set.
std::string EnvironmentVariableOf(pid_t pid, std::string_view name);

// Removes the " (deleted)" that the kernel appends to the path of an unlinked file.
std::string WithoutDeletedMark(std::string path);

std::vector<pid_t> ListProcesses();
std::vector<pid_t> ListThreads(pid_t pid);
std::vector<pid_t> ListDescendants(const std::vector<pid_t>& ancestors);

// Returns the value of a line of /proc/PID/status, such as "Tgid".
Result<std::string> ReadStatusField(pid_t pid, std::string_view name);

// Whether seccomp restricts any thread of the process.
bool IsUnderSeccomp(pid_t pid);

// A pidfd names one process even after its pid is reused, and becomes readable when it has exited.
Result<Fd> OpenPidfd(pid_t pid);
Result<pid_t> PidOfPidfd(int pidfd);
bool HasExited(pid_t pid);
bool IsLiveThread(pid_t pid, pid_t tid);
// Returns the main thread, or another thread if the main one has exited before it.
pid_t LiveThreadOf(pid_t pid);

// Returns the null-terminated array that exec wants. It points into `words`.
std::vector<char*> PointersTo(const std::vector<std::string>& words);

// A program for Spawn to start.
struct Launch {
  std::string path;
  std::vector<std::string> arguments;  // They begin with argv[0].
  // The program gets these as its descriptors 0, 1, 2 and so on. -1 stands for /dev/null.
  std::vector<int> descriptors;
  // If this is unset, the program inherits the caller's environment.
  std::optional<std::vector<std::string>> environment;
};

// Starts a helper process in a session of its own, so that the terminal's signals do not reach it.
Result<pid_t> Spawn(const Launch& launch);

}  // namespace pmud
