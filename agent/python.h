/*
 * Takes Python's frames, by the walk of abi/python_walk.h.
 *
 * A trap for each read would cost ten times the rest of the hit, so the interpreter's memory is
 * read in place. Now and then that memory is gone, as when Python ends while a daemon thread still
 * runs. So each load is one that the daemon lets fail. See guarded_load.
 */
#ifndef PMUD_AGENT_PYTHON_H
#define PMUD_AGENT_PYTHON_H

#include "agent/ring.h"
#include "agent/workspace.h"

#define NOT_LOADED 0xfeedfacecafef00dULL

static __always_inline struct workspace *workspace_around(struct python_walk *walk)
{
	return at_offset(walk, -offsetof(struct workspace, python));
}

static __always_inline __u64 python_word(struct python_walk *walk __attribute__((unused)),
					 __u64 address)
{
	return guarded_load(address & ~7ULL, 0);
}

static __always_inline void look_at_object(struct python_walk *walk __attribute__((unused)),
					   __u64 address __attribute__((unused)))
{
}

static __always_inline __u64 look_at_frame(struct python_walk *walk __attribute__((unused)),
					   __u64 frame)
{
	return frame;
}

static __always_inline __u64 python_frame_word(struct python_walk *walk, __u64 handle, __u64 offset)
{
	return python_word(walk, handle + offset);
}

static __always_inline bool append_target_words(struct python_walk *walk, __u64 address,
						__u64 count)
{
	struct pmud_python_piece *piece = &walk->other;
	__u64 *to = &piece->words[piece->count];

	piece->count += count;
	for (__u64 i = 0; i < count; i++) {
		to[i] = guarded_load(address + i * sizeof(__u64), NOT_LOADED);
		if (to[i] == NOT_LOADED)
			return false;
	}
	return true;
}

/* No product here waits for another, so this is several times as quick as a chain of pmud_mix. */
static inline __u64 sum_of_content(__u64 address, __u64 bytes)
{
	const __u64 step = 0x9e3779b97f4a7c15ULL;
	__u64 position = 0;
	__u64 sum = bytes;

	for (__u64 end = address + bytes; address < end; address += sizeof(__u64)) {
		__u64 word = guarded_load(address, NOT_LOADED);
		unsigned __int128 product;

		if (word == NOT_LOADED)
			break;
		position += step;
		product = (unsigned __int128)(word ^ position) * step;
		sum += (__u64)product ^ (__u64)(product >> 64);
	}
	return sum;
}

static inline __u64 sum_of_object(struct python_walk *walk, __u64 field)
{
	__u64 object = python_word(walk, walk->code + field);
	__u64 limit = PMUD_PYTHON_MAX_TABLE_BYTES;
	__u64 char_bytes = 1;
	__u64 bytes;

	if (!object || is_in_python_file(walk, object))
		return object;
	walk->copy_from = object + PMUD_PYTHON_BYTES_DATA;
	if (field != PMUD_PYTHON_CODE_TABLE) {
		char_bytes = find_characters(walk, object);
		limit = PMUD_PYTHON_MAX_TEXT_BYTES;
	}
	bytes = python_word(walk, object + PMUD_PYTHON_OBJECT_LENGTH) * char_bytes;
	return sum_of_content(walk->copy_from, bytes < limit ? bytes : limit) + (char_bytes << 32);
}

static __attribute__((noinline)) __u64 sum_of_code(struct python_walk *walk)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 key = python_half_word(walk, walk->code + layout->code_first_line);

	key = key << 32 | python_half_word(walk, walk->code + layout->code_first_traceable);
	key = pmud_mix(~walk->salt, key);
	key = pmud_mix(key, sum_of_object(walk, PMUD_PYTHON_CODE_NAME));
	key = pmud_mix(key, sum_of_object(walk, PMUD_PYTHON_CODE_FILE));
	return pmud_mix(key, sum_of_object(walk, PMUD_PYTHON_CODE_TABLE));
}

static __always_inline __u64 key_of_content(struct python_walk *walk)
{
	return sum_of_code(walk) | 1;
}

static __always_inline struct known_codes *known_codes_for(struct python_walk *walk, __u64 key)
{
	return &workspace_around(walk)->python_codes[(key >> 32) % RECENT_CODE_SLOTS];
}

static __attribute__((noinline)) void send_piece_once(struct workspace *work,
						      struct pmud_python_piece *piece)
{
	struct pmud_thread *thread = at_offset(work, -settings()->workspace_offset);
	__u64 id = pmud_python_piece_id(piece);
	__u64 mark = id + 2ULL * work->python_epoch;
	__u64 *sent = &work->python_pieces[(id >> 32) % RECENT_PIECES];

