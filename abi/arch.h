/*
 * Hides the differences between x86-64 and arm64 from the code that runs at a hit, and from the
 * daemon's unwinder. Those differences are the registers and the layout of a signal frame. What the
 * symbolizer knows of instructions is in symbolizer/arch/.
 *
 * Registers are numbered as in DWARF. A call leaves its return address on the stack, or, where
 * PMUD_HAS_LINK is set, in the link register. That macro is always defined, so code tests it with a
 * plain `if`, and both branches are compiled for both processors.
 */
#ifndef PMUD_ABI_ARCH_H
#define PMUD_ABI_ARCH_H

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "abi/arch_x86.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "abi/arch_arm64.h"
#else
#error "pmud runs on x86-64 and arm64 only"
#endif

/* The smallest size of a page. The kernel's pages may be larger: see pmud_config.page_shift. */
#define PMUD_PAGE_BYTES 4096ULL

#endif
