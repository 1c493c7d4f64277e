/*
 * Takes the Python frames of the current thread, and writes them as abi/python.h describes.
 *
 * Both engines run this code. The BPF verifier allows no nested loops of unknown length, so a walk
 * is a series of short steps:
 *
 *	begin_python_walk(walk);
 *	while (walk->stage != PYTHON_DONE)
 *		... call the function that enum python_stage names ...
 *	if (walk->has_runs)
 *		id = end_python_stack(walk, starts_id);
 *
 * Another thread may free what a walk is reading, so no pointer here is trusted. The engine defines
 * the functions that are only declared below.
 */
#ifndef PMUD_ABI_PYTHON_WALK_H
#define PMUD_ABI_PYTHON_WALK_H

#include <stdbool.h>

#include "abi/python.h"

/* A walk that takes more steps gives up. Only an endless list or a huge recursion needs as many. */
#define PMUD_PYTHON_MAX_STEPS 65536
/* What pthread_self returns is the thread pointer, or lies less than this far below it. */
#define MAX_THREAD_DESCRIPTOR_BYTES 4096
#define MAX_THREAD_STATE_BYTES 360

enum python_stage {
	PYTHON_FINDING_THREAD,	 /* look_at_next_thread */
	PYTHON_READING_FRAMES,	 /* read_next_frame */
	PYTHON_LEAVING_FRAMES,	 /* leave_frames */
	PYTHON_BEGINNING_CODE,	 /* begin_code */
	PYTHON_BEGINNING_OBJECT, /* begin_object */
	PYTHON_COPYING_OBJECT,	 /* copy_object */
	PYTHON_DONE,
};

/* A code object's name, its file and its line table, in the order in which they are sent. */
enum python_object {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_TABLE,
	PYTHON_OBJECTS,
};

/*
 * The ids of two code objects, by their keys. A check is the key xor the id, so an entry that
 * two threads have written at once matches no key.
 */
struct known_codes {
	__u64 ids[2];
	__u64 checks[2];
};

struct python_walk {
	/* The engine sets these before a walk. */
	struct pmud_loaded_python python;
	__u64 thread_pointer;
	__u64 sp;
	__u64 frames_left;
	/* It differs for each process, and changes when the daemon wants all pieces again. */
	__u64 salt;

	/* These last. They are this thread's state, and its interpreter if that is the only one. */
	__u64 known_thread;
	__u64 known_interpreter;
	__u64 code_type; /* the address of PyCode_Type, once it has been checked */

	__u32 stage; /* enum python_stage */
	bool has_runs;
	bool has_lost_piece;
	/* Where the search for the thread's states has come to. */
	__u64 next_interpreter;
	__u64 next_thread;
	__u64 only_interpreter;

	/* The next frame. In 3.11, its run has this _PyCFrame and ends before `run_end`. */
	__u64 frame;
	__u64 cframe;
	__u64 run_end;
	bool is_cut;

	/* The latest frame's code and its id, and the second word of that frame's pair. */
	__u64 code;
	__u64 code_id;
	__u64 code_key;
	__u64 frame_word;
	__u64 object; /* enum python_object */
	__u64 objects[4];
	__u64 copy_from;
	__u64 copy_bytes;

	struct pmud_python_piece stack;
	struct pmud_python_piece other;
};

/* Returns the aligned word at `address`, or 0. */
static __always_inline __u64 python_word(struct python_walk *walk, __u64 address);
/* Says that several fields near the start of this object are about to be read. */
static __always_inline void look_at_object(struct python_walk *walk, __u64 address);
/* A frame's fields are read by way of a handle, which is valid until the next is made. */
static __always_inline __u64 look_at_frame(struct python_walk *walk, __u64 frame);
static __always_inline __u64 python_frame_word(struct python_walk *walk, __u64 handle,
					       __u64 offset);
/* Appends words of the target to walk->other, which has room for them. Returns whether it could. */
static __always_inline bool append_target_words(struct python_walk *walk, __u64 address,
						__u64 count);
