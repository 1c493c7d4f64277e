/* The sizes that patching has on x86-64. Include patches.h, not this. */
#ifndef PMUD_ABI_PATCHES_X86_H
#define PMUD_ABI_PATCHES_X86_H

/* The lengths of a jump with a distance of 32 bits, and of one with 8. */
#define PMUD_JUMP_BYTES 5
#define PMUD_SHORT_JUMP_BYTES 2
/* How far the first can lead. */
#define PMUD_JUMP_REACH_BYTES 0x7fffffffULL

/* A size that is a multiple of this is a whole number of pages, on every kernel. */
#define PMUD_MAX_PAGE_BYTES 4096ULL

#define PMUD_WHY_THREADS_LACK_NUMBERS "use the GS register"

/* A thread has its number in its GS base, so no table is needed. See patches_arm64.h. */
struct pmud_thread_numbers {
	__u64 unused;
};

#endif
