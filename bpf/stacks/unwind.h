/*
 * Takes the user stack of a hit, without frame pointers and without parsing DWARF in the kernel.
 *
 * Copying the stack at every hit would overflow the ring, and loading whole unwind tables would
 * miss a process's first hits. But a probe sees the same few return addresses again and again. So
 * there are three ways to get a stack, from the cheapest to the dearest:
 *
 * 1. The thread has had this same stack recently (stack_cache.h).
 * 2. This file walks it, with one unwind rule for each frame.
 * 3. A rule is missing, so the caller sends a copy of the stack (stack_copy.h). The daemon walks
 *    that, and uploads each rule that it used, so that the next such hit gets by with way 2.
 *
 *	if (!take_stack(scratch, sp, fp, link))
 *		copy_stack(tid, time_ns, sp);
 *
 * The walk does what daemon/stacks/stack_walk.cc does, and must get the same frames. Where it lacks
 * anything, it gives up and does not guess.
 */
#ifndef PMUD_BPF_STACKS_UNWIND_H
#define PMUD_BPF_STACKS_UNWIND_H

#include "bpf/record.h"
#include "bpf/stacks/regions.h"
#include "bpf/stacks/stack_cache.h"
#include "bpf/stacks/uretprobes.h"

/*
 * Where the kernel guards against speculative returns, a call costs as much as the work on a frame.
 * So one call walks this many. The verifier goes through the code once for each.
 */
#define FRAMES_PER_CALL (IS_FALLBACK ? 2 : 32)

/* A hash table with linear probing. The daemon maps it, and writes rules straight into it. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PMUD_RULE_SLOTS);
	__type(key, __u32);
	__type(value, struct pmud_rule);
} rules SEC(".maps");

/*
 * Looks for a key that is not in its first slot. Returns its slot, or one past the table's end. It
 * is global so that the verifier sees one way out of the loop, and not one for each turn.
 */
__noinline int find_later_slot(__u64 key)
{
	for (__u32 attempt = 1; attempt < PMUD_RULE_TRIES; attempt++) {
		__u32 slot = pmud_rule_slot(key, attempt);
		const struct pmud_rule *rule = bpf_map_lookup_elem(&rules, &slot);

		if (rule && read_once(rule->key) == key)
			return pmud_rule_slot(key, attempt);
	}
	return PMUD_RULE_SLOTS;
}

static __always_inline const struct pmud_rule *find_rule(__u64 key)
{
	__u32 slot = pmud_rule_slot(key, 0);
	const struct pmud_rule *rule = bpf_map_lookup_elem(&rules, &slot);

	if (!rule || read_once(rule->key) != key) {
		slot = find_later_slot(key);
		rule = bpf_map_lookup_elem(&rules, &slot);
	}
	/*
	 * The daemon writes the key last, so the rest must be read after it. BPF has no acquire
	 * load, but an address that depends on the loaded key has the same effect.
	 */
	if (HAS_WEAK_ORDER && rule) {
		__u64 zero = read_once(rule->key) - key;

		slot += zero;
		rule = bpf_map_lookup_elem(&rules, &slot);
	}
	return rule;
}

/* Loads a word of the stack, and notes it for the cache. */
static __always_inline bool load_word(struct walk *walk, struct cached_stack *entry, __u64 address,
				      __u64 *word)
{
	__u64 value;

	if (address % sizeof(__u64) != 0 || !bring_into_window(walk, address))
		return false;
	value = word_in_window(walk, address);
	remember_word(entry, address, value);
	*word = value;
	return true;
}

/*
 * The frame pointer is loaded only when a rule needs it. Code without frame pointers keeps data in
 * that register, and a cache entry that depended on such data would rarely match again.
 */
static __always_inline bool load_fp(struct walk *walk, struct cached_stack *entry)
{
	if (walk->fp_saved_at)
		return load_word(walk, entry, walk->fp_saved_at, &walk->fp);
	entry->uses_fp = true;
	return true;
}

static __always_inline bool rule_needs_fp(const struct pmud_rule *rule)
{
	return (rule->cfa_base | rule->pc_base | rule->fp_base) & PMUD_BASE_FP;
}

