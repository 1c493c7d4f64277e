/*
 * Faults in the memory that a hit's values are about to be read from.
 *
 * An ordinary BPF program cannot read a page that is not resident, such as a string literal that
 * the target has not used yet. Only a sleepable program can bring the page in, and such a program
 * cannot read counters. So this one sits on the same site, runs first, executes the same ops and
 * throws the results away. The program in probe.bpf.c then finds the pages in memory.
 *
 * The patch engine's agent has memory read by a sleepable program too, which is at the end.
 *
 * This is a separate object, because the kernel treats any function that names a sleeping helper as
 * one that sleeps. The daemon gives it the maps of the main object.
 */
#define MAY_SLEEP 1
/* It needs only a part of each header. */
#pragma clang diagnostic ignored "-Wunused-function"

#include "bpf/calls/table.h"
#include "bpf/gate/answers.h"
#include "bpf/record.h"
#include "bpf/threads/targets.h"
#include "bpf/values/values.h"

/* Runs the ops that the call at this level of the frame will run when it returns. */
static long prefault_level(__u64 level, struct thread **ref)
{
	struct thread *thread = *ref;
	struct machine *m = own_storage(&machines);
	const struct pmud_site *entry;
	struct pmud_call *call;

	thread->call_key.level = level;
	call = find_call(&thread->call_key);
	entry = call ? site_at(call->hit.probe) : NULL;
	if (!m || !call || !entry)
		return LOOP_STOP;
	thread->ending.ended = PMUD_ENDED_RETURN;
	thread->ending.duration_ns = bpf_ktime_get_ns() - call->hit.time_ns;
	load_values(m, values_of(&call->hit));
	run_at_end(m, thread, &entry->program);
	return LOOP_CONTINUE;
}

static __noinline void prefault_at_exit(struct thread *thread, const struct pmud_site *site)
{
	struct pmud_call *first = find_call_at_exit(thread, site);
	struct thread *ref = thread;

	if (first)
		bpf_loop(first->state.levels, prefault_level, &ref, 0);
}

SEC("uprobe.s")
int on_touch(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	const struct pmud_site *site = site_at(PMUD_COOKIE_PROBE(cookie));
	struct thread *thread;
	struct machine *m;

	if (!site || !read_once(state.armed))
		return 0;
	thread = current_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread || !thread->is_traced)
		return 0;
	m = site->is_entry ? own_storage(&machines) : NULL;
	if (m) {
		save_registers(regs, m->registers);
		if (passes_filter(m, thread, &site->program))
			take_values(m, thread, &site->program);
	}
	if (config.returns && site->exit) {
		save_registers(regs, thread->registers);
		prefault_at_exit(thread, site);
	}
	return 0;
}

SEC("uprobe.s")
int on_gate_for_memory(struct pt_regs *regs)
{
	struct pmud_gate_answer *answer = answer_for_caller(regs);

	if (answer && read_target(answer->block, PMUD_GATE_BLOCK_BYTES, regs_argument_3(regs)))
		answer->successes++;
	return 0;
}
