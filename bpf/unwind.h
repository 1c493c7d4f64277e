/*
 * Walks a user stack from the rules that the daemon has taught. It takes the same steps as
 * daemon/session/stack_walk.cc. Where it lacks anything, it leaves the stack unfinished rather than
 * guess, and the hit goes to the daemon with a copy of the stack.
 */
#ifndef PMUD_BPF_UNWIND_H
#define PMUD_BPF_UNWIND_H

#include "regions.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PMUD_RULE_SLOTS);
	__type(key, __u32);
	__type(value, struct pmud_rule);
} rules SEC(".maps");

static __always_inline const struct pmud_rule *find_rule(__u64 key)
{
	for (__u32 attempt = 0; attempt < PMUD_RULE_TRIES; attempt++) {
		__u32 slot = pmud_rule_slot(key, attempt);
		const struct pmud_rule *rule = bpf_map_lookup_elem(&rules, &slot);

		if (rule && read_once(rule->key) == key)
			return rule;
	}
	return NULL;
}

/*
 * One read of user memory costs about as much as the rest of a frame, so a window is read at a
 * time. It stops at the end of the page, because the next one may never have been touched.
 */
static __noinline bool move_window(struct walk *walk, __u64 address)
{
	__u64 bytes = PMUD_PAGE_BYTES - address % PMUD_PAGE_BYTES;

	if (bytes > WINDOW_BYTES)
		bytes = WINDOW_BYTES;
	walk->window_start = address;
	walk->window_bytes = bytes;
	return bytes >= sizeof(__u64) && !bpf_probe_read_user(walk->window, bytes, (void *)address);
}

static __always_inline bool load_word(struct walk *walk, __u64 address)
{
	__u64 at = address - walk->window_start;

	if (at > WINDOW_BYTES - sizeof(__u64) || at + sizeof(__u64) > walk->window_bytes) {
		if (!move_window(walk, address))
			return false;
		at = 0;
	}
	walk->word = *(__u64 *)&walk->window[at];
	return true;
}

static __always_inline __u64 base_of(const struct walk *walk, __u8 base)
{
	if (base == PMUD_BASE_CFA)
		return walk->cfa;
	return base == PMUD_BASE_SP ? walk->sp : walk->fp;
}

static __always_inline bool step(struct walk *walk, const struct pmud_rule *rule)
{
	__u64 pc_address;

	walk->cfa = base_of(walk, rule->cfa_base) + rule->cfa_offset;
	if (rule->cfa_is_loaded) {
		if (!load_word(walk, walk->cfa))
			return false;
		walk->cfa = walk->word + rule->cfa_addend;
	}
	pc_address = base_of(walk, rule->pc_base) + rule->pc_offset;

	/* The frame pointer is saved below the return address, and the window extends upwards. */
	if (rule->fp_base != PMUD_BASE_NONE) {
		if (!load_word(walk, base_of(walk, rule->fp_base) + rule->fp_offset))
			return false;
		walk->fp = walk->word;
	}
	if (!load_word(walk, pc_address))
		return false;
	walk->pc = walk->word;
	walk->sp = walk->cfa;
	walk->pc_kind =
		rule->kind == PMUD_RULE_SIGNAL ? PMUD_PC_INTERRUPTED : PMUD_PC_RETURN_ADDRESS;
	return true;
}

static __always_inline long end_walk(struct scratch *s, __u8 end)
{
	s->hit.stack_end = end;
	return 1;
}

static long walk_frame(__u64 depth, struct scratch **ref)
{
	struct scratch *s = *ref;
	struct walk *walk = &s->walk;
	const struct pmud_rule *rule;
	/* A return address may lie just past the end of its caller's mapping. */
	__u64 inside = walk->pc - (walk->pc_kind == PMUD_PC_RETURN_ADDRESS);

	if (!in_region(&walk->region, inside) && !enter_region(walk, inside))
		return 1;
	rule = find_rule(pmud_rule_key(walk->region.file_stamp,
				       walk->pc + walk->region.offset_minus_start, walk->pc_kind));
	if (!rule)
		return 1;

	((__u32 *)after_counts(s))[depth % PMUD_KERNEL_FRAMES] = rule->frame;
	s->hit.frame_count++;
	if (config.output == PMUD_OUTPUT_GROUPS)
		s->hit.stack_hash = pmud_mix(s->hit.stack_hash + 1, rule->frame);

	if (rule->kind == PMUD_RULE_OUTERMOST)
		return end_walk(s, PMUD_STACK_COMPLETE);
	if (rule->kind == PMUD_RULE_NONE)
		return end_walk(s, PMUD_STACK_NO_RULE);
	if (s->hit.frame_count >= config.max_stack)
		return end_walk(s, PMUD_STACK_MAX_STACK);
	if (!step(walk, rule))
		return 1;
	return walk->pc ? 0 : end_walk(s, PMUD_STACK_COMPLETE);
}

/* Returns whether the record now holds the stack. */
static __noinline bool walk_stack(struct scratch *s, const struct pt_regs *regs)
{
	struct scratch *ref = s;

	s->walk.pc = regs_pc(regs);
	s->walk.sp = regs_sp(regs);
	s->walk.fp = regs_fp(regs);
	s->walk.pc_kind = PMUD_PC_PROBE_SITE;
	s->walk.window_bytes = 0;
	forget_stale_regions(&s->walk);
	bpf_loop(PMUD_KERNEL_FRAMES, walk_frame, &ref, 0);
	return s->hit.stack_end != PMUD_STACK_UNFINISHED;
}

#endif