static __always_inline __u64 base_of(const struct walk *walk, __u8 base)
{
	if (base == PMUD_BASE_CFA)
		return walk->cfa;
	return base == PMUD_BASE_SP ? walk->sp : walk->fp;
}

/* Applies a rule, which gives the walk the registers of the caller. See struct pmud_rule. */
__noinline int apply_any_rule(struct walk *walk, struct cached_stack *entry,
			      const struct pmud_rule *rule)
{
	if (!walk || !entry || !rule)
		return false;
	if (rule_needs_fp(rule)) {
		if (!load_fp(walk, entry))
			return false;
	}
	walk->cfa = base_of(walk, rule->cfa_base) + rule->cfa_offset;
	if (rule->cfa_is_loaded) {
		if (!load_word(walk, entry, walk->cfa, &walk->cfa))
			return false;
		walk->cfa += rule->cfa_addend;
	}
	if (rule->fp_base != PMUD_BASE_NONE)
		walk->fp_saved_at = base_of(walk, rule->fp_base) + rule->fp_offset;

	if (PMUD_HAS_LINK && rule->pc_base == PMUD_BASE_LINK) {
		/* The link register is known in the first frame only. */
		if (walk->pc_kind != PMUD_PC_PROBE_SITE)
			return false;
		walk->pc = walk->link;
		entry->uses_link = true;
	} else {
		__u64 pc_saved_at = base_of(walk, rule->pc_base) + rule->pc_offset;

		if (!load_word(walk, entry, pc_saved_at, &walk->pc))
			return false;
	}
	walk->pc = without_signature(walk->pc);
	walk->sp = walk->cfa;
	walk->pc_kind =
		rule->kind == PMUD_RULE_SIGNAL ? PMUD_PC_INTERRUPTED : PMUD_PC_RETURN_ADDRESS;
	return true;
}

/* Nearly all rules count only from the CFA, which is the stack or frame pointer plus a constant. */
static __always_inline bool is_plain_rule(const struct pmud_rule *rule)
{
	return rule->kind == PMUD_RULE_CALL && !rule->cfa_is_loaded &&
	       (rule->pc_base | rule->fp_base) == PMUD_BASE_CFA;
}

/* Does what apply_any_rule would, in half the instructions. */
static __always_inline bool apply_plain_rule(struct walk *walk, struct cached_stack *entry,
					     const struct pmud_rule *rule)
{
	if (rule->cfa_base == PMUD_BASE_FP) {
		if (!load_fp(walk, entry))
			return false;
		walk->sp = walk->fp;
	}
	walk->sp += rule->cfa_offset;
	if (rule->fp_base != PMUD_BASE_NONE)
		walk->fp_saved_at = walk->sp + rule->fp_offset;
	if (!load_word(walk, entry, walk->sp + rule->pc_offset, &walk->pc))
		return false;
	walk->pc = without_signature(walk->pc);
	walk->pc_kind = PMUD_PC_RETURN_ADDRESS;
	return true;
}

/*
 * If the walk has reached a uretprobe's trampoline, moves it on to the real caller. The stack alone
 * does not show who that is, so such a walk cannot be cached.
 */
__noinline int skip_trampoline(struct walk *walk, struct cached_stack *entry)
{
	if (!walk || !entry || !is_trampoline(walk->pc))
		return 0;
	find_real_return_address(&walk->pc, walk->sp - sizeof(__u64));
	entry->word_count = NOT_CACHEABLE;
	return 0;
}

static __always_inline void add_frame(struct pmud_hit *hit, __u32 *frames,
				      const struct pmud_rule *rule)
{
	frames[hit->frame_count % PMUD_KERNEL_FRAMES] = rule->frame;
	hit->frame_count++;
	/* Only groups and calls refer to a stack by its hash. A hash of frames is always odd. */
	if (config.output == PMUD_OUTPUT_GROUPS || config.returns)
		hit->stack_hash = pmud_mix(hit->stack_hash + 1, rule->frame) | 1;
}

