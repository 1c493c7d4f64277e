/*
 * The kernel's side of a trace. Each session loads its own copy of these programs, with its
 * settings as constants, and only those that it needs.
 *
 * A traced thread reaches a probed instruction. The session runs one of these there:
 *
 *	on_hit		hits.h			filters, then counts or sends the hit
 *	on_plain_hit	hits.h			the same, without values, groups and --under
 *	on_call		calls/calls.h		with --return: pairs entries and exits
 *
 * If a capture may meet a page that is not resident, touch.bpf.c runs on the same site first.
 *
 * The agent of the patch engine asks for what it cannot get by itself:
 *
 *	on_gate		gate/requests.h		reads counters, or copies a stack
 *
 * Something happens to any thread on the machine:
 *
 *	on_fork		threads/lifecycle.h	gives the child of a target its role
 *	on_exec		threads/lifecycle.h	updates the role, and notices new privileges
 *	on_switch	threads/counters.h	charges the CPU's counts to the thread that leaves
 *	after_exec	calls/thread_exit.h	marks the calls that an exec has ended
 *	before_exit	calls/thread_exit.h	marks the calls that an exit will end
 *	on_exit		this file		drops what the session knows of the thread
 *
 * With --why, a thread that is in a probed call is watched by these, which are all in why/events.h:
 *
 *	why_on_switch, why_on_waking, why_on_timer, why_on_exit
 *
 * The daemon runs these itself, with BPF_PROG_TEST_RUN:
 *
 *	note_namespace		threads/targets.h	records the daemon's pid namespace
 *	start_slice		threads/counters.h	takes the first counter readings of a CPU
 *	read_version		stacks/file_version.h	computes the version of a file
 *	end_call		calls/calls.h		reports a call that no exit will end
 *	name_kernel_address	why/events.h		names a frame of a kernel stack
 *
 * Read session.h first. It has the state that all of them share, and explains the kernel's limits
 * that give this code its shape. What the daemon sees of it is declared in abi/.
 */
#include "bpf/threads/lifecycle.h"
#include "bpf/calls/thread_exit.h"
#include "bpf/calls/calls.h"
#include "bpf/hits.h"
#include "bpf/gate/requests.h"
#include "bpf/why/events.h"

SEC("raw_tp/sched_process_exit")
int on_exit(void *ctx)
{
	if (config.returns)
		mark_open_calls(/* is_exec= */ false);
	if (config.counter_count)
		forget_counts();
	note_exit();
	forget_storage(&threads);
	if (config.has_under)
		forget_storage(&under_threads);
	return 0;
}
