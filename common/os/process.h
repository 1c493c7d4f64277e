// What /proc says about processes, and handles on them that survive the reuse of a pid.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

// Memory of a process.
struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  dev_t device = 0;
  uint64_t inode = 0;  // 0 if there is no file
  std::string path;
  bool is_code = true;
  // The kernel puts no breakpoint into such memory.
  bool is_writable_or_shared = false;

  bool Contains(uint64_t address) const { return address >= start && address < end; }
};

// These work after the main thread has exited too.
Result<std::vector<Mapping>> ReadMappings(pid_t pid);
Result<std::vector<Mapping>> ReadCodeMappings(pid_t pid);

bool IsFileOf(int file, const Mapping& mapping);

// Opens the very file behind a mapping: through the process, so that deleted files and other roots
// are reached, and by path if the process is gone.
Result<Fd> OpenMappedFile(pid_t pid, const Mapping& mapping);

// Opens a regular file as the process would find it, in its own root and with its own links.
enum class Links { kFollow, kRefuse };
Result<Fd> OpenInRootOf(pid_t pid, const std::string& path, Links links = Links::kFollow);

Fd OpenRootOf(pid_t pid);
Result<Fd> OpenInRoot(const Fd& root, const std::string& path, Links links = Links::kFollow);

// Of the environment that it started with. Empty if it is not set.
std::string EnvironmentVariableOf(pid_t pid, std::string_view name);

// Fails unless `folder` is a cgroup of version 2.
Result<uint64_t> CgroupIdOf(int folder);

// Removes the " (deleted)" that the kernel appends.
std::string WithoutDeletedMark(std::string path);

std::vector<pid_t> ListProcesses();
std::vector<pid_t> ListDescendants(const std::vector<pid_t>& ancestors);

// The value of a line of /proc/PID/status, such as "Tgid".
Result<std::string> ReadStatusField(pid_t pid, std::string_view name);

// Whether any of its threads is.
bool IsUnderSeccomp(pid_t pid);

// A pidfd becomes readable when its process has exited.
Result<Fd> OpenPidfd(pid_t pid);
Result<pid_t> PidOfPidfd(int pidfd);
bool HasExited(pid_t pid);
bool IsLiveThread(pid_t pid, pid_t tid);
// The main thread, unless that has exited before the others.
pid_t LiveThreadOf(pid_t pid);

// A program to start, with the descriptors that it gets as 0, 1, 2 and so on (-1: /dev/null).
struct Launch {
  std::string path;
  std::vector<std::string> arguments;  // from argv[0]
  std::vector<int> descriptors;
  std::optional<std::vector<std::string>> environment;  // unset for this process's
};

// A helper process, in a session of its own so that the terminal's signals do not reach it.
Result<pid_t> Spawn(const Launch& launch);

}  // namespace pmud
