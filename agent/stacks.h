/*
 * Takes the stack of a hit, without frame pointers, and gives it an id for the hit to refer to.
 *
 * The daemon keeps the process's unwind rules in a table, by address. If one is missing, the kernel
 * copies the stack instead. The daemon walks that copy and adds the rules that it has used, so even
 * the first hit through new code has its whole stack.
 *
 * The walk does what daemon/stacks/stack_walk.cc does, and must get the same frames. Where it lacks
 * anything, it gives up and does not guess.
 */
#ifndef PMUD_AGENT_STACKS_H
#define PMUD_AGENT_STACKS_H

#include "agent/python.h"
#include "agent/ring.h"
#include "agent/target_memory.h"

/* The registers of the frame that a walk has reached. */
struct walk {
	__u64 pc;
	__u64 sp;
	__u64 fp;
	__u64 fp_saved_at; /* if not 0, fp is to be loaded from there when it is needed */
	__u64 link;	   /* known in the first frame only */
	__u64 pc_kind;
};

/* The daemon writes a rule's key last. It uses a slot again only once the old rule's code is gone.
 */
static __attribute__((noinline)) bool look_up_rule(__u64 key, struct pmud_rule *copy)
{
	const struct pmud_rule *rules = at_offset(control(), settings()->rules_offset);

	for (__u32 attempt = 0; attempt < PMUD_RULE_TRIES; attempt++) {
		const struct pmud_rule *rule = &rules[pmud_rule_slot(key, attempt)];

		if (read_shared(rule->key) != key)
			continue;
		/* A signal handler may leave by siglongjmp at any point, so the key comes last. */
		copy->key = 0;
		copy_words(&copy->frame, &rule->frame, sizeof(*rule) - sizeof(rule->key));
		copy->key = key;
		return true;
	}
	return false;
}

/*
 * Most frames are where they were at an earlier hit. Choosing the rule by the stack pointer lets
 * the processor go on to the next frame before this one's return address has even been loaded.
 */
static inline const struct pmud_rule *rule_for(struct workspace *work, const struct walk *walk)
{
	__u64 key = pmud_rule_key(0, walk->pc, walk->pc_kind);
	/* With a link register, the first frame may have the stack pointer of its caller. */
	__u64 place = walk->sp / sizeof(__u64) | (walk->pc_kind == PMUD_PC_PROBE_SITE);
	struct pmud_rule *rule = &work->recent_rules[place % RECENT_RULES];

	if (rule->key == key || look_up_rule(key, rule))
		return rule;
	work->missing_rule = key;
	return NULL;
}

static inline void forget_withdrawn_rules(struct workspace *work)
{
	__u32 version = read_shared(control()->rules_version);

	if (work->rules_version == version)
		return;
	for (__u32 place = 0; place < RECENT_RULES; place++)
		work->recent_rules[place].key = 0;
	work->rules_version = version;
}

static inline bool load_word(struct known_memory *memory, __u64 address, __u64 *word)
{
	const __u8 *bytes = address % sizeof(__u64) == 0 ? bytes_at(memory, address) : NULL;

	if (bytes)
		*word = *(const __u64 *)bytes;
	return bytes != NULL;
}

static inline __u64 base_of(const struct walk *walk, __u8 base, __u64 cfa)
{
	if (base == PMUD_BASE_CFA)
		return cfa;
	return base == PMUD_BASE_SP ? walk->sp : walk->fp;
}

/* Applies a rule, which gives the walk the registers of the caller. See struct pmud_rule. */
static inline bool move_to_caller(struct known_memory *memory, struct walk *walk,
				  const struct pmud_rule *rule)
{
	bool needs_fp = (rule->cfa_base | rule->pc_base | rule->fp_base) & PMUD_BASE_FP;
	__u64 cfa = walk->sp + rule->cfa_offset;

	if (needs_fp) {
		if (walk->fp_saved_at && !load_word(memory, walk->fp_saved_at, &walk->fp))
			return false;
		cfa = base_of(walk, rule->cfa_base, 0) + rule->cfa_offset;
	}
	if (rule->cfa_is_loaded) {
		if (!load_word(memory, cfa, &cfa))
			return false;
		cfa += rule->cfa_addend;
	}
	if (rule->fp_base != PMUD_BASE_NONE)
		walk->fp_saved_at = base_of(walk, rule->fp_base, cfa) + rule->fp_offset;

	if (PMUD_HAS_LINK && rule->pc_base == PMUD_BASE_LINK) {
		if (walk->pc_kind != PMUD_PC_PROBE_SITE)
			return false;
		walk->pc = walk->link;
	} else if (!load_word(memory, base_of(walk, rule->pc_base, cfa) + rule->pc_offset,
			      &walk->pc)) {
		return false;
	}
	walk->pc &= pmud_address_mask();
	walk->sp = cfa;
	walk->pc_kind =
		rule->kind == PMUD_RULE_SIGNAL ? PMUD_PC_INTERRUPTED : PMUD_PC_RETURN_ADDRESS;
	return true;
}

