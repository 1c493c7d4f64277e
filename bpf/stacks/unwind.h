/*
 * Walks a user stack from the rules that the daemon has taught. It takes the same steps as
 * daemon/session/stack_walk.cc. Where it lacks anything, it leaves the stack unfinished rather than
 * guess, and the hit goes to the daemon with a copy of the stack.
 */
#ifndef PMUD_BPF_UNWIND_H
#define PMUD_BPF_UNWIND_H

#include "bpf/stacks/regions.h"
#include "bpf/stacks/stack_cache.h"
#include "bpf/stacks/uretprobes.h"

#define WALK_WINDOW_BYTES 1024

struct walker {
	struct scratch *scratch;
	struct trail *trail;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PMUD_RULE_SLOTS);
	__type(key, __u32);
	__type(value, struct pmud_rule);
} rules SEC(".maps");

static __always_inline const struct pmud_rule *rule_in(__u32 slot)
{
	return bpf_map_lookup_elem(&rules, &slot);
}

/* Global, so that the verifier sees one way out of the loop, not one for each turn. */
__noinline int later_slot(__u64 key)
{
	for (__u32 attempt = 1; attempt < PMUD_RULE_TRIES; attempt++) {
		const struct pmud_rule *rule = rule_in(pmud_rule_slot(key, attempt));

		if (rule && read_once(rule->key) == key)
			return pmud_rule_slot(key, attempt);
	}
	return PMUD_RULE_SLOTS;
}

static __always_inline const struct pmud_rule *find_rule(__u64 key)
{
	__u32 slot = pmud_rule_slot(key, 0);
	const struct pmud_rule *rule = rule_in(slot);

	if (!rule || read_once(rule->key) != key)
		rule = rule_in(slot = later_slot(key));
	/* An address that depends on the key makes the processor read the rest after it. */
	if (HAS_WEAK_ORDER && rule)
		rule = rule_in(slot + (read_once(rule->key) - key));
	return rule;
}

/*
 * One read of user memory costs about as much as the rest of a frame, so a window is read at a
 * time. It stops at the end of the page, because the next one may never have been touched.
 */
__noinline int move_window(struct walk *walk, __u64 address)
{
	__u64 bytes;

	if (!walk)
		return false;
	/* A saved frame pointer lies just below its return address, and is loaded after it. */
	address &= ~15ULL;
	bytes = PMUD_PAGE_BYTES - address % PMUD_PAGE_BYTES;
	if (bytes > WALK_WINDOW_BYTES)
		bytes = WALK_WINDOW_BYTES;
	walk->window_start = address;
	walk->window_bytes = bytes;
	return !bpf_probe_read_user(walk->window, bytes, (void *)address);
}

static __always_inline bool load_word(struct walk *walk, struct trail *trail, __u64 address)
{
	if (address % sizeof(__u64) ||
	    (address - walk->window_start >= walk->window_bytes && !move_window(walk, address)))
		return false;
	walk->word = *(__u64 *)&walk->window[(address - walk->window_start) % WINDOW_BYTES];
	extend_trail(trail, address, walk->word);
	return true;
}

/* Code without frame pointers keeps data in that register, which must not become part of a trail.
 */
static __always_inline bool load_fp(struct walk *walk, struct trail *trail)
{
	if (walk->fp_saved_at) {
		if (!load_word(walk, trail, walk->fp_saved_at))
			return false;
		walk->fp = walk->word;
	} else {
		trail->uses_fp = true;
	}
	return true;
}

static __always_inline __u64 base_of(const struct walk *walk, __u8 base)
{
	if (base == PMUD_BASE_CFA)
		return walk->cfa;
	return base == PMUD_BASE_SP ? walk->sp : walk->fp;
}

