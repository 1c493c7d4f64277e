#include "daemon/standing/user_finder.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/clock.h"
#include "common/os/cgroups.h"
#include "common/os/process.h"

namespace pmud {
namespace {

// A young process is likely to run exec or to load libraries. An older one seldom does.
constexpr uint64_t kYouthNs = 2 * kNsPerSecond;
constexpr uint64_t kLookAgainNs = 5 * kNsPerSecond;

// Returns the process's own version of the file, or nothing if it runs none.
std::optional<std::pair<uint64_t, Fd>> FindVersion(pid_t pid, const std::vector<Mapping>& mappings,
                                                   const Fd& file, const std::string& real_path) {
  const uint64_t inode = StatusOf(file.get()).st_ino;
  for (const Mapping& mapping : mappings) {
    const bool is_current = mapping.inode == inode && IsFileOf(file.get(), mapping);
    if (!is_current && mapping.path != real_path) continue;
    Result<Fd> version = OpenMappedFile(pid, mapping);
    // A container may have an unrelated file at the same path.
    if (version.ok() && (is_current || StatusOf(version->get()).st_nlink == 0))
      return std::pair(mapping.inode, *std::move(version));
  }
  return std::nullopt;
}

std::map<std::string, Fd> OpenAllFiles(pid_t pid, const std::vector<Mapping>& mappings) {
  std::map<std::string, Fd> files;
  for (const Mapping& mapping : mappings) {
    if (mapping.inode == 0 || !mapping.path.starts_with('/') || files.contains(mapping.path))
      continue;
    Result<Fd> file = OpenMappedFile(pid, mapping);
    if (file.ok()) files[mapping.path] = *std::move(file);
  }
  return files;
}

}  // namespace

std::vector<pid_t> UserFinder::ListCandidates() const {
  return cgroup_.empty() ? ListProcesses() : ProcessesOfCgroup(cgroup_);
}

UserFinder::Changes UserFinder::FindChanges(const std::string& path,
                                            const std::vector<pid_t>& ignored) {
  Changes changes;
  const Result<Fd> file = OpenRegularFile(path);
  std::error_code error;
  const std::string real_path = std::filesystem::canonical(path, error);
  if (!file.ok() || error) return changes;

  const std::vector<pid_t> listed = ListCandidates();
  std::set<pid_t> candidates(listed.begin(), listed.end());
  for (const pid_t pid : ignored) candidates.erase(pid);
  std::erase_if(processes_, [&](const auto& pid_and_process) {
    const auto& [pid, process] = pid_and_process;
    const bool has_left = !candidates.contains(pid);
    if (has_left && process.inode != 0 && !HasExited(pid)) changes.former_users.push_back(pid);
    return has_left;
  });

  const uint64_t now_ns = NowNs();
  for (const pid_t pid : candidates) {
    Process& process = processes_.try_emplace(pid, Process{.first_seen_ns = now_ns}).first->second;
    if (now_ns < process.next_look_ns) continue;
    if (now_ns - process.first_seen_ns > kYouthNs) process.next_look_ns = now_ns + kLookAgainNs;
    LookAt(pid, *file, real_path, changes);
  }
  return changes;
}

void UserFinder::LookAt(pid_t pid, const Fd& file, const std::string& real_path, Changes& changes) {
  Process& process = processes_.at(pid);
  Result<Fd> pidfd = OpenPidfd(pid);
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
  if (!pidfd.ok() || !mappings.ok() || mappings->empty()) return;
  if (process.inode != 0) {
    if (std::ranges::count(*mappings, process.inode, &Mapping::inode) == 0)
      changes.former_users.push_back(pid);
    return;
  }
  std::optional<std::pair<uint64_t, Fd>> version = FindVersion(pid, *mappings, file, real_path);
  if (!version) return;
  const auto is_user = [](const auto& pid_and_process) {
    return pid_and_process.second.inode != 0;
  };
  if (static_cast<size_t>(std::ranges::count_if(processes_, is_user)) >= max_users_) {
    changes.is_over_limit = true;
    return;
  }
  process.inode = version->first;
  changes.new_users.push_back(
      {pid, *std::move(pidfd), std::move(version->second), OpenAllFiles(pid, *mappings)});
}

void UserFinder::Forget(pid_t pid, uint64_t until_ns) {
  const auto found = processes_.find(pid);
  if (found != processes_.end())
    found->second = {.first_seen_ns = NowNs(), .next_look_ns = until_ns};
}

}  // namespace pmud