static __always_inline long finish_walk(struct scratch *scratch, enum pmud_stack_end end)
{
	scratch->hit.stack_end = end;
	return LOOP_STOP;
}

static __always_inline const struct pmud_rule *rule_of_frame(struct walk *walk)
{
	/* A return address may lie just past the end of its caller's mapping. */
	__u64 in_function = walk->pc - (walk->pc_kind == PMUD_PC_RETURN_ADDRESS ? 1 : 0);
	__u64 file_offset;

	if (!in_region(&walk->region, in_function)) {
		if (!find_region(walk, in_function))
			return NULL;
	}
	file_offset = walk->pc + walk->region.offset_minus_start;
	return find_rule(pmud_rule_key(walk->region.file_version, file_offset, walk->pc_kind));
}

/* Adds one frame to the record. To stop without finish_walk is to give up. */
static __always_inline long walk_frame(struct scratch *scratch, struct cached_stack *entry,
				       __u32 *frames)
{
	struct walk *walk = &scratch->walk;
	const struct pmud_rule *rule = rule_of_frame(walk);
	bool has_moved;

	if (!rule)
		return LOOP_STOP;
	add_frame(&scratch->hit, frames, rule);

	if (rule->kind == PMUD_RULE_OUTERMOST)
		return finish_walk(scratch, PMUD_STACK_COMPLETE);
	if (rule->kind == PMUD_RULE_NONE)
		return finish_walk(scratch, PMUD_STACK_NO_RULE);
	if (scratch->hit.frame_count >= config.max_stack)
		return finish_walk(scratch, PMUD_STACK_MAX_STACK);
	if (is_plain_rule(rule))
		has_moved = apply_plain_rule(walk, entry, rule);
	else
		has_moved = apply_any_rule(walk, entry, rule);
	if (!has_moved)
		return LOOP_STOP;
	if (pmud_may_be_trampoline(walk->pc))
		skip_trampoline(walk, entry);
	if (walk->pc == 0)
		return finish_walk(scratch, PMUD_STACK_COMPLETE);
	return LOOP_CONTINUE;
}

/* Returns as walk_frame does. */
__noinline int walk_some_frames(struct scratch *scratch, struct cached_stack *entry)
{
	FIND_AGAIN(scratch);
	FIND_AGAIN(entry);
	__u32 *frames;

	if (!scratch || !entry)
		return LOOP_STOP;
	frames = after_details(&scratch->hit);
	for (int i = 0; i < FRAMES_PER_CALL; i++) {
		if (walk_frame(scratch, entry, frames) == LOOP_STOP)
			return LOOP_STOP;
	}
	return LOOP_CONTINUE;
}

static __always_inline bool walk_frames(struct scratch *scratch, struct cached_stack *entry)
{
	scratch->walk.fp_saved_at = 0;
	scratch->walk.pc_kind = PMUD_PC_PROBE_SITE;
	begin_cache_entry(entry, &scratch->walk);
	for (int i = 0; i < PMUD_KERNEL_FRAMES / FRAMES_PER_CALL; i++) {
		if (walk_some_frames(scratch, entry) == LOOP_STOP)
			break;
	}
	if (scratch->hit.stack_end == PMUD_STACK_UNFINISHED)
		return false;
	scratch->walk.likely_end = scratch->walk.sp;
	finish_cache_entry(entry, scratch);
	return true;
}

/*
 * Adds the stack to the record in scratch->hit, starting at that record's pc. Returns false if it
 * could not, and the stack has to be copied.
 */
__noinline int take_stack(struct scratch *scratch, __u64 sp, __u64 fp, __u64 link)
{
	FIND_AGAIN(scratch);
	struct cached_stack *entry;

	if (!scratch)
		return false;
	scratch->walk.window_bytes = 0;
	scratch->walk.pc = scratch->hit.pc;
	scratch->walk.sp = sp;
	scratch->walk.fp = fp;
	scratch->walk.link = link;
	entry = cache_entry_for(scratch->hit.pc, sp);
	forget_stale_regions(&scratch->walk);
	if (!entry)
		return false;
	if (use_cached_stack(entry, scratch))
		return true;
	return walk_frames(scratch, entry);
}

#endif