/*
 * Returns a key for the content of walk->code, which has no version. An engine for which that is
 * no quicker than working out the code's id returns 0.
 */
static __always_inline __u64 key_of_content(struct python_walk *walk);
/* Returns the place in the engine's table for this key, or NULL. */
static __always_inline struct known_codes *known_codes_for(struct python_walk *walk, __u64 key);
/*
 * Sends a piece, unless the daemon has it, and begins the next. That leaves the piece's id in
 * `previous`. It sets has_lost_piece if there is no room.
 */
static __always_inline void send_python_piece(struct python_walk *walk,
					      struct pmud_python_piece *piece);

static __always_inline __u32 python_half_word(struct python_walk *walk, __u64 address)
{
	return python_word(walk, address) >> address % 8 * 8;
}

static __always_inline void begin_stream(struct pmud_python_piece *piece)
{
	piece->previous = 0;
	piece->count = 0;
}

static __always_inline void append_word(struct python_walk *walk, struct pmud_python_piece *piece,
					__u64 word)
{
	if (piece->count == PMUD_PYTHON_PIECE_WORDS)
		send_python_piece(walk, piece);
	piece->words[piece->count % PMUD_PYTHON_PIECE_WORDS] = word;
	piece->count++;
}

/* Returns the stream's id, or 0 if the daemon lacks a piece. */
static __always_inline __u64 end_stream(struct python_walk *walk, struct pmud_python_piece *piece)
{
	send_python_piece(walk, piece);
	return walk->has_lost_piece ? 0 : piece->previous;
}

/* A piece always has room for the next pair, since it is sent as soon as it is full. */
static __always_inline void append_pair(struct python_walk *walk, __u64 first, __u64 second)
{
	struct pmud_python_piece *piece = &walk->stack;
	__u64 count = piece->count & (PMUD_PYTHON_PIECE_WORDS - 2);

	piece->words[count] = first;
	piece->words[count + 1] = second;
	piece->count = count + 2;
	if (count + 2 == PMUD_PYTHON_PIECE_WORDS)
		send_python_piece(walk, piece);
}

/* In 3.11, a run's frames end where those of the run before it begin. */
static __always_inline void enter_cframe(struct python_walk *walk, __u64 cframe)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 previous = python_word(walk, cframe + layout->previous_cframe);

	walk->cframe = cframe;
	walk->run_end = 0;
	/* The oldest is a part of the thread's state, and belongs to no run. */
	if (previous && previous - walk->known_thread >= MAX_THREAD_STATE_BYTES)
		walk->run_end = python_word(walk, previous + layout->current_frame);
}

/*
 * Begins to read the frames of a thread state, if it is this thread's and has any. Until a new
 * thread of 3.11 runs, its state has the id of its creator, but no frames.
 */
static __always_inline bool enter_thread(struct python_walk *walk, __u64 thread)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 holder = thread;

	look_at_object(walk, thread);
	if (walk->thread_pointer - python_word(walk, thread + layout->thread_id) >=
	    MAX_THREAD_DESCRIPTOR_BYTES)
		return false;
	if (layout->cframe)
		holder = python_word(walk, thread + layout->cframe);
	walk->frame = holder ? python_word(walk, holder + layout->current_frame) : 0;
	if (!walk->frame)
		return false;
	walk->cframe = 0;
	walk->run_end = 0;
	if (layout->previous_cframe)
		enter_cframe(walk, holder);
	walk->stage = PYTHON_READING_FRAMES;
	return true;
}