static __always_inline bool step(struct walk *walk, struct trail *trail,
				 const struct pmud_rule *rule)
{
	if ((rule->cfa_base | rule->pc_base | rule->fp_base) & PMUD_BASE_FP &&
	    !load_fp(walk, trail))
		return false;
	walk->cfa = base_of(walk, rule->cfa_base) + rule->cfa_offset;
	if (rule->cfa_is_loaded) {
		if (!load_word(walk, trail, walk->cfa))
			return false;
		walk->cfa = walk->word + rule->cfa_addend;
	}
	if (rule->fp_base != PMUD_BASE_NONE)
		walk->fp_saved_at = base_of(walk, rule->fp_base) + rule->fp_offset;
	if (PMUD_HAS_LINK && rule->pc_base == PMUD_BASE_LINK) {
		if (walk->pc_kind != PMUD_PC_PROBE_SITE)
			return false;
		walk->word = walk->link;
		trail->uses_link = true;
	} else if (!load_word(walk, trail, base_of(walk, rule->pc_base) + rule->pc_offset)) {
		return false;
	}
	walk->pc = without_signature(walk->word);
	walk->sp = walk->cfa;
	walk->pc_kind =
		rule->kind == PMUD_RULE_SIGNAL ? PMUD_PC_INTERRUPTED : PMUD_PC_RETURN_ADDRESS;
	return true;
}

/* The stack alone no longer tells the caller, so this walk leaves no trail. */
__noinline int pass_trampoline(struct walk *walk, struct trail *trail)
{
	if (!walk || !trail || !is_trampoline(walk->pc))
		return 0;
	replaced_return_address(&walk->pc, walk->sp - sizeof(__u64));
	trail->word_count = TRAIL_WORDS + 1;
	return 0;
}

static __always_inline long end_walk(struct scratch *s, __u8 end)
{
	s->hit.stack_end = end;
	return 1;
}

static long walk_frame(__u64 depth, struct walker *walker)
{
	struct scratch *s = walker->scratch;
	struct walk *walk = &s->walk;
	const struct pmud_rule *rule;
	/* A return address may lie just past the end of its caller's mapping. */
	__u64 inside = walk->pc - (walk->pc_kind == PMUD_PC_RETURN_ADDRESS);

	if (!in_region(&walk->region, inside) && !enter_region(walk, inside))
		return 1;
	rule = find_rule(pmud_rule_key(walk->region.file_version,
				       walk->pc + walk->region.offset_minus_start, walk->pc_kind));
	if (!rule)
		return 1;

	((__u32 *)after_details(&s->hit))[depth % PMUD_KERNEL_FRAMES] = rule->frame;
	s->hit.frame_count++;
	if (config.output == PMUD_OUTPUT_GROUPS || config.returns)
		s->hit.stack_hash = pmud_mix(s->hit.stack_hash + 1, rule->frame) | 1;

	if (rule->kind == PMUD_RULE_OUTERMOST)
		return end_walk(s, PMUD_STACK_COMPLETE);
	if (rule->kind == PMUD_RULE_NONE)
		return end_walk(s, PMUD_STACK_NO_RULE);
	if (s->hit.frame_count >= config.max_stack)
		return end_walk(s, PMUD_STACK_MAX_STACK);
	if (!step(walk, walker->trail, rule))
		return 1;
	if (pmud_may_be_trampoline(walk->pc))
		pass_trampoline(walk, walker->trail);
	return walk->pc ? 0 : end_walk(s, PMUD_STACK_COMPLETE);
}

static __noinline bool walk_frames(struct scratch *s, struct trail *trail)
{
	struct walker walker = {s, trail};

	s->walk.fp_saved_at = 0;
	s->walk.pc_kind = PMUD_PC_PROBE_SITE;
	s->walk.window_bytes = 0;
	begin_trail(trail, &s->walk);
	bpf_loop(PMUD_KERNEL_FRAMES, walk_frame, &walker, 0);
	if (s->hit.stack_end == PMUD_STACK_UNFINISHED)
		return false;
	end_trail(trail, s);
	return true;
}

/* Returns whether the record now holds the stack. The walk starts at its pc. */
static __noinline bool take_stack(struct scratch *s, __u64 sp, __u64 fp, __u64 link)
{
	struct trail *trail;

	s->walk.pc = s->hit.pc;
	s->walk.sp = sp;
	s->walk.fp = fp;
	s->walk.link = link;
	trail = trail_for(s->hit.pc, sp);
	forget_stale_regions(&s->walk);
	return trail && (follow_trail(trail, s) || walk_frames(s, trail));
}

#endif
