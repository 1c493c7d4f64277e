/*
 * Registers and signal frames: all that the programs and the daemon's unwinder know of the
 * processor. What the symbolizer knows of its instructions is in daemon/symbolizer/instruction.h.
 *
 * Registers are numbered as in DWARF. A call leaves its return address on the stack, or, where
 * PMUD_HAS_LINK is set, in the link register.
 */
#ifndef PMUD_BPF_ARCH_H
#define PMUD_BPF_ARCH_H

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "abi/arch_x86.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "abi/arch_arm64.h"
#else
#error "pmud runs on x86-64 and arm64 only"
#endif

/* The smallest page. A kernel's own may be larger: see pmud_config.page_shift. */
#define PMUD_PAGE_BYTES 4096ULL

#endif
