/*
 * The program that runs on a probe when returns are not traced. It handles a hit in these stages:
 *
 *	1. Is the thread one that the session traces?		threads/targets.h
 *	2. Does the hit pass --under and the user's filter?	under.h, values/values.h
 *	3. Read the thread's counters.				threads/counters.h
 *	4. Does --sample or --max-rate leave the hit out?	throttle.h
 *	5. Capture the values.					values/values.h
 *	6. Walk the stack, or else copy it.			stacks/unwind.h
 *	7. Add the hit to a group, or else send a record.	groups.h, record.h
 *
 * A hit that passes stage 2 is counted at once. From there on it is either delivered, or counted
 * again as lost or skipped, so the daemon can account for every hit.
 */
#ifndef PMUD_BPF_HITS_H
#define PMUD_BPF_HITS_H

#include "bpf/groups.h"
#include "bpf/record.h"
#include "bpf/stacks/python.h"
#include "bpf/stacks/stack_copy.h"
#include "bpf/throttle.h"
#include "bpf/under.h"
#include "bpf/values/values.h"

/* Sends a hit whose stack could not be walked here, with all that the daemon needs to walk it. */
static __noinline bool send_with_stack_copy(struct thread *thread, struct scratch *scratch,
					    const struct pt_regs *regs)
{
	struct pmud_hit *hit = &scratch->hit;

	add_python_to_copied_stack(scratch, regs_sp(regs));
	hit->type = PMUD_RECORD_COPIED_HIT;
	hit->stack_hash = 0;
	save_registers(regs, after_details(hit));
	restore_link_register(after_details(hit));
	copy_stack(hit->tid, hit->time_ns, regs_sp(regs));
	/* The sooner the daemon uploads the missing rules, the fewer stacks are copied. */
	return send_record(thread, hit, (PMUD_REGISTERS + 1) * sizeof(__u64), WAKE_READER);
}

/* Returns false if the hit was lost. */
static __always_inline bool count_or_send(struct thread *thread, struct pmud_hit *hit,
					  bool is_plain)
{
	bool has_groups = !is_plain && config.output == PMUD_OUTPUT_GROUPS;
	enum counting counting = has_groups ? count_in_group(thread, hit) : NEEDS_RECORD;
	__u64 frames = config.max_stack ? hit->frame_count : 0;
	bool is_sent;

	if (counting == COUNTED)
		return true;
	/* This never happens, but the verifier needs a bound. */
	if (frames > PMUD_KERNEL_FRAMES)
		return false;
	is_sent = send_record(thread, hit, frames * sizeof(__u32), CAN_WAIT);
	if (!is_sent)
		return false;
	if (counting == NEEDS_GROUP)
		create_group(&thread->group_key);
	return true;
}

static __noinline void capture_values(struct thread *thread, struct machine *m,
				      struct pmud_hit *hit)
{
	const struct pmud_site *site = site_at(hit->probe);

	if (site)
		take_values(m, thread, &site->program);
	save_values(m, values_of(hit));
}

/*
 * Does stages 3 to 7, and returns false if the hit was lost. `m` is NULL if the session has no
 * filter and no captures.
 */
static __always_inline bool deliver_hit(const struct pt_regs *regs, struct thread *thread,
					struct pmud_hit_counts *counts, struct machine *m,
					bool is_plain)
{
	struct pmud_hit *hit = &thread->hit;
	struct scratch *scratch = NULL;

	/* A record with frames is too large for the thread's own storage. */
	if (config.max_stack) {
		scratch = own_storage(&scratches);
		if (!scratch)
			return false;
		hit = &scratch->hit;
		hit->probe = thread->hit.probe;
	}
	/* A skipped hit takes its counts too, so that counts always run from the last hit. */
	if (config.counter_count)
		take_counts(counts_of(hit));
	if (has_throttle() && !passes_throttle(hit->probe)) {
		atomic_add(counts->skipped, 1);
		return true;
	}
	if (config.output == PMUD_OUTPUT_TALLY)
		return true;
	if (m && config.kept_registers)
		capture_values(thread, m, hit);
	hit->type = PMUD_RECORD_HIT;
	hit->time_ns = bpf_ktime_get_ns();
	describe_hit(hit, thread, regs_pc(regs));
	if (scratch) {
		bool has_stack =
			take_whole_stack(scratch, regs_sp(regs), regs_fp(regs), regs_link(regs));

		if (!has_stack)
			return send_with_stack_copy(thread, scratch, regs);
	}
	return count_or_send(thread, hit, is_plain);
}

static __always_inline void handle_hit(struct pt_regs *regs, bool is_plain)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread *thread = thread_of_hit(cookie);
	struct machine *m = NULL;
	struct pmud_hit_counts *counts;
	bool is_lost;

	if (!thread)
		return;
	thread->hit.probe = PMUD_COOKIE_PROBE(cookie);
	if (!is_plain && config.has_under && !passes_under(thread, regs, thread->hit.probe))
		return;
	if (!is_plain && config.has_programs) {
		const struct pmud_site *site = site_at(thread->hit.probe);

		m = own_storage(&machines);
		if (!site || !m) {
			count_lost_hit(thread->hit.probe);
			return;
		}
		save_registers(regs, m->registers);
		if (!passes_filter(m, thread, &site->program))
			return;
	}
	counts = hit_counts_of(thread->hit.probe);
	if (!counts)
		return;
	atomic_add(counts->hits, 1);
	is_lost = !deliver_hit(regs, thread, counts, m, is_plain);
	if (is_lost)
		atomic_add(counts->lost, 1);
}

SEC("uprobe")
int on_hit(struct pt_regs *regs)
{
	handle_hit(regs, /* is_plain= */ false);
	return 0;
}

/*
 * The same program, compiled without values, groups and --under. It loads sooner, because the
 * verifier spends some time even on code that the settings rule out.
 */
SEC("uprobe")
int on_plain_hit(struct pt_regs *regs)
{
	handle_hit(regs, /* is_plain= */ true);
	return 0;
}

#endif
