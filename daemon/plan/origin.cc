#include "daemon/plan/origin.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

namespace pmud {
namespace {

// Reads only the first processor's lines, since the kernel takes a while to produce each one's.
std::string CpuName() {
  std::ifstream file("/proc/cpuinfo");
  std::string name;
  std::string line;
  while (std::getline(file, line) && !line.empty()) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    std::string value = line.substr(colon + 2);
    if (line.starts_with("model name")) return value;
    // Arm processors have no model name, only these two numbers.
    if (line.starts_with("CPU implementer")) name = "implementer " + value;
    if (line.starts_with("CPU part")) name += ", part " + value;
  }
  return name;
}

}  // namespace

pb::Origin ThisMachine() {
  static const std::string cpu = CpuName();
  utsname system{};
  uname(&system);
  pb::Origin origin;
  origin.set_host(system.nodename);
  origin.set_kernel(system.release);
  origin.set_architecture(system.machine);
  origin.set_cpu(cpu);
  origin.set_cpu_count(sysconf(_SC_NPROCESSORS_ONLN));
  origin.set_pmud_version(PMUD_VERSION);
  std::ifstream("/proc/sys/kernel/random/boot_id") >> *origin.mutable_boot_id();
  return origin;
}

}  // namespace pmud
