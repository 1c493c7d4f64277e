#include "x86_machine.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "error.h"
#include "registers.h"

struct cpuid_answer libpmu_cpuid(uint32_t leaf) {
  struct cpuid_answer answer = {0};
  __get_cpuid_count(leaf, 0, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
  return answer;
}

int libpmu_current_core(void) { return sched_getcpu(); }

uint64_t libpmu_rdpmc(uint32_t number) { return read_register(number); }

int libpmu_open_msrs(int core) {
  char path[40];
  (void)snprintf(path, sizeof path, "/dev/cpu/%d/msr", core);
  const int fd = open(path, O_RDWR | O_CLOEXEC);
  return fd < 0 ? -errno : fd;
}

int libpmu_read_msr(int fd, uint32_t address, uint64_t* value) {
  return pread(fd, value, sizeof *value, address) < 0 ? -errno : 0;
}

int libpmu_write_msr(int fd, uint32_t address, uint64_t value) {
  return pwrite(fd, &value, sizeof value, address) < 0 ? -errno : 0;
}

// On a hybrid processor, both kinds of core share it.
static const char* setting_path(void) {
  const char* plain = "/sys/bus/event_source/devices/cpu/rdpmc";
  return access(plain, F_OK) == 0 ? plain : "/sys/bus/event_source/devices/cpu_core/rdpmc";
}

int libpmu_get_rdpmc_setting(void) { return (int)libpmu_read_setting(setting_path(), -ENOENT); }

int libpmu_set_rdpmc_setting(int value) {
  const int fd = open(setting_path(), O_WRONLY | O_CLOEXEC);
  const int status = fd >= 0 && dprintf(fd, "%d\n", value) > 0 ? 0 : -errno;
  if (fd >= 0) close(fd);
  return status;
}
