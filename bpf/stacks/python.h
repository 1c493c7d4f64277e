/*
 * Adds Python's frames to the stack of a hit. abi/python.h says in what form.
 *
 * A thread is known to run Python once its stack has passed through one of the interpreters that
 * the daemon has uploaded. regions.h notices that as it looks a mapping up, so the walk of a native
 * program does nothing more for each frame. A stack that is copied has not been walked, so there
 * the interpreter is searched for.
 */
#ifndef PMUD_BPF_STACKS_PYTHON_H
#define PMUD_BPF_STACKS_PYTHON_H

#include "bpf/stacks/python_walk.h"
#include "bpf/stacks/unwind.h"

/* How many words of a stack are searched for an interpreter, and how many mappings looked up. */
#define PYTHON_SEARCH_WORDS 32768
#define PYTHON_SEARCH_LOOKUPS 512
#define LOWEST_MAPPED_ADDRESS 65536
#define ADDRESS_BITS 52

static __always_inline bool runs_python(const struct walk *walk)
{
	return walk->python_number_plus_one && walk->python_execs == current_exec_id();
}

/* Returns NULL unless the thread has Python frames. */
static __always_inline struct python_work *walk_python(struct scratch *scratch, __u64 sp)
{
	struct python_work *work = own_storage(&python_works);
	struct python_work *ref = work;

	if (!work)
		return NULL;
	begin_python(work, &scratch->walk, sp);
	bpf_loop(PMUD_PYTHON_MAX_STEPS, next_python_step, &ref, 0);
	return work->walk.has_runs ? work : NULL;
}

/* Moves the native walk to the caller's frame, and notes where that begins. */
static __always_inline bool note_next_start(struct walk *walk, struct python_work *work)
{
	const struct pmud_rule *rule = rule_of_frame(walk);

	if (!rule || !apply_any_rule(walk, &work->unused_entry, rule))
		return false;
	if (pmud_may_be_trampoline(walk->pc))
		skip_trampoline(walk, &work->unused_entry);
	append_word(&work->walk, &work->walk.other, walk->sp - work->walk.sp);
	return true;
}

struct starts_loop {
	struct walk *walk;
	struct python_work *work;
};

static long note_start(__u64 index, struct starts_loop *loop)
{
	if (note_next_start(loop->walk, loop->work))
		return LOOP_CONTINUE;
	loop->walk->pc_kind = PMUD_PC_PROBE_SITE;
	return LOOP_STOP;
}

/*
 * Makes sure that `entry` has the id of the native frames' starts, and returns whether it has. The
 * first walk does not keep them, so that a native program need not pay for that.
 */
static __always_inline bool find_starts(struct scratch *scratch, struct cached_stack *entry,
					struct python_work *work)
{
	struct walk *walk = &scratch->walk;
	struct starts_loop loop = {walk, work};

	if (entry->python_starts && entry->python_epoch == state.python_epoch)
		return true;
	walk->pc = scratch->hit.pc;
	walk->sp = entry->sp;
	walk->fp = entry->fp;
	walk->link = entry->link;
	walk->fp_saved_at = 0;
	walk->pc_kind = PMUD_PC_PROBE_SITE;
	begin_stream(&work->walk.other);
	append_word(&work->walk, &work->walk.other, 0);
	bpf_loop(scratch->hit.frame_count - 1, note_start, &loop, 0);
	if (scratch->hit.frame_count > 1 && walk->pc_kind == PMUD_PC_PROBE_SITE)
		return false;
	entry->python_epoch = state.python_epoch;
	entry->python_starts = end_stream(&work->walk, &work->walk.other);
	return true;
}

