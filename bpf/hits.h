/*
 * The way of a hit, where returns are not traced: is it wanted, what did the thread count, where
 * did it come from. A wanted hit is tallied first, and then delivered, or tallied as lost or
 * skipped.
 */
#ifndef PMUD_BPF_HITS_H
#define PMUD_BPF_HITS_H

#include "bpf/groups.h"
#include "bpf/throttle.h"
#include "bpf/stacks/stack_copy.h"
#include "bpf/stacks/unwind.h"
#include "bpf/values/values.h"

static __noinline bool send_with_copy(struct thread *thread, struct pmud_hit *hit,
				      const struct pt_regs *regs)
{
	hit->type = PMUD_RECORD_COPIED_HIT;
	hit->stack_hash = 0;
	save_registers(regs, after_details(hit));
	mend_link(after_details(hit));
	copy_stack(hit->tid, hit->time_ns, regs_sp(regs));
	/* The sooner the daemon teaches the missing rules, the fewer stacks are copied. */
	return send_record(thread, hit, PMUD_REGISTERS * sizeof(__u64), true);
}

static __always_inline bool count_or_send(struct thread *thread, struct pmud_hit *hit,
					  bool is_plain)
{
	bool has_groups = !is_plain && config.output == PMUD_OUTPUT_GROUPS;
	enum counting counting = has_groups ? count_in_group(thread, hit) : NEEDS_RECORD;
	__u64 frames = config.max_stack ? hit->frame_count : 0;

	if (counting == COUNTED)
		return true;
	if (frames > PMUD_KERNEL_FRAMES || !send_record(thread, hit, frames * sizeof(__u32), false))
		return false;
	if (counting == NEEDS_GROUP)
		open_group(&thread->group_key);
	return true;
}

static __noinline void add_values(struct thread *thread, struct machine *m, struct pmud_hit *hit)
{
	const struct pmud_site *site = site_at(hit->probe);

	if (site)
		take_values(m, thread, &site->program);
	save_values(m, values_of(hit));
}

/* Returns false if the hit was lost. `m` is NULL if the session has no programs. */
static __always_inline bool take_hit(const struct pt_regs *regs, struct thread *thread,
				     struct pmud_hit_counts *tally, struct machine *m,
				     bool is_plain)
{
	struct pmud_hit *hit = &thread->hit;
	struct scratch *s = NULL;

	if (config.max_stack) {
		s = own_storage(&scratches);
		if (!s)
			return false;
		hit = &s->hit;
		hit->probe = thread->hit.probe;
	}
	/* Skipped hits take their counts too, so that each sample's are from the hit before. */
	if (config.counter_count)
		take_counts(counts_of(hit));
	if (has_guards() && !passes_guards(hit->probe)) {
		atomic_add(tally->skipped, 1);
		return true;
	}
	if (config.output == PMUD_OUTPUT_TALLY)
		return true;
	if (m && config.kept_registers)
		add_values(thread, m, hit);
	hit->type = PMUD_RECORD_HIT;
	hit->time_ns = bpf_ktime_get_ns();
	describe_hit(hit, thread, regs_pc(regs));
	if (s && !take_stack(s, regs_sp(regs), regs_fp(regs), regs_link(regs)))
		return send_with_copy(thread, hit, regs);
	return count_or_send(thread, hit, is_plain);
}

static __always_inline int handle_hit(struct pt_regs *regs, bool is_plain)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread *thread = thread_of_hit(cookie);
	struct machine *m = NULL;
	struct pmud_hit_counts *tally;

	if (!thread)
		return 0;
	thread->hit.probe = PMUD_COOKIE_PROBE(cookie);
	if (!is_plain && config.has_programs) {
		const struct pmud_site *site = site_at(thread->hit.probe);

		m = own_storage(&machines);
		if (!site || !m) {
			tally_lost(tally_of(thread->hit.probe));
			return 0;
		}
		save_registers(regs, m->slots);
		if (!passes_filter(m, thread, &site->program))
			return 0;
	}
	tally = tally_of(thread->hit.probe);
	if (!tally)
		return 0;
	atomic_add(tally->hits, 1);
	if (!take_hit(regs, thread, tally, m, is_plain))
		atomic_add(tally->lost, 1);
	return 0;
}

SEC("uprobe")
int on_hit(struct pt_regs *regs)
{
	return handle_hit(regs, false);
}

/* Without values and groups. The verifier spends time even on code that the settings rule out. */
SEC("uprobe")
int on_plain_hit(struct pt_regs *regs)
{
	return handle_hit(regs, true);
}

#endif
