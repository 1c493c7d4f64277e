// All that raw mode does to an x86 machine, so that a test can stand in for one.
#pragma once

#include <stdint.h>

struct cpuid_answer {
  uint32_t eax, ebx, ecx, edx;
};

// Zeros for a leaf that the processor lacks.
struct cpuid_answer libpmu_cpuid(uint32_t leaf);
int libpmu_current_core(void);
uint64_t libpmu_rdpmc(uint32_t number);

// These return a negative errno on failure.
int libpmu_open_msrs(int core);
int libpmu_read_msr(int fd, uint32_t address, uint64_t* value);
int libpmu_write_msr(int fd, uint32_t address, uint64_t value);

// The kernel's rdpmc setting, at which 2 lets every process use the instruction.
int libpmu_get_rdpmc_setting(void);
int libpmu_set_rdpmc_setting(int value);
