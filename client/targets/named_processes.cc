#include "client/targets/named_processes.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "client/output/output.h"
#include "client/targets/loaded_files.h"
#include "common/limits.h"
#include "common/near_matches.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr size_t kMaxCommBytes = 15;

// Returns "" if it cannot be read.
std::string ProcessFile(pid_t pid, const char* name) {
  Result<std::string> content = ReadFile(fmt::format("/proc/{}/{}", pid, name));
  return content.ok() ? *std::move(content) : "";
}

struct RunningProcess {
  pid_t pid = 0;
  std::string comm;
  // It is empty if the user may not look into the process.
  std::string program;
  std::vector<std::string> first_words;

  std::vector<std::string_view> Names() const {
    std::vector<std::string_view> names{comm, BaseName(program), BaseName(first_words.front())};
    // A script gives the kernel its name, and its interpreter's command line has that name in full.
    for (const std::string& word : first_words) {
      if (comm.size() == kMaxCommBytes && BaseName(word).starts_with(comm))
        names.push_back(BaseName(word));
    }
    std::erase(names, "");
    return names;
  }
};

// Leaves out the kernel's threads and processes that have exited, which have no command line, and
// also this client and the child in which its command waits.
std::vector<RunningProcess> ListRunningProcesses() {
  constexpr size_t kMaxWords = 4;
  const std::string own_pid = std::to_string(getpid());
  std::vector<RunningProcess> processes;
  for (const pid_t pid : ListProcesses()) {
    const Result<std::string> parent = ReadStatusField(pid, "PPid");
    if (pid == getpid() || !parent.ok()) continue;
    const pid_t thread = LiveThreadOf(pid);
    const std::string command_line = ProcessFile(thread, "cmdline");
    if (*parent == own_pid && command_line == ProcessFile(getpid(), "cmdline")) continue;
    std::vector<std::string_view> words = Split(command_line, '\0');
    if (words.empty()) continue;
    words.resize(std::min(words.size(), kMaxWords));
    const std::string program = WithoutDeletedMark(ProcessLink(thread, "exe"));
    processes.push_back({pid, CommOf(pid), program, {words.begin(), words.end()}});
  }
  return processes;
}

bool IsNamed(const RunningProcess& process, const std::string& name, const std::string& real_path) {
  if (std::ranges::count(process.Names(), name) > 0) return true;
  return name.find('/') != std::string::npos && process.program == real_path;
}

Error NoProcessNamed(const std::string& name, const std::vector<RunningProcess>& processes) {
  NearMatches near(name);
  for (const RunningProcess& process : processes) {
    for (const std::string_view other : process.Names()) {
      near.Consider(other);
      // As "redis" for "redis-server", or "python" for "python3".
      const bool is_longer_form = other.size() > name.size() && other.starts_with(name) &&
                                  std::isalpha(static_cast<uint8_t>(other[name.size()])) == 0;
      if (is_longer_form && other.size() <= kMaxCommBytes)
        return Fail("no running process is named \"{}\". Did you mean \"{}\"?", name, other);
    }
  }
  return Fail("no running process is named \"{}\". {}", name,
              near.Suggestion("Give -p a name or a pid that ps -e shows."));
}

}  // namespace

std::string CommOf(pid_t pid) {
  std::string comm = ProcessFile(pid, "comm");
  if (comm.ends_with('\n')) comm.pop_back();
  return comm;
}

Result<std::vector<pid_t>> FindProcessesNamed(const std::string& name) {
  const std::vector<RunningProcess> processes = ListRunningProcesses();
  std::error_code error;
  std::string real_path = std::filesystem::canonical(name, error);
  if (error) real_path = name;

  std::vector<pid_t> pids;
  std::vector<std::string> shown;
  std::vector<std::string> of_others;
  for (const RunningProcess& process : processes) {
    if (!IsNamed(process, name, real_path)) continue;
    if (process.program.empty()) {
      of_others.push_back(std::to_string(process.pid));
    } else {
      pids.push_back(process.pid);
      shown.push_back(std::to_string(process.pid));
    }
  }
  if (pids.empty() && of_others.empty()) return NoProcessNamed(name, processes);
  if (pids.empty()) {
    return Fail("you may not look into any process named \"{}\": {}. Run pmuclient with sudo.",
                name, Several(of_others));
  }
  if (pids.size() > kMaxTargets) {
    return Fail("{} processes are named \"{}\", and the limit is {}. Use --cgroup, or no target.",
                WithCommas(pids.size()), name, WithCommas(kMaxTargets));
  }
  std::string notice =
      fmt::format("{} is {} {}.", name, pids.size() == 1 ? "process" : "processes", Several(shown));
  if (!of_others.empty())
    notice += fmt::format(" You may not look into its namesakes, {}.", Several(of_others));
  Say(notice);
  return pids;
}

}  // namespace pmud
