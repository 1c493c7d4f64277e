/*
 * Faults in the memory that a hit's values are about to be read from.
 *
 * Only a program that may sleep can do that, and such a program cannot read counters. So this one
 * sits on the same site, runs first, takes the same steps and keeps nothing. It is an object of its
 * own, since the kernel takes any function that names a sleeping helper for one that sleeps.
 */
#define MAY_SLEEP 1
/* It needs only a part of each header. */
#pragma clang diagnostic ignored "-Wunused-function"

#include "bpf/calls/table.h"
#include "bpf/threads/targets.h"
#include "bpf/values/values.h"

static long touch_for_level(__u64 level, struct thread **ref)
{
	struct thread *thread = *ref;
	struct machine *m = own_storage(&machines);
	const struct pmud_site *entry;
	struct pmud_call *call;

	thread->call_key.level = level;
	call = find_call(&thread->call_key);
	entry = call ? site_at(call->hit.probe) : NULL;
	if (!m || !call || !entry)
		return 1;
	thread->ending.ended = PMUD_ENDED_RETURN;
	thread->ending.duration_ns = bpf_ktime_get_ns() - call->hit.time_ns;
	load_values(m, values_of(&call->hit));
	run_at_end(m, thread, &entry->program);
	return 0;
}

static __noinline void touch_at_exit(struct thread *thread, const struct pmud_site *site)
{
	struct pmud_call *call = call_at_exit(thread, site);
	struct thread *ref = thread;

	if (call)
		bpf_loop(call->state.levels, touch_for_level, &ref, 0);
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
	if (!thread || !thread->traced)
		return 0;
	m = site->is_entry ? own_storage(&machines) : NULL;
	if (m) {
		save_registers(regs, m->slots);
		if (passes_filter(m, thread, &site->program))
			take_values(m, thread, &site->program);
	}
	if (config.returns && site->exit) {
		save_registers(regs, thread->registers);
		touch_at_exit(thread, site);
	}
	return 0;
}
