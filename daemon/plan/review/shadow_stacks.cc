#include "daemon/plan/review/shadow_stacks.h"

#include <fstream>
#include <string>

#include "common/os/process.h"

namespace pmud {

bool MachineHasShadowStacks() {
  static const bool has_them = [] {
    std::ifstream file("/proc/cpuinfo");
    for (std::string line; std::getline(file, line) && !line.empty();) {
      if (line.starts_with("flags")) return line.find(" user_shstk") != std::string::npos;
    }
    return false;
  }();
  return has_them;
}

std::optional<pid_t> FindShadowStackUser(const std::vector<pid_t>& pids) {
  for (const pid_t pid : pids) {
    const Result<std::string> features = ReadStatusField(pid, "x86_Thread_features");
    if (features.ok() && features->find("shstk") != std::string::npos) return pid;
    // glibc leaves them off unless it is told glibc.cpu.hwcaps=SHSTK.
    const std::string tunables = EnvironmentVariableOf(pid, "GLIBC_TUNABLES");
    const size_t name = tunables.find("SHSTK");
    if (name != std::string::npos && name > 0 && tunables[name - 1] != '-') return pid;
  }
  return std::nullopt;
}

}  // namespace pmud