static __always_inline void begin_python_walk(struct python_walk *walk)
{
	const struct pmud_python *file = &walk->python.file;
	__u64 runtime = walk->python.bias + file->runtime_address;

	begin_stream(&walk->stack);
	walk->has_runs = false;
	walk->has_lost_piece = false;
	walk->is_cut = false;
	walk->code = 0;
	walk->code_id = 0;
	walk->next_thread = 0;
	walk->stage = PYTHON_FINDING_THREAD;
	/* A new interpreter becomes the first, so while the first is the same there is no other. */
	walk->next_interpreter = python_word(walk, runtime + file->layout.first_interpreter);
	walk->only_interpreter = walk->next_interpreter;
	if (walk->known_interpreter && walk->known_interpreter == walk->next_interpreter &&
	    enter_thread(walk, walk->known_thread))
		walk->next_interpreter = 0;
	else
		walk->known_interpreter = 0;
}

/* A thread has a state in each interpreter that it is running, so this visits them all. */
static __always_inline void look_at_next_thread(struct python_walk *walk)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 interpreter = walk->next_interpreter;

	if (walk->next_thread) {
		walk->known_thread = walk->next_thread;
		walk->next_thread = 0;
		if (enter_thread(walk, walk->known_thread))
			walk->known_interpreter = walk->only_interpreter;
		else
			walk->next_thread =
				python_word(walk, walk->known_thread + PMUD_PYTHON_NEXT_THREAD);
	} else if (interpreter) {
		walk->next_thread = python_word(walk, interpreter + layout->first_thread);
		walk->next_interpreter = python_word(walk, interpreter + layout->next_interpreter);
		if (walk->next_interpreter)
			walk->only_interpreter = 0;
	} else {
		walk->stage = PYTHON_DONE;
	}
}

static __always_inline void end_run(struct python_walk *walk, __u64 anchor)
{
	__u64 kind = walk->is_cut ? PMUD_PYTHON_ANCHOR_OF_CUT_RUN : PMUD_PYTHON_ANCHOR;

	walk->has_runs = true;
	if (walk->is_cut)
		walk->stage = PYTHON_DONE;
	append_pair(walk, anchor - walk->sp, kind << 32);
}

/* The walk has come to the end of a thread state's frames, or in 3.11 to that of a run's. */
static __always_inline void leave_frames(struct python_walk *walk)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;

	walk->stage = walk->run_end ? PYTHON_READING_FRAMES : PYTHON_FINDING_THREAD;
	/* Some frame could not be read. */
	if (walk->frame != walk->run_end)
		walk->stage = PYTHON_DONE;
	if (!walk->cframe || walk->stage == PYTHON_DONE)
		return;
	end_run(walk, walk->cframe);
	if (walk->run_end)
		enter_cframe(walk, python_word(walk, walk->cframe + layout->previous_cframe));
}

static __always_inline void add_python_frame(struct python_walk *walk, __u64 code_id)
{
	walk->stage = PYTHON_READING_FRAMES;
	walk->code_id = code_id;
	append_pair(walk, code_id, walk->frame_word);
}

static __always_inline void begin_code(struct python_walk *walk)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	struct pmud_python_piece *piece = &walk->other;
	__u64 word;

	look_at_object(walk, walk->code);
	begin_stream(piece);
	word = python_half_word(walk, walk->code + layout->code_first_line);
	piece->words[0] = (walk->python.number_plus_one - 1) | word << 32;
	piece->words[1] = python_half_word(walk, walk->code + layout->code_first_traceable);
	piece->count = 2;
	walk->objects[PYTHON_NAME] = python_word(walk, walk->code + PMUD_PYTHON_CODE_NAME);
	walk->objects[PYTHON_FILE] = python_word(walk, walk->code + PMUD_PYTHON_CODE_FILE);
	walk->objects[PYTHON_TABLE] = python_word(walk, walk->code + PMUD_PYTHON_CODE_TABLE);

	word = python_word(walk, walk->code + PMUD_PYTHON_OBJECT_TYPE);
	if (!word ||
	    (word != walk->code_type &&
	     python_word(walk, word + PMUD_PYTHON_TYPE_BASIC_SIZE) != layout->code_instructions)) {
		add_python_frame(walk, 0);
		return;
	}
	walk->code_type = word;
	walk->object = PYTHON_NAME;
	walk->stage = PYTHON_BEGINNING_OBJECT;
}

