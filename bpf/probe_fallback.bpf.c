/*
 * The programs of probe.bpf.c, built with only what Linux 5.10 has. The daemon loads this build if
 * the kernel lacks any of the features that daemon/bpf/kernel_features.cc tries.
 *
 * The code is the same. The files in fallback/ give another meaning to the names that it uses:
 *
 *	kernel_fields.h		the current task, and the fields of the kernel's structs
 *	atomics.h		the atomic instructions that return a value
 *	storage.h		task storage
 *	cookies.h		a link's cookie, and a thread's saved registers
 *	mappings.h		bpf_find_vma
 *	global_functions.h	global functions that take pointers
 *	loop_names.h, loops.h	bpf_loop
 *	open_calls.h		bpf_for_each_map_elem
 *
 * So a new callback of bpf_loop needs an entry in loop_names.h and in loops.h, or this build does
 * not compile. A new global function that takes a pointer needs one in global_functions.h, or Linux
 * 5.10 refuses the program.
 */
#define IS_FALLBACK 1

#include "bpf/kernel.h"
#include "bpf/fallback/kernel_fields.h"
#include "bpf/fallback/atomics.h"
#include "bpf/session.h"
#include "bpf/fallback/cookies.h"
#include "bpf/fallback/mappings.h"
#include "bpf/fallback/global_functions.h"
#include "bpf/fallback/loop_names.h"

#include "bpf/probe.bpf.c" /* NOLINT(bugprone-suspicious-include) */

#include "bpf/fallback/loops.h"
#include "bpf/fallback/open_calls.h"

/* This stands in for the program of touch.bpf.c, but cannot bring the page in. */
SEC("uprobe")
int on_gate_for_memory(struct pt_regs *regs)
{
	struct pmud_gate_answer *answer = answer_for_caller(regs);
	__u64 address = regs_argument_3(regs);

	if (!answer)
		return 0;
	if (!bpf_probe_read_user(answer->block, PMUD_GATE_BLOCK_BYTES, (void *)address))
		answer->successes++;
	else if (is_mapped(address))
		atomic_add(state.absent_pages_at_gate, 1);
	return 0;
}
