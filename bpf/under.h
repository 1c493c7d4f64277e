/*
 * Applies --under, by the rules that abi/under.h explains. The program on each site calls
 * passes_under first, and needs nothing else of this file.
 *
 * A thread that is in no such call has no storage here, or has a count of 0. So a rejected hit
 * costs one lookup.
 */
#ifndef PMUD_BPF_UNDER_H
#define PMUD_BPF_UNDER_H

#include "abi/under.h"
#include "bpf/calls/table.h"

LASTING_STORAGE(under_threads, struct pmud_under_calls);

/* The key is that of a call in Go, with a frame address of 0. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, struct pmud_call_key);
	__type(value, struct pmud_under_calls);
} under_goroutines SEC(".maps");

static const struct pmud_under_calls no_under_calls;

/* The context of the loops below. */
struct under_loop {
	struct thread *thread;
	struct pmud_under_calls *noted;
};

static __always_inline bool is_in_goroutine(const struct thread *thread)
{
	return config.has_goroutines && thread->call_key.kind == PMUD_FRAME_GO;
}

/* Sets the thread's key to say whose calls count, and works out where on that stack the hit is. */
static __noinline void locate_hit(struct thread *thread, const struct pmud_site *site)
{
	__u64 sp = thread->registers[PMUD_REG_SP];

	set_native_key(thread, sp);
	if (config.has_goroutines && site->is_go)
		change_to_go_key(thread);
	thread->under.origin = is_in_goroutine(thread) ? sp + thread->call_key.place : 0;
	thread->under.position = sp + site->stack_growth - thread->under.origin;
	thread->call_key.place = 0;
}

static __always_inline struct pmud_under_calls *find_under_calls(struct thread *thread)
{
	if (is_in_goroutine(thread))
		return bpf_map_lookup_elem(&under_goroutines, &thread->call_key);
	return bpf_task_storage_get(&under_threads, bpf_get_current_task_btf(), NULL, 0);
}

static __always_inline struct pmud_under_calls *add_under_calls(struct thread *thread)
{
	if (!is_in_goroutine(thread))
		return own_storage(&under_threads);
	bpf_map_update_elem(&under_goroutines, &thread->call_key, &no_under_calls, BPF_NOEXIST);
	return find_under_calls(thread);
}

/* Goes one word down the stack. It stops at the return address, or else below the stack pointer. */
static long search_for_under_return(__u64 index, struct thread **ref)
{
	struct thread *thread = *ref;
	__u64 word;

	thread->under.searched_to -= sizeof(__u64);
	if (thread->under.searched_to < thread->registers[PMUD_REG_SP])
		return LOOP_STOP;
	word = without_signature(user_word(&thread->word, thread->under.searched_to));
	return word == thread->under.sought ? LOOP_STOP : LOOP_CONTINUE;
}

/* With a link register, the address is in that or anywhere between the frame and the hit. */
static __always_inline bool has_return_address(struct under_loop *loop,
					       const struct pmud_under_call *call)
{
	struct thread *thread = loop->thread;
	__u64 frame = call->frame + thread->under.origin;

	if (!PMUD_HAS_LINK)
		return pmud_is_under_return(call, user_word(&thread->word, frame));
	if (pmud_is_under_return(call, without_signature(thread->registers[PMUD_REG_LINK])))
		return true;
	thread->under.sought = call->return_address;
	thread->under.searched_to = frame;
	bpf_loop(PMUD_UNDER_SEARCH_BYTES / sizeof(__u64), search_for_under_return, &loop->thread,
		 0);
	return thread->under.searched_to >= thread->registers[PMUD_REG_SP];
}

/* Looks at the next call, from the last to the first. It stops at one that the hit is under. */
static long review_under_call(__u64 step, struct under_loop *loop)
{
	struct thread *thread = loop->thread;
	const struct pmud_under_call *call;

	thread->under.index--;
	call = &loop->noted->calls[thread->under.index % PMUD_UNDER_CALLS];
	if (thread->under.position > call->frame) {
		/* It may be on the stack of a fiber that is waiting for its turn. */
		if (thread->under.position - call->frame >= PMUD_UNDER_NEAR_BYTES)
			return LOOP_CONTINUE;
	} else if (has_return_address(loop, call)) {
		thread->under.is_inside = true;
		thread->under.depth = call->frame - thread->under.position;
		return LOOP_STOP;
	}
	pmud_forget_under_call(loop->noted, thread->under.index);
	atomic_add(state.unwound_under_calls, 1);
	return LOOP_CONTINUE;
}

static long forget_if_returning(__u64 index, struct under_loop *loop)
{
	if (loop->noted->calls[index % PMUD_UNDER_CALLS].frame != loop->thread->under.position)
		return LOOP_CONTINUE;
	pmud_forget_under_call(loop->noted, index);
	return LOOP_STOP;
}

/* `noted` is NULL if there was no memory for it. */
static __noinline void note_under_call(struct thread *thread, struct pmud_under_calls *noted)
{
	bool is_covered = thread->under.is_inside;
	struct pmud_under_call *call;

	thread->under.is_inside = true;
	if (is_covered && thread->under.depth < PMUD_UNDER_NEAR_BYTES)
		return;
	if (!noted || noted->count >= PMUD_UNDER_CALLS) {
		if (!is_covered)
			atomic_add(state.unnoted_under_calls, 1);
		return;
	}
	call = &noted->calls[noted->count % PMUD_UNDER_CALLS];
	noted->count++;
	call->frame = thread->under.position;
	call->return_address = read_return_address(thread, call->frame + thread->under.origin);
}

static __always_inline void update_under_calls(struct under_loop *loop,
					       const struct pmud_site *site)
{
	struct thread *thread = loop->thread;

	if (loop->noted && (site->is_entry || site->begins_under)) {
		thread->under.index = loop->noted->count;
		bpf_loop(loop->noted->count, review_under_call, loop, 0);
	}
	if (site->begins_under)
		note_under_call(thread, loop->noted);
	if (!loop->noted)
		return;
	if (site->ends_under)
		bpf_loop(loop->noted->count, forget_if_returning, loop, 0);
	if (is_in_goroutine(thread) && !loop->noted->count)
		bpf_map_delete_elem(&under_goroutines, &thread->call_key);
}

/*
 * Sets thread->under.is_inside. It is global so that the verifier checks it only once, and it looks
 * the thread's storage up again because it uses a part of that as a key.
 */
__noinline int follow_under_calls(__u32 site_number)
{
	const struct pmud_site *site = site_at(site_number);
	struct under_loop loop = {.thread = own_storage(&threads)};

	if (!site || !loop.thread)
		return 0;
	locate_hit(loop.thread, site);
	loop.noted = find_under_calls(loop.thread);
	if (!loop.noted && site->begins_under)
		loop.noted = add_under_calls(loop.thread);
	update_under_calls(&loop, site);
	return 0;
}

/*
 * Returns whether this is a probe's hit that --under keeps, and leaves that in the thread too. The
 * entry of one of its own functions counts as under it.
 */
static __always_inline bool passes_under(struct thread *thread, const struct pt_regs *regs,
					 __u32 site_number)
{
	const struct pmud_site *site = site_at(site_number);

	thread->under.is_inside = false;
	if (!site || !(site->is_entry || site->begins_under || site->ends_under))
		return false;
	save_registers(regs, thread->registers);
	follow_under_calls(site_number);
	return site->is_entry && thread->under.is_inside;
}

#endif