/*
 * The address of a code object does not identify it, because Python frees one and puts another
 * there. With a version it does. Without one, its content has to be read at each hit.
 */
static __always_inline __u64 key_of_code(struct python_walk *walk, __u64 versioned)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 key = versioned ? python_half_word(walk, versioned + layout->version) : 0;

	if (!key)
		return key_of_content(walk);
	key = pmud_mix(walk->salt + key, walk->code << 16);
	return pmud_mix(key, python_word(walk, versioned + layout->witness)) | 1;
}

/* Returns 0 if the key is not known. */
static __always_inline __u64 known_code_id(struct python_walk *walk, __u64 key)
{
	const struct known_codes *known = key ? known_codes_for(walk, key) : NULL;
	__u64 id;

	if (!known)
		return 0;
	id = *(const volatile __u64 *)&known->ids[0];
	if ((known->checks[0] ^ id) == key)
		return id;
	id = *(const volatile __u64 *)&known->ids[1];
	return (known->checks[1] ^ id) == key ? id : 0;
}

static __always_inline void remember_code(struct python_walk *walk, __u64 id)
{
	struct known_codes *known = known_codes_for(walk, walk->code_key);

	if (!known || !walk->code_key || !id)
		return;
	known->ids[1] = known->ids[0];
	known->checks[1] = known->checks[0];
	known->ids[0] = id;
	known->checks[0] = id ^ walk->code_key;
}

/* From 3.14, the low bits of a frame's pointers are flags. */
static __always_inline __u64 pointer_in_frame(struct python_walk *walk, __u64 handle, __u64 offset)
{
	return python_frame_word(walk, handle, offset) & ~7ULL;
}

/* Sets walk->frame_word, and returns the address of the frame's code. */
static __always_inline __u64 read_position(struct python_walk *walk, __u64 handle, __u8 owner)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 code = pointer_in_frame(walk, handle, layout->frame_code);
	__u32 distance = python_frame_word(walk, handle, layout->frame_instruction) - code -
			 layout->code_instructions;

	_Static_assert(PMUD_PYTHON_OWNED_BY_GENERATOR == PMUD_PYTHON_GENERATOR_FRAME, "");
	walk->frame_word = (__u64)(owner & PMUD_PYTHON_OWNED_BY_GENERATOR) << 32 | distance;
	return code;
}

static __always_inline void read_next_frame(struct python_walk *walk)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 frame = walk->frame;
	__u64 handle;
	__u64 code;
	__u8 owner;

	if (!frame || frame == walk->run_end) {
		walk->stage = PYTHON_LEAVING_FRAMES;
		return;
	}
	handle = look_at_frame(walk, frame);
	owner = python_frame_word(walk, handle, layout->frame_owner) >> layout->frame_owner % 8 * 8;
	walk->frame = python_frame_word(walk, handle, layout->frame_previous);
	if (owner >= PMUD_PYTHON_OWNED_BY_RUN) {
		end_run(walk, frame);
		return;
	}
	/* The walk still has to reach the run's anchor. */
	if (!walk->frames_left) {
		walk->is_cut = true;
		if (walk->cframe)
			walk->frame = walk->run_end;
		return;
	}
	walk->frames_left--;
	code = read_position(walk, handle, owner);
	if (code != walk->code) {
		walk->code = code;
		walk->code_key =
			key_of_code(walk, pointer_in_frame(walk, handle, layout->frame_versioned));
		walk->code_id = known_code_id(walk, walk->code_key);
	}
	if (walk->code_id)
		append_pair(walk, walk->code_id, walk->frame_word);
	else
		walk->stage = PYTHON_BEGINNING_CODE;
}