__noinline int append_python_tail(struct scratch *scratch, struct python_work *work,
				  __u64 starts_id)
{
	FIND_AGAIN(scratch);
	FIND_AGAIN(work);
	struct pmud_hit *hit;
	__u32 *frames;
	__u64 count;
	__u64 id;

	if (!scratch || !work)
		return false;
	hit = &scratch->hit;
	id = end_python_stack(&work->walk, starts_id);
	count = read_once(hit->frame_count);
	if (count > PMUD_KERNEL_FRAMES - PMUD_PYTHON_TAIL)
		return false;
	if (!id)
		return true;
	frames = (__u32 *)after_details(hit) + count;
	frames[0] = id;
	frames[1] = id >> 32;
	frames[2] = PMUD_PYTHON_MARK;
	hit->frame_count = count + PMUD_PYTHON_TAIL;
	if (hit->stack_hash)
		hit->stack_hash = pmud_mix(hit->stack_hash + 1, id) | 1;
	return true;
}

/* Call this after take_stack. It returns false if the stack has to be copied after all. */
__noinline int add_python_to_walked_stack(struct scratch *scratch, __u64 sp)
{
	FIND_AGAIN(scratch);
	struct cached_stack *entry;
	struct python_work *work;

	if (!scratch || !runs_python(&scratch->walk))
		return true;
	work = walk_python(scratch, sp);
	if (!work)
		return true;
	entry = cache_entry_for(scratch->hit.pc, work->walk.sp);
	if (!entry || !find_starts(scratch, entry, work))
		return false;
	return append_python_tail(scratch, work, entry->python_starts);
}

static __always_inline bool take_whole_stack(struct scratch *scratch, __u64 sp, __u64 fp,
					     __u64 link)
{
	if (!take_stack(scratch, sp, fp, link))
		return false;
	if (!config.takes_python || !scratch->walk.python_number_plus_one)
		return true;
	return add_python_to_walked_stack(scratch, sp);
}

/* Looks at one word of the stack. The walk is over, so its `sp` and `fp` serve the search. */
static long search_for_python(__u64 index, struct walk **ref)
{
	struct walk *walk = *ref;
	__u64 address = walk->sp + index * sizeof(__u64);
	__u64 word;

	if (!bring_into_window(walk, address))
		return LOOP_CONTINUE;
	word = without_signature(word_in_window(walk, address));
	if (word < LOWEST_MAPPED_ADDRESS || word >> ADDRESS_BITS ||
	    word - walk->sp < PYTHON_SEARCH_WORDS * sizeof(__u64))
		return LOOP_CONTINUE;
	look_up_region(walk, word);
	walk->fp++;
	return runs_python(walk) || walk->fp == PYTHON_SEARCH_LOOKUPS ? LOOP_STOP : LOOP_CONTINUE;
}

/* Mostly the program is the interpreter. If a library is, a return address points into it. */
__noinline_if_room int find_python(struct walk *walk, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct walk *ref = walk;
	__u64 bytes;

	if (!walk)
		return false;
	look_up_region(walk, kernel_subfield(task, mm, start_code));
	if (runs_python(walk))
		return true;
	/* argv lies above the main stack, and a thread's TLS above that thread's stack. */
	bytes = kernel_subfield(task, mm, start_stack) - sp;
	if (bytes > thread_pointer(task) - sp)
		bytes = thread_pointer(task) - sp;
	if (bytes > PYTHON_SEARCH_WORDS * sizeof(__u64))
		bytes = PYTHON_SEARCH_WORDS * sizeof(__u64);
	walk->sp = sp & ~7ULL;
	walk->fp = 0;
	bpf_loop(bytes / sizeof(__u64), search_for_python, &ref, 0);
	return runs_python(walk);
}

/* Puts the id of the Python frames, or 0, after the registers of a copied stack's record. */
__noinline int add_python_to_copied_stack(struct scratch *scratch, __u64 sp)
{
	FIND_AGAIN(scratch);
	struct python_work *work;
	__u64 *id;

	if (!scratch)
		return 0;
	id = (__u64 *)after_details(&scratch->hit) + PMUD_REGISTERS;
	*id = 0;
	if (!config.takes_python || !read_once(state.python_count))
		return 0;
	if (!runs_python(&scratch->walk) && !find_python(&scratch->walk, sp))
		return 0;
	work = walk_python(scratch, sp);
	if (work)
		*id = end_python_stack(&work->walk, 0);
	return 0;
}

#endif
