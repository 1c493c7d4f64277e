/*
 * The loops, without the bpf_loop of Linux 5.17.
 *
 * The verifier goes through an ordinary loop once for each turn, but through a global function only
 * once. So a turn is a global function, which finds the callback's context again. A long loop calls
 * a second global function, a round, that does many turns. The verifier then sees 512 turns and 512
 * rounds, for a loop of 262,144.
 *
 * Each loop says when it is used. Its functions return at once otherwise, to spare the verifier.
 */
#ifndef PMUD_BPF_FALLBACK_LOOPS_H
#define PMUD_BPF_FALLBACK_LOOPS_H

/* Defines the turn of a callback whose context is a `ref`, and `find` gives what that points to. */
#define TURN(callback, is_used, type, find)                                                        \
	__noinline int turn_of_##callback(__u32 index)                                             \
	{                                                                                          \
		typeof(type) *ref = (is_used) ? (find) : NULL;                                     \
                                                                                                   \
		return ref ? callback(index, &ref) : LOOP_STOP;                                    \
	}

#define SHORT_LOOP(callback, max_turns)                                                            \
	DECLARE_LOOP(callback)                                                                     \
	{                                                                                          \
		for (__u32 i = 0; i < (max_turns) && i < count; i++) {                             \
			if (turn_of_##callback(i))                                                 \
				break;                                                             \
		}                                                                                  \
	}

#define LONG_LOOP(callback, is_used, max_turns, turns_per_round)                                   \
	__noinline int round_of_##callback(__u32 first, __u32 count)                               \
	{                                                                                          \
		for (__u32 i = 0; (is_used) && i < (turns_per_round); i++) {                       \
			if (first + i >= count || turn_of_##callback(first + i))                   \
				return LOOP_STOP;                                                  \
		}                                                                                  \
		return LOOP_CONTINUE;                                                              \
	}                                                                                          \
                                                                                                   \
	DECLARE_LOOP(callback)                                                                     \
	{                                                                                          \
		for (__u32 first = 0; first < (max_turns); first += (turns_per_round)) {           \
			if (round_of_##callback(first, count))                                     \
				break;                                                             \
		}                                                                                  \
	}

/* Values. */

/* A turn takes a whole chunk, unless a page ends first. So four chunks take at most five turns. */
#define MAX_VALUE_TURNS (config.max_value_bytes / PMUD_VALUE_CHUNK_BYTES * 5 / 4 + 4)
/* Each element takes a turn to find, and at most three more than its whole chunks do. */
#define MAX_LIST_TURNS (4 * PMUD_FALLBACK_LIST_ELEMENTS + MAX_VALUE_TURNS)
#define MAX_OP_TURNS (PMUD_FALLBACK_OPS + (config.has_contents ? PMUD_MAX_REPEATED_OPS : 0))

TURN(take_value_chunk, config.has_programs, struct machine, own_storage(&machines))
LONG_LOOP(take_value_chunk, config.has_programs, MAX_VALUE_TURNS, 128)

TURN(put_next_bytes, config.has_contents, struct machine, own_storage(&machines))
LONG_LOOP(put_next_bytes, config.has_contents, MAX_VALUE_TURNS, 128)

TURN(advance_in_list, config.has_lists, struct machine, own_storage(&machines))
LONG_LOOP(advance_in_list, config.has_lists, MAX_LIST_TURNS, 512)

__noinline int turn_of_match_byte(__u32 index)
{
	FIND_AGAIN(m);

	if (!m || match_byte(index, &m))
		return LOOP_STOP;
	if (index == PMUD_FALLBACK_MATCH_STEPS - 1)
		atomic_add(state.unfinished_matches, 1);
	return LOOP_CONTINUE;
}
LONG_LOOP(match_byte, config.has_programs, PMUD_FALLBACK_MATCH_STEPS, 512)

__noinline int turn_of_run_op(__u32 index)
{
	FIND_AGAIN(m);
	long result;

	if (!m)
		return LOOP_STOP;
	m->unreadable_address = 0;
	result = run_op(index, &m);
	if (m->unreadable_address && is_mapped(m->unreadable_address))
		atomic_add(state.absent_pages, 1);
	return result;
}
LONG_LOOP(run_op, config.has_programs, MAX_OP_TURNS, 512)

#define RELEASES_PER_ROUND 64

__noinline int round_of_releases(__u64 serial, bool sends, __u32 first, __u32 count)
{
	struct release release = {.key.serial = serial, .sends = sends};

	for (__u32 i = 0; config.holds_value_chunks && i < RELEASES_PER_ROUND; i++) {
		if (first + i >= count)
			return LOOP_STOP;
		release_value_chunk(first + i, &release);
	}
	return LOOP_CONTINUE;
}

DECLARE_LOOP(release_value_chunk)
{
	const struct release *release = context;

	for (__u32 first = 0; first < PMUD_MAX_HELD_VALUE_CHUNKS; first += RELEASES_PER_ROUND) {
		if (round_of_releases(release->key.serial, release->sends, first, count))
			break;
	}
}

/* Stacks. */

TURN(restore_return_address, config.max_stack, struct copy, own_copy())
SHORT_LOOP(restore_return_address, MAX_URETPROBES)

TURN(copy_next_chunk, config.max_stack, struct copy, own_copy())
SHORT_LOOP(copy_next_chunk, config.max_stack ? PMUD_MAX_COPY_BYTES / PMUD_CHUNK_BYTES : 0)

TURN(search_for_signal_frame, config.max_stack, struct copy, own_copy())
LONG_LOOP(search_for_signal_frame, config.max_stack, SIGNAL_FRAME_WORDS, 64)

/* Returns the instance at which the search stops. */
__noinline __u64 search_instances(__u64 stack_address)
{
	struct instance_search search = {first_return_instance(), stack_address};

	for (__u32 i = 0; i < MAX_URETPROBES; i++) {
		if (search_next_instance(i, &search))
			break;
	}
	return (__u64)search.instance;
}

DECLARE_LOOP(search_next_instance)
{
	struct instance_search *search = context;

	search->instance = (void *)search_instances(search->stack_address);
}

/* Its context cannot be found again, so the verifier goes through the callback in every turn. */
DECLARE_LOOP(look_for_stack_in_descriptor)
{
	for (__u32 i = 0; i < THREAD_DESCRIPTOR_BYTES / sizeof(__u64); i++)
		look_for_stack_in_descriptor(i, context);
}

/* Python's frames. */

TURN(next_python_step, config.takes_python, struct python_work, own_storage(&python_works))
LONG_LOOP(next_python_step, config.takes_python, PMUD_PYTHON_MAX_STEPS, 256)

TURN(search_for_python, config.takes_python, struct walk, own_storage(&scratches))
LONG_LOOP(search_for_python, config.takes_python, PYTHON_SEARCH_WORDS, 256)

__noinline int turn_of_note_start(__u32 index)
{
	struct starts_loop loop = {own_storage(&scratches), own_storage(&python_works)};

	return config.takes_python && loop.walk && loop.work ? note_start(index, &loop) : LOOP_STOP;
}
LONG_LOOP(note_start, config.takes_python, PMUD_KERNEL_FRAMES, 32)

/* --under. */

static __always_inline bool find_under_loop(struct under_loop *loop)
{
	FIND_AGAIN(thread);

	if (!config.has_under || !thread)
		return false;
	loop->thread = thread;
	loop->noted = find_under_calls(thread);
	return loop->noted;
}

__noinline int turn_of_review_under_call(__u32 index)
{
	struct under_loop loop;

	return find_under_loop(&loop) ? review_under_call(index, &loop) : LOOP_STOP;
}
SHORT_LOOP(review_under_call, PMUD_UNDER_CALLS)

__noinline int turn_of_forget_if_returning(__u32 index)
{
	struct under_loop loop;

	return find_under_loop(&loop) ? forget_if_returning(index, &loop) : LOOP_STOP;
}
SHORT_LOOP(forget_if_returning, PMUD_UNDER_CALLS)

TURN(search_for_under_return, config.has_under, struct thread, own_storage(&threads))
LONG_LOOP(search_for_under_return, config.has_under, PMUD_UNDER_SEARCH_BYTES / sizeof(__u64), 128)

/* Calls. */

__noinline int turn_of_end_level(__u32 index)
{
	FIND_AGAIN(thread);
	struct frame_calls calls = {.thread = thread};

	if (!thread)
		return LOOP_STOP;
	if (!thread->call_key.level)
		calls.first = find_call(&thread->call_key);
	return end_level(index, &calls);
}
SHORT_LOOP(end_level, PMUD_FALLBACK_LEVELS)

TURN(search_next_word, config.returns, struct exiting, own_storage(&exiting_threads))
LONG_LOOP(search_next_word, config.returns, PMUD_MAX_COPY_BYTES / sizeof(__u64) + 1, 512)

#endif
