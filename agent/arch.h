/* Hides the differences between x86-64 and arm64 from the rest of the agent. */
#ifndef PMUD_AGENT_ARCH_H
#define PMUD_AGENT_ARCH_H

#ifdef __aarch64__
#include "agent/arch_arm64.h"
#else
#include "agent/arch_x86.h"
#endif

#endif
