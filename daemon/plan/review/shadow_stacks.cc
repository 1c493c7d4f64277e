#include "daemon/plan/review/shadow_stacks.h"

#include <fstream>
#include <string>

#include "common/os/process.h"

namespace pmud {
namespace {

bool CpuinfoListsShadowStacks() {
  // The first processor's lines end with an empty one.
  std::ifstream file("/proc/cpuinfo");
  std::string line;
  while (std::getline(file, line) && !line.empty()) {
    if (line.starts_with("flags")) return line.find(" user_shstk") != std::string::npos;
  }
  return false;
}

bool HasShadowStack(pid_t pid) {
  const Result<std::string> features = ReadStatusField(pid, "x86_Thread_features");
  return features.ok() && features->find("shstk") != std::string::npos;
}

// glibc leaves them off unless it is given glibc.cpu.hwcaps=SHSTK. "-SHSTK" turns them off.
bool AsksForShadowStack(pid_t pid) {
  const std::string tunables = EnvironmentVariableOf(pid, "GLIBC_TUNABLES");
  const size_t position = tunables.find("SHSTK");
  return position != std::string::npos && position > 0 && tunables[position - 1] != '-';
}

}  // namespace

bool MachineHasShadowStacks() {
  static const bool has_them = CpuinfoListsShadowStacks();
  return has_them;
}

std::optional<pid_t> FindShadowStackUser(const std::vector<pid_t>& pids) {
  for (const pid_t pid : pids) {
    if (HasShadowStack(pid) || AsksForShadowStack(pid)) return pid;
  }
  return std::nullopt;
}

}  // namespace pmud
