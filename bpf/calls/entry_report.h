/*
 * Reports the entry of a function at once, in a trace that otherwise has whole calls.
 *
 * Some functions matter only for when they begin: `free` and `pthread_mutex_unlock` give something
 * up there. A probe on their entry alone costs half as much, and a reader need not wait for the
 * call to end. The record is that of a call which is still pending, and has no stack.
 */
#ifndef PMUD_BPF_CALLS_ENTRY_REPORT_H
#define PMUD_BPF_CALLS_ENTRY_REPORT_H

#include "bpf/calls/entry.h"

/* It is global so that the verifier checks it only once. */
__noinline int report_entry(struct thread *thread, __u32 probe)
{
	FIND_AGAIN(thread);
	const struct pmud_site *site = site_at(probe);
	struct pmud_hit_counts *counts;
	struct pmud_ending *ending;
	struct machine *m;

	if (!config.reports_entries || !thread || !site || read_once(state.armed) != PMUD_ARMED)
		return 0;
	m = own_storage(&machines);
	if (!m) {
		count_lost_hit(probe);
		return 0;
	}
	if (!entry_is_wanted(thread, site, m, probe))
		return 0;
	take_values(m, thread, &site->program);
	save_values(m, values_of(&thread->hit));
	thread->ending = (struct pmud_ending){.ended = PMUD_ENDED_PENDING};
	if (site->program.retval_register_plus_one)
		keep_retval(thread, &site->program);

	describe_hit(&thread->hit, thread, thread->registers[PMUD_REG_PC]);
	thread->hit.type = PMUD_RECORD_CALL;
	thread->hit.probe = probe;
	thread->hit.time_ns = bpf_ktime_get_ns();
	ending = after_details(&thread->hit);
	*ending = thread->ending;

	counts = hit_counts_of(probe);
	if (!counts)
		return 0;
	atomic_add(counts->hits, 1);
	if (!send_record(thread, &thread->hit, sizeof(*ending), CAN_WAIT))
		atomic_add(counts->lost, 1);
	return 0;
}

/* Reports the entry if its probe asks for that. Returns whether a call is to begin there. */
static __always_inline bool passes_entry_report(struct thread *thread, const struct pmud_site *site,
						__u32 probe)
{
	if (!config.reports_entries || site->program.samples == PMUD_SAMPLES_OF_CALLS)
		return true;
	report_entry(thread, probe);
	return site->program.samples != PMUD_SAMPLES_OF_ENTRIES;
}

#endif
