/*
 * The program that runs on a probe when returns are traced. It pairs the entry of each call with
 * its end, and reports the two as one call with a duration.
 *
 * How a return is caught
 * ----------------------
 *
 * The kernel's own way, a uretprobe, replaces the return address on the stack. That kills a program
 * that throws an exception through the function, or switches stacks inside it. So pmud leaves the
 * stack alone. The symbolizer finds every instruction by which the function can be left, and each
 * of those exits gets an ordinary uprobe:
 *
 *	f:	push %rbx	<- entry: store the call in the table, under the stack pointer
 *		...
 *		pop %rbx
 *		je g		<- exit: if the jump is taken, the call continues in g
 *		ret		<- exit: find the call by the stack pointer, and report it
 *
 * The stack pointer at an exit is what it was at the entry. This value, the frame address, is the
 * key of the table of calls in progress (table.h). So recursion needs no depth count, and a fiber
 * may return on another thread.
 *
 * A call can end in these ways:
 *
 * 1. It returns. The probe on the `ret` finds the call (exit.h) and reports it (report.h).
 *
 * 2. It makes a tail call, which is a jump to another function. That function uses the same frame
 *    address, so if its exits are probed too, one of them ends the call. If they are not, the call
 *    is reported as "tail-call", and the daemon is asked to probe them (tail_calls.h).
 *
 * 3. An exception or longjmp unwinds it. Its `ret` never runs, so no probe fires. It is reported as
 *    "unwound" once its frame is seen to be gone: when a new call has the same frame address
 *    (entry.h), when its thread exits (thread_exit.h), or when the daemon, which looks through the
 *    table twice a second, finds the return address overwritten. That a frame lies below the stack
 *    pointer proves nothing while the thread lives, since it may be another fiber's.
 *
 * 4. Its thread exits or execs while it is in progress (thread_exit.h), or the trace ends first.
 *    The daemon reports such calls, by running end_call.
 *
 * There are two other kinds of exit. With --uretprobe, the kernel's return probe runs this program
 * in place of probes on the exits. And a pair of sites, such as the USDT markers query__start and
 * query__done, is timed like a call (markers.h).
 *
 * The rest of the folder: levels.h is for calls that share a key, named_stacks.h sends a call's
 * stack, entry_report.h reports an entry without waiting for its end, and missed_hits.h keeps a
 * missed exit from causing a wrong duration.
 */
#ifndef PMUD_BPF_CALLS_CALLS_H
#define PMUD_BPF_CALLS_CALLS_H

#include "bpf/calls/entry.h"
#include "bpf/calls/entry_report.h"
#include "bpf/calls/exit.h"
#include "bpf/under.h"

/* Most sessions need only four of the registers, and copying the rest takes time. */
static __always_inline void save_needed_registers(struct thread *thread,
						  const struct pmud_site *site,
						  const struct pt_regs *regs)
{
	if (config.has_programs || config.max_stack || config.has_goroutines || site->taken_when) {
		save_registers(regs, thread->registers);
		thread->cpu_flags = packed_flags(regs);
	} else {
		thread->registers[PMUD_REG_RESULT] = regs_result(regs);
		thread->registers[PMUD_REG_SP] = regs_sp(regs);
		thread->registers[PMUD_REG_PC] = regs_pc(regs);
		thread->registers[PMUD_REG_LINK] = regs_link(regs);
	}
}

/* Whether the site ends one pair and then begins the next, as with `f --until f`. */
static __always_inline bool is_chained(const struct pmud_site *site)
{
	return config.has_chained_pairs && site->is_entry && site->exit == PMUD_EXIT_MARKER;
}

/* Runs on every entry and every exit. */
SEC("uprobe")
int on_call(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread *thread = thread_of_hit(cookie);
	const struct pmud_site *site = site_at(PMUD_COOKIE_PROBE(cookie));
	struct frame_calls calls = {.thread = thread};

	if (!thread)
		note_if_missed(cookie);
	if (!thread || !site)
		return 0;
	if (config.has_under)
		passes_under(thread, regs, PMUD_COOKIE_PROBE(cookie));
	save_needed_registers(thread, site, regs);
	if (is_chained(site))
		handle_exit(&calls, site);
	/* In a function of one instruction, a site is both. */
	if (site->is_entry && passes_entry_report(thread, site, PMUD_COOKIE_PROBE(cookie)))
		handle_entry(&calls, site, PMUD_COOKIE_PROBE(cookie));
	if (site->exit && !is_chained(site))
		handle_exit(&calls, site);
	thread->probe_cost += site->probe_cost;
	return 0;
}

/*
 * The daemon runs this for a call that no exit will end, so that it is filtered and reported like
 * any other. The arguments are the words of a struct pmud_verdict. It returns 1, and does nothing,
 * if the daemon should read the ring and then try again.
 */
SEC("raw_tp")
int end_call(struct bpf_raw_tracepoint_args *ctx)
{
	struct thread *thread = own_storage(&threads);
	struct pmud_call *call;
	__u64 *key;

	if (!thread || bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > config.ring_bytes / 2)
		return 1;
	key = (__u64 *)&thread->call_key;
	key[0] = ctx->args[0];
	key[1] = ctx->args[1];
	key[2] = ctx->args[2];
	set_unseen_ending(thread, /* ended= */ ctx->args[4]);
	call = find_call(&thread->call_key);
	if (!call)
		return 0;
	if (close_call(thread, call, /* serial= */ ctx->args[3]))
		deliver_call(thread);
	return 0;
}

#endif