	if (*sent != mark) {
		__u64 bytes = pmud_python_piece_bytes(piece->count);
		struct pmud_python_piece *record =
			begin_record(thread, PMUD_AGENT_PYTHON_PIECE, bytes);

		if (record) {
			copy_words(&record->previous, &piece->previous, bytes - HEADER_BYTES);
			commit_record(thread, bytes);
			*sent = mark;
		} else {
			work->python.has_lost_piece = true;
		}
	}
	piece->previous = id;
	piece->count = 0;
}

static __always_inline void send_python_piece(struct python_walk *walk,
					      struct pmud_python_piece *piece)
{
	send_piece_once(workspace_around(walk), piece);
}

static __attribute__((noinline)) void take_rare_step(struct python_walk *walk)
{
	if (walk->stage == PYTHON_FINDING_THREAD)
		look_at_next_thread(walk);
	else if (walk->stage == PYTHON_LEAVING_FRAMES)
		leave_frames(walk);
	else if (walk->stage == PYTHON_BEGINNING_CODE)
		begin_code(walk);
	else if (walk->stage == PYTHON_BEGINNING_OBJECT)
		begin_object(walk);
	else
		copy_object(walk);
}

/* Returns whether the thread has Python frames. */
static __attribute__((noinline)) bool walk_python(struct pmud_thread *thread, __u64 sp)
{
	struct workspace *work = workspace_of(thread);
	struct python_walk *walk = &work->python;
	const struct pmud_loaded_python *loaded = &control()->python;

	if (walk->python.number_plus_one != loaded->number_plus_one ||
	    walk->python.bias != loaded->bias)
		copy_words(&walk->python, loaded, sizeof(*loaded));
	work->python_epoch = read_shared(control()->python_epoch);
	walk->thread_pointer = own_thread_pointer();
	walk->sp = sp;
	walk->frames_left = settings()->max_stack;
	walk->salt = pmud_mix(thread->pid, (__u64)work->python_epoch << 32);
	begin_python_walk(walk);
	for (__u32 step = 0; step < PMUD_PYTHON_MAX_STEPS && walk->stage != PYTHON_DONE; step++) {
		if (__builtin_expect(walk->stage == PYTHON_READING_FRAMES, true))
			read_next_frame(walk);
		else
			take_rare_step(walk);
	}
	return walk->has_runs;
}

static inline bool has_python(void)
{
	return read_shared(control()->python.number_plus_one);
}

/* Returns their id. Most hits have the starts of the hit before. */
static inline __u64 send_starts(struct workspace *work, __u32 count)
{
	struct python_walk *walk = &work->python;
	struct last_starts *last = &work->last_starts;
	__u64 difference = (last->count ^ count) | (last->salt ^ walk->salt);

	for (__u32 i = 0; i < count; i++) {
		__u64 start = work->frame_starts[i] - walk->sp;

		difference |= last->starts[i] ^ start;
		last->starts[i] = start;
	}
	if (!difference && last->id)
		return last->id;
	last->id = 0;
	last->count = count;
	last->salt = walk->salt;
	begin_stream(&walk->other);
	for (__u32 i = 0; i < count; i++)
		append_word(walk, &walk->other, last->starts[i]);
	last->id = end_stream(walk, &walk->other);
	return last->id;
}

/* Adds the id of the Python frames to work->stack. Returns false if that has no room for it. */
static __attribute__((noinline)) bool add_python_to_walked_stack(struct pmud_thread *thread)
{
	struct workspace *work = workspace_of(thread);
	struct python_walk *walk = &work->python;
	struct pmud_agent_stack *stack = &work->stack;
	__u32 count = stack->frame_count;
	__u64 id;

	if (count > PMUD_AGENT_FRAMES - PMUD_PYTHON_TAIL)
		return false;
	if (!walk_python(thread, work->frame_starts[0]))
		return true;
	id = end_python_stack(walk, send_starts(work, count));
	if (!id)
		return true;
	stack->frames[count] = id;
	stack->frames[count + 1] = id >> 32;
	stack->frames[count + 2] = PMUD_PYTHON_MARK;
	stack->frame_count = count + PMUD_PYTHON_TAIL;
	return true;
}

/* Returns the id of the Python frames of a stack that is about to be copied, or 0. */
static inline __u64 python_of_copied_stack(struct pmud_thread *thread, __u64 sp)
{
	if (!has_python() || !walk_python(thread, sp))
		return 0;
	return end_python_stack(&workspace_of(thread)->python, 0);
}

#endif