/* Puts the frames into work->stack, and returns why they end, or that it has given up. */
static inline enum pmud_stack_end walk_stack(struct workspace *work, struct walk walk)
{
	__u32 max_stack = settings()->max_stack;
	const struct pmud_loaded_python *python = &control()->python;
	__u64 python_start = python->bias + python->file.image_start;
	__u64 python_bytes = python->file.image_bytes;

	work->has_met_python = false;
	for (__u32 depth = 1; depth <= PMUD_AGENT_FRAMES; depth++) {
		const struct pmud_rule *rule = rule_for(work, &walk);

		if (!rule)
			break;
		work->stack.frames[depth - 1] = rule->frame;
		work->stack.frame_count = depth;
		work->frame_starts[depth - 1] = walk.sp;
		if (walk.pc - python_start < python_bytes)
			work->has_met_python = true;
		if (rule->kind == PMUD_RULE_OUTERMOST)
			return PMUD_STACK_COMPLETE;
		if (rule->kind == PMUD_RULE_NONE)
			return PMUD_STACK_NO_RULE;
		if (depth == max_stack)
			return PMUD_STACK_MAX_STACK;
		if (!move_to_caller(&work->memory, &walk, rule))
			break;
		if (walk.pc == 0)
			return PMUD_STACK_COMPLETE;
	}
	return PMUD_STACK_UNFINISHED;
}

static inline __u64 new_single_use_id(struct pmud_thread *thread)
{
	return next_serial(thread) << 1;
}

/* Returns false if the ring has no room. */
static inline bool define_stack(struct pmud_thread *thread, const struct pmud_agent_stack *stack)
{
	__u64 bytes = pmud_agent_stack_bytes(stack->frame_count);
	struct pmud_agent_stack *record = begin_record(thread, PMUD_AGENT_STACK, bytes);

	if (!record)
		return false;
	copy_words(&record->id, &stack->id, bytes - HEADER_BYTES);
	commit_record(thread, bytes);
	return true;
}

static inline __u64 name_walked_stack(struct pmud_thread *thread, struct workspace *work)
{
	struct pmud_agent_stack *stack = &work->stack;
	__u64 *recent;

	stack->id = pmud_lasting_stack_id(stack);
	recent = &work->recent_stacks[(stack->id >> 32) % RECENT_STACKS];
	if (*recent == stack->id)
		return stack->id;
	if (!read_shared(control()->wants_no_lasting_stacks) && define_stack(thread, stack)) {
		*recent = stack->id;
		return stack->id;
	}
	stack->id = new_single_use_id(thread);
	define_stack(thread, stack);
	return stack->id;
}

/* Whether the walk has given up for lack of a rule that no recent one has lacked. */
static inline bool has_missed_new_rule(struct workspace *work)
{
	__u64 key = work->missing_rule;
	__u64 *recent = &work->recent_misses[pmud_agent_hash(key) % RECENT_MISSES];

	work->missing_rule = 0;
	if (!key || *recent == key)
		return false;
	*recent = key;
	return true;
}

static inline bool copy_stack(struct pmud_thread *thread, __u64 id)
{
	struct workspace *work = workspace_of(thread);
	__u64 registers = (__u64)work->registers;

	if (has_missed_new_rule(work) &&
	    ask_gate(thread, PMUD_ASK_TO_COPY_STACK_URGENTLY, registers, id))
		return true;
	return ask_gate(thread, PMUD_ASK_TO_COPY_STACK, registers, id);
}

static __attribute__((noinline)) __u64 name_copied_stack(struct pmud_thread *thread,
							 const struct pmud_hook *hook,
							 const struct saved_thread *saved, __u64 pc)
{
	__u64 *registers = workspace_of(thread)->registers;
	__u64 id = new_single_use_id(thread);
	__u64 python_id = python_of_copied_stack(thread, sp_at_hook(saved));
	struct pmud_agent_copied_stack *record =
		begin_record(thread, PMUD_AGENT_COPIED_STACK, sizeof(*record));

	for (__u8 number = 0; number < PMUD_REGISTERS; number++)
		registers[number] = register_value(hook, saved, number);
	registers[PMUD_REG_PC] = pc;
	if (record && copy_stack(thread, id)) {
		record->id = id;
		record->python_id = python_id;
		commit_record(thread, sizeof(*record));
	}
	return id;
}

/*
 * Returns the id of the stack that the thread had at the probe at `pc`. This works at the call's
 * exit too, where the callers' frames and registers are as they were. If the stack cannot be sent,
 * the daemon finds none of that id, and says so.
 */
static __attribute__((noinline)) __u64 name_stack(struct pmud_thread *thread,
						  const struct pmud_hook *hook,
						  const struct saved_thread *saved, __u64 pc)
{
	struct workspace *work = workspace_of(thread);
	struct walk walk = {.pc = pc,
			    .sp = sp_at_hook(saved),
			    .fp = register_value(hook, saved, PMUD_REG_FP),
			    .link = register_value(hook, saved, PMUD_REG_LINK),
			    .pc_kind = PMUD_PC_PROBE_SITE};

	/* Until the daemon has answered the loader, a rule may be that of code which is gone. */
	if (read_shared(control()->loader_answers) != read_shared(control()->loader_requests))
		return name_copied_stack(thread, hook, saved, pc);
	forget_withdrawn_rules(work);
	work->stack.end = walk_stack(work, walk);
	if (work->stack.end == PMUD_STACK_UNFINISHED)
		return name_copied_stack(thread, hook, saved, pc);
	if (work->has_met_python && has_python() && !add_python_to_walked_stack(thread))
		return name_copied_stack(thread, hook, saved, pc);
	return name_walked_stack(thread, work);
}

#endif
