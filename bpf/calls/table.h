/*
 * The calls that are under way, by their frame. A frame is known by the stack pointer at its
 * entry, not by its thread, so a call is found again at any depth, and after a fiber or a
 * goroutine has moved to another thread.
 *
 * The first table is small enough to search whenever a thread exits. Its entries stay after their
 * call, because the same few frames come again and again. The second takes what does not fit.
 */
#ifndef PMUD_BPF_CALL_TABLE_H
#define PMUD_BPF_CALL_TABLE_H

#include "bpf/session.h"

#define CALL_TABLE(name, entries)                                                                  \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_HASH);                                                   \
		__uint(map_flags, BPF_F_NO_PREALLOC);                                              \
		__uint(max_entries, entries);                                                      \
		__uint(key_size, sizeof(struct pmud_call_key));                                    \
		__uint(value_size, sizeof(struct pmud_call));                                      \
	} name SEC(".maps")

CALL_TABLE(near_calls, PMUD_NEAR_CALLS);
CALL_TABLE(far_calls, PMUD_FAR_CALLS);

static const struct pmud_call no_call;

/* It may be an entry whose call has ended. */
static __always_inline struct pmud_call *find_call(const struct pmud_call_key *key)
{
	struct pmud_call *call = bpf_map_lookup_elem(&near_calls, key);

	return call || !read_once(state.has_far_calls) ? call
						       : bpf_map_lookup_elem(&far_calls, key);
}

static __noinline struct pmud_call *add_call(const struct pmud_call_key *key)
{
	if (read_once(state.near_calls) < PMUD_NEAR_CALLS &&
	    !bpf_map_update_elem(&near_calls, key, &no_call, BPF_NOEXIST)) {
		atomic_add(state.near_calls, 1);
	} else {
		state.has_far_calls = 1;
		bpf_map_update_elem(&far_calls, key, &no_call, BPF_NOEXIST);
	}
	return find_call(key);
}

/* Only the thread that has the frame may do this. */
static __always_inline void free_call(const struct pmud_call_key *key)
{
	if (read_once(state.near_calls) < PMUD_NEAR_CALLS / 2 && !read_once(state.has_far_calls))
		return;
	if (bpf_map_delete_elem(&far_calls, key) &&
	    read_once(state.near_calls) >= PMUD_NEAR_CALLS / 2 &&
	    !bpf_map_delete_elem(&near_calls, key))
		atomic_add(state.near_calls, -1);
}

/* Returns whether the frame is on that goroutine's stack. */
static __noinline bool try_goroutine(struct thread *thread, __u64 goroutine)
{
	struct pmud_call_key *key = &thread->call_key;
	__u64 start = user_word(&thread->word, goroutine + PMUD_GO_STACK_START);
	__u64 end = user_word(&thread->word, goroutine + PMUD_GO_STACK_END);

	if (key->place < start || key->place >= end)
		return false;
	/* A thread's own stack never moves, and calls there may end in C code. */
	if (user_word(&thread->word, goroutine + PMUD_GO_C_STACK_GUARD) != ~0ULL)
		return true;
	key->kind = PMUD_FRAME_GO;
	key->owner = goroutine;
	key->place = end - key->place;
	thread->last_goroutine = goroutine;
	return true;
}

/*
 * Go moves a stack to grow it. Code that is not on a goroutine's stack keeps its plain key.
 * Assembly may use the goroutine's register for something else, between its entry and its exit.
 */
static __always_inline void use_goroutine(struct thread *thread)
{
	if (!try_goroutine(thread, thread->registers[PMUD_REG_GOROUTINE]) && thread->last_goroutine)
		try_goroutine(thread, thread->last_goroutine);
}

static __always_inline void use_frame(struct thread *thread, __u64 frame)
{
	thread->call_key = (struct pmud_call_key){.pid = thread->pid, .place = frame};
}

/* Sets the thread's key to level 0 of the frame whose entry had the stack pointer `frame`. */
static __always_inline void make_key(struct thread *thread, const struct pmud_site *site,
				     __u64 frame)
{
	use_frame(thread, frame);
	if (site->marker_pair) {
		thread->call_key.kind = PMUD_FRAME_MARKER;
		thread->call_key.place = site->marker_pair;
		thread->call_key.owner = thread->tid;
	} else if (config.has_goroutines && site->is_go) {
		use_goroutine(thread);
	}
}

/* Level 0 of the frame that an exit leaves, or NULL if no call is under way there. */
static __always_inline struct pmud_call *call_at_exit(struct thread *thread,
						      const struct pmud_site *site)
{
	__u64 frame = thread->registers[PMUD_REG_SP];
	struct pmud_call *call;

	if (site->exit == PMUD_EXIT_URETPROBE)
		frame -= PMUD_RETURN_ADDRESS_BYTES;
	make_key(thread, site, frame);
	call = find_call(&thread->call_key);
	if (config.has_goroutines && thread->call_key.kind == PMUD_FRAME_GO &&
	    !(call && call->state.serial)) {
		use_frame(thread, frame);
		call = find_call(&thread->call_key);
	}
	return call && call->state.serial ? call : NULL;
}

#endif
