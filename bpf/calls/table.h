/*
 * The table of the calls that are in progress.
 *
 * A call's key is its process and its frame address, which is the stack pointer at its entry. The
 * thread is no part of it, so a call is found again after its fiber has moved to another thread. Go
 * and markers need other keys: see enum pmud_frame_kind.
 *
 * The table is two maps. near_calls is small enough to search whenever a thread exits. Its entries
 * stay after their call has ended, because the same few frames come again and again, and so most
 * calls allocate nothing. far_calls takes what does not fit.
 *
 * The key is too large for the BPF stack, so it is built in thread->call_key:
 *
 *	set_call_key(thread, site, frame_address);
 *	call = find_call(&thread->call_key);
 */
#ifndef PMUD_BPF_CALLS_TABLE_H
#define PMUD_BPF_CALLS_TABLE_H

#include "bpf/session.h"

/* Once near_calls is this full, the entry of a call that ends is deleted. */
#define MAX_KEPT_ENTRIES (PMUD_NEAR_CALLS / 2)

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

/* Returns the entry for the key, or NULL. Its call may have ended already: ask is_open. */
static __always_inline struct pmud_call *find_call(const struct pmud_call_key *key)
{
	struct pmud_call *call = bpf_map_lookup_elem(&near_calls, key);

	if (call || !read_once(state.has_far_calls))
		return call;
	return bpf_map_lookup_elem(&far_calls, key);
}

/* Whether there is an entry, and its call has not been reported yet. */
static __always_inline bool is_open(const struct pmud_call *call)
{
	return call && call->state.serial;
}

static __always_inline bool add_near_call(const struct pmud_call_key *key)
{
	if (read_once(state.near_calls) >= PMUD_NEAR_CALLS)
		return false;
	return bpf_map_update_elem(&near_calls, key, &no_call, BPF_NOEXIST) == 0;
}

/* Returns a new, empty entry, or NULL if there is no room. */
static __noinline struct pmud_call *add_call(const struct pmud_call_key *key)
{
	bool is_added = add_near_call(key);

	if (is_added) {
		atomic_add(state.near_calls, 1);
	} else {
		state.has_far_calls = 1;
		bpf_map_update_elem(&far_calls, key, &no_call, BPF_NOEXIST);
	}
	return find_call(key);
}

/*
 * Deletes the entry of a call that has ended, unless it is worth keeping for the next call. Only
 * the thread that runs on the frame may do this, since no new call can begin there meanwhile.
 */
static __always_inline void free_call(const struct pmud_call_key *key)
{
	long error;

	if (read_once(state.near_calls) < MAX_KEPT_ENTRIES && !read_once(state.has_far_calls))
		return;
	error = bpf_map_delete_elem(&far_calls, key);
	if (!error || read_once(state.near_calls) < MAX_KEPT_ENTRIES)
		return;
	error = bpf_map_delete_elem(&near_calls, key);
	if (!error)
		atomic_add(state.near_calls, -1);
}

/*
 * Returns whether the frame in the thread's key is on this goroutine's stack. If it is, and that
 * stack can move, this changes the key to one that survives a move.
 */
static __noinline bool try_goroutine(struct thread *thread, __u64 goroutine)
{
	struct pmud_call_key *key = &thread->call_key;
	__u64 start = user_word(&thread->word, goroutine + PMUD_GO_STACK_START);
	__u64 end = user_word(&thread->word, goroutine + PMUD_GO_STACK_END);
	bool is_thread_stack;

	if (key->place < start || key->place >= end)
		return false;
	/* A thread's own stack never moves, and calls there may end in C code. */
	is_thread_stack = user_word(&thread->word, goroutine + PMUD_GO_C_STACK_GUARD) != ~0ULL;
	if (is_thread_stack)
		return true;
	key->kind = PMUD_FRAME_GO;
	key->owner = goroutine;
	key->place = end - key->place;
	thread->last_goroutine = goroutine;
	return true;
}

/*
 * Go moves a stack to grow it, so a frame there is known by its goroutine and its depth. Code that
 * is not on a goroutine's stack keeps its native key.
 */
static __always_inline void change_to_go_key(struct thread *thread)
{
	bool is_found = try_goroutine(thread, thread->registers[PMUD_REG_GOROUTINE]);

	/* Assembly may use the goroutine's register for something else before its exit. */
	if (!is_found && thread->last_goroutine)
		try_goroutine(thread, thread->last_goroutine);
}

static __always_inline void set_native_key(struct thread *thread, __u64 frame_address)
{
	thread->call_key = (struct pmud_call_key){
		.pid = thread->pid, .kind = PMUD_FRAME_NATIVE, .place = frame_address};
}

/* Sets the thread's key to that of level 0 of the frame. */
static __always_inline void set_call_key(struct thread *thread, const struct pmud_site *site,
					 __u64 frame_address)
{
	set_native_key(thread, frame_address);
	if (site->marker_pair) {
		bool is_go = config.has_goroutines && site->is_go;

		thread->call_key.kind = is_go ? PMUD_FRAME_GO_PAIR : PMUD_FRAME_MARKER;
		thread->call_key.place = site->marker_pair;
		thread->call_key.owner =
			is_go ? thread->registers[PMUD_REG_GOROUTINE] : thread->tid;
	} else if (config.has_goroutines && site->is_go) {
		change_to_go_key(thread);
	}
}

/* Returns the call at level 0 of the frame that an exit leaves, or NULL if none is open there. */
static __always_inline struct pmud_call *find_call_at_exit(struct thread *thread,
							   const struct pmud_site *site)
{
	__u64 frame_address = thread->registers[PMUD_REG_SP];
	struct pmud_call *call;

	/* A uretprobe fires after the `ret`, which may have popped the return address. */
	if (site->exit == PMUD_EXIT_URETPROBE)
		frame_address -= PMUD_RETURN_ADDRESS_BYTES;
	set_call_key(thread, site, frame_address);
	call = find_call(&thread->call_key);
	/* If the entry could not find the goroutine, the call has a native key. */
	if (config.has_goroutines && thread->call_key.kind == PMUD_FRAME_GO && !is_open(call)) {
		set_native_key(thread, frame_address);
		call = find_call(&thread->call_key);
	}
	return is_open(call) ? call : NULL;
}

/* Returns the return address of the current call. The thread must be at its entry or an exit. */
static __always_inline __u64 read_return_address(struct thread *thread, __u64 frame_address)
{
	if (PMUD_HAS_LINK)
		return without_signature(thread->registers[PMUD_REG_LINK]);
	return user_word(&thread->word, frame_address);
}

#endif