/* Sets walk->copy_from to a string's characters, and returns the size of one. */
static __always_inline __u64 find_characters(struct python_walk *walk, __u64 string)
{
	const struct pmud_python_layout *layout = &walk->python.file.layout;
	__u64 state = python_word(walk, string + PMUD_PYTHON_STRING_STATE);

	if (!pmud_python_is_compact(state))
		walk->copy_from = python_word(walk, string + layout->compact_data);
	else if (pmud_python_is_ascii(state))
		walk->copy_from = string + layout->ascii_data;
	else
		walk->copy_from = string + layout->compact_data;
	return pmud_python_char_bytes(state);
}

static __always_inline bool is_in_python_file(const struct python_walk *walk, __u64 address)
{
	const struct pmud_loaded_python *python = &walk->python;

	return address - python->bias - python->file.image_start < python->file.image_bytes;
}

static __always_inline void begin_object(struct python_walk *walk)
{
	__u64 object = walk->objects[walk->object % 4];
	__u64 limit = PMUD_PYTHON_MAX_TABLE_BYTES;
	__u64 char_bytes = 1;
	__u64 flags = 0;

	walk->stage = PYTHON_COPYING_OBJECT;
	if (is_in_python_file(walk, object)) {
		walk->copy_bytes = 0;
		append_word(walk, &walk->other, PMUD_PYTHON_IS_IN_FILE | sizeof(__u64));
		append_word(walk, &walk->other, object - walk->python.bias);
		return;
	}
	look_at_object(walk, object);
	if (!python_word(walk, object + PMUD_PYTHON_OBJECT_TYPE)) {
		add_python_frame(walk, 0);
		return;
	}
	walk->copy_from = object + PMUD_PYTHON_BYTES_DATA;
	if (walk->object != PYTHON_TABLE) {
		char_bytes = find_characters(walk, object);
		limit = PMUD_PYTHON_MAX_TEXT_BYTES;
	}
	walk->copy_bytes = python_word(walk, object + PMUD_PYTHON_OBJECT_LENGTH) * char_bytes;
	if (walk->copy_bytes > limit) {
		walk->copy_bytes = limit;
		flags = PMUD_PYTHON_IS_CUT;
	}
	append_word(walk, &walk->other, flags | char_bytes << 32 | walk->copy_bytes);
}

static __always_inline void end_object(struct python_walk *walk)
{
	__u64 id;

	walk->object++;
	walk->stage = PYTHON_BEGINNING_OBJECT;
	if (walk->object < PYTHON_OBJECTS)
		return;
	id = end_stream(walk, &walk->other);
	remember_code(walk, id);
	add_python_frame(walk, id);
}

/* Copies as much as the piece has room for. */
static __always_inline void copy_object(struct python_walk *walk)
{
	struct pmud_python_piece *piece = &walk->other;
	__u64 words = (walk->copy_bytes + 7) / 8;

	if (words && piece->count == PMUD_PYTHON_PIECE_WORDS)
		send_python_piece(walk, piece);
	if (words > PMUD_PYTHON_PIECE_WORDS - piece->count)
		words = PMUD_PYTHON_PIECE_WORDS - piece->count;
	if (words && !append_target_words(walk, walk->copy_from, words)) {
		add_python_frame(walk, 0);
		return;
	}
	if (walk->copy_bytes > words * 8) {
		walk->copy_from += words * 8;
		walk->copy_bytes -= words * 8;
		return;
	}
	/* What follows the content in its last word must not change the id. */
	if (walk->copy_bytes % 8)
		piece->words[(piece->count - 1) % PMUD_PYTHON_PIECE_WORDS] &=
			(1ULL << walk->copy_bytes % 8 * 8) - 1;
	end_object(walk);
}

/* Returns the id of the stack, or 0 if it could not be sent. `starts_id` is 0 for a copied one. */
static __always_inline __u64 end_python_stack(struct python_walk *walk, __u64 starts_id)
{
	if (starts_id)
		append_pair(walk, starts_id, (__u64)PMUD_PYTHON_STARTS << 32);
	return end_stream(walk, &walk->stack);
}

#endif
