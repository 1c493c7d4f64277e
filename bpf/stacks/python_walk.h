/*
 * Gives the walk of abi/python_walk.h what it needs of the kernel: memory, tables and the ring.
 */
#ifndef PMUD_BPF_STACKS_PYTHON_WALK_H
#define PMUD_BPF_STACKS_PYTHON_WALK_H

#include "bpf/stacks/stack_cache.h"
#include "abi/python_walk.h"

/*
 * A read of user memory costs as much as the other work on five frames, whatever its size. So reads
 * go through windows. A thread's frames lie side by side, each below the one that it has called,
 * and the functions of one module tend to be neighbours too.
 */
#define PYTHON_WINDOW_BYTES 2048
#define FRAME_HEAD_BYTES 80
#define OBJECT_HEAD_BYTES 256
/* An address within this distance of a window's is likely to be followed by more of the kind. */
#define NEARBY_BYTES 4096
#define FRAMES_PER_STEP (IS_FALLBACK ? 2 : 16)

/* Which part of the target's memory a buffer holds. */
struct window {
	__u64 start;
	__u64 bytes;
};

struct python_work {
	/*
	 * The verifier cannot tell that a copy into walk.other stops at the end of that piece, so
	 * other fields must follow it.
	 */
	struct python_walk walk;

	struct window frame_window;
	struct window object_window;
	/* The latest frame that lay by itself, as that of a generator does. */
	__u64 lone_frame;
	/* The window of frames comes first, and then the head of a lone frame. */
	__u64 frame_words[(PYTHON_WINDOW_BYTES + FRAME_HEAD_BYTES) / sizeof(__u64)];
	__u64 object_words[PYTHON_WINDOW_BYTES / sizeof(__u64)];
	/* The second walk of the native frames notes its loads here, where they do no harm. */
	struct cached_stack unused_entry;
};

_Static_assert(sizeof(struct python_work) < MAX_STORAGE_BYTES, "too large for task storage");

WORKING_STORAGE(python_works, struct python_work);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PMUD_PYTHON_CODE_SLOTS);
	__type(key, __u32);
	__type(value, struct known_codes);
} python_codes SEC(".maps");

/* The pieces that were sent last, each at a place that its id chooses. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PMUD_PYTHON_PIECE_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} python_pieces SEC(".maps");

static __always_inline struct python_work *work_of(struct python_walk *walk)
{
	return (struct python_work *)walk;
}

/* Returns whether it could. A read that fails leaves zeroes. */
static __always_inline bool fill_window(struct window *window, __u64 *words, __u64 start,
					__u64 bytes)
{
	barrier_var(bytes);
	if (bytes > PYTHON_WINDOW_BYTES)
		bytes = PYTHON_WINDOW_BYTES;
	window->start = start;
	window->bytes = bytes;
	return !bpf_probe_read_user(words, bytes, (void *)start);
}

static __always_inline __u64 start_of_page(__u64 address)
{
	return address & ~(PMUD_PAGE_BYTES - 1ULL);
}

/* Reads a frame that is not in the window, and returns its handle. */
__noinline int fetch_frame(struct python_work *work, __u64 frame)
{
	FIND_AGAIN(work);
	__u64 end = frame + FRAME_HEAD_BYTES;
	__u64 start = end - PYTHON_WINDOW_BYTES;

	if (!work)
		return 0;
	if (work->frame_window.bytes && work->frame_window.start - frame > NEARBY_BYTES &&
	    work->lone_frame - frame > NEARBY_BYTES) {
		work->lone_frame = frame;
		bpf_probe_read_user((void *)work->frame_words + PYTHON_WINDOW_BYTES,
				    FRAME_HEAD_BYTES, (void *)frame);
		return PYTHON_WINDOW_BYTES;
	}
	/* The page below may not be mapped, and to find that out takes a fault. */
	if (start < start_of_page(frame))
		start = start_of_page(frame);
	fill_window(&work->frame_window, work->frame_words, start, end - start);
	return frame - start;
}

/* A handle is the frame's offset in frame_words. */
static __always_inline __u64 look_at_frame(struct python_walk *walk, __u64 frame)
{
	struct python_work *work = work_of(walk);
	__u64 offset = frame - work->frame_window.start;

	if (offset < work->frame_window.bytes &&
	    offset + FRAME_HEAD_BYTES <= work->frame_window.bytes)
		return offset;
	return fetch_frame(work, frame);
}

static __always_inline __u64 python_frame_word(struct python_walk *walk, __u64 handle, __u64 offset)
{
	/* The mask is for the verifier. It reaches into object_words, but no handle does. */
	__u64 place = (handle + offset) & (2 * PYTHON_WINDOW_BYTES - sizeof(__u64));

	return *(const __u64 *)((const void *)work_of(walk)->frame_words + place);
}

/* If the reads are moving through memory in one direction, this reads ahead in that direction. */
__noinline int move_object_window(struct python_work *work, __u64 address)
{
	FIND_AGAIN(work);
	__u64 start = address & ~7ULL;
	__u64 end = start + OBJECT_HEAD_BYTES;
	__u64 page = start_of_page(address);

	if (!work)
		return 0;
	if (work->object_window.start - address < NEARBY_BYTES)
		start = end - PYTHON_WINDOW_BYTES;
	else if (address - work->object_window.start < NEARBY_BYTES)
		end = start + PYTHON_WINDOW_BYTES;
	if (start < page)
		start = page;
	if (end > page + PMUD_PAGE_BYTES)
		end = page + PMUD_PAGE_BYTES;
	fill_window(&work->object_window, work->object_words, start, end - start);
	return 0;
}

static __always_inline void look_at_object(struct python_walk *walk, __u64 address)
{
	struct python_work *work = work_of(walk);

	if (address - work->object_window.start >= work->object_window.bytes)
		move_object_window(work, address);
}

static __always_inline __u64 word_in_object_window(struct python_work *work, __u64 address)
{
	__u64 place = (address - work->object_window.start) & (PYTHON_WINDOW_BYTES - sizeof(__u64));

	return *(const __u64 *)((const void *)work->object_words + place);
}

static __always_inline __u64 python_word(struct python_walk *walk, __u64 address)
{
	look_at_object(walk, address);
	return word_in_object_window(work_of(walk), address);
}

/* A short content has mostly been read along with the head of its object. */
__noinline int append_words(struct python_work *work, __u64 address, __u64 count)
{
	FIND_AGAIN(work);
	struct pmud_python_piece *piece;
	__u64 offset;
	__u64 *to;

	if (!work || count > PMUD_PYTHON_PIECE_WORDS)
		return false;
	piece = &work->walk.other;
	to = &piece->words[piece->count % PMUD_PYTHON_PIECE_WORDS];
	piece->count += count;
	offset = address - work->object_window.start;
	if (count > OBJECT_HEAD_BYTES / sizeof(__u64) || offset >= work->object_window.bytes ||
	    offset + count * sizeof(__u64) > work->object_window.bytes)
		return !bpf_probe_read_user(to, count * sizeof(__u64), (void *)address);
	for (__u64 i = 0; i < OBJECT_HEAD_BYTES / sizeof(__u64) && i < count; i++)
		to[i] = word_in_object_window(work, address + i * sizeof(__u64));
	return true;
}

static __always_inline bool append_target_words(struct python_walk *walk, __u64 address,
						__u64 count)
{
	return append_words(work_of(walk), address, count);
}

/* Here the cost is in the reads, and a key would need the same ones as the id. */
static __always_inline __u64 key_of_content(struct python_walk *walk)
{
	return 0;
}

static __always_inline struct known_codes *known_codes_for(struct python_walk *walk, __u64 key)
{
	__u32 slot = (key >> 32) % PMUD_PYTHON_CODE_SLOTS;

	return bpf_map_lookup_elem(&python_codes, &slot);
}

/* Returns false if the ring has no room. */
__noinline int send_piece_once(struct pmud_python_piece *piece)
{
	__u64 id, mark, count;
	__u64 *sent;
	__u32 slot;

	if (!piece)
		return false;
	id = pmud_python_piece_id(piece);
	mark = id + 2ULL * read_once(state.python_epoch);
	slot = (id >> 32) % PMUD_PYTHON_PIECE_SLOTS;
	sent = bpf_map_lookup_elem(&python_pieces, &slot);
	count = read_once(piece->count);
	if (!sent || count > PMUD_PYTHON_PIECE_WORDS)
		return false;
	if (*sent != mark) {
		piece->header = PMUD_RECORD_PYTHON_PIECE;
		if (bpf_ringbuf_output(&ring, piece, pmud_python_piece_bytes(count),
				       BPF_RB_NO_WAKEUP))
			mark = 0;
		*sent = mark;
	}
	piece->previous = id;
	piece->count = 0;
	return mark != 0;
}

static __always_inline void send_python_piece(struct python_walk *walk,
					      struct pmud_python_piece *piece)
{
	if (!send_piece_once(piece))
		walk->has_lost_piece = true;
}

/*
 * Each stage has a global function, so that the verifier checks it once and its frame stays small.
 */
__noinline int find_python_thread(struct python_work *work)
{
	FIND_AGAIN(work);

	if (work)
		look_at_next_thread(&work->walk);
	return 0;
}

__noinline int read_python_frames(struct python_work *work)
{
	FIND_AGAIN(work);

	if (!work)
		return 0;
	for (int i = 0; i < FRAMES_PER_STEP && work->walk.stage == PYTHON_READING_FRAMES; i++) {
		/* Or newer Clangs compute addresses before the loop, and spill them. */
		barrier_var(work);
		read_next_frame(&work->walk);
	}
	return 0;
}

__noinline int leave_python_frames(struct python_work *work)
{
	FIND_AGAIN(work);

	if (work)
		leave_frames(&work->walk);
	return 0;
}

__noinline int begin_python_code(struct python_work *work)
{
	FIND_AGAIN(work);

	if (work)
		begin_code(&work->walk);
	return 0;
}

__noinline int read_python_object(struct python_work *work)
{
	FIND_AGAIN(work);

	if (work && work->walk.stage == PYTHON_BEGINNING_OBJECT)
		begin_object(&work->walk);
	if (work && work->walk.stage == PYTHON_COPYING_OBJECT)
		copy_object(&work->walk);
	return 0;
}

/* A call costs much, so each goes through as many stages as follow one another. */
static long next_python_step(__u64 index, struct python_work **ref)
{
	struct python_work *work = *ref;
	const __u32 *stage = &work->walk.stage;

	if (*stage == PYTHON_READING_FRAMES)
		read_python_frames(work);
	if (*stage == PYTHON_BEGINNING_CODE)
		begin_python_code(work);
	for (int i = 0; i < PYTHON_OBJECTS; i++) {
		if (*stage == PYTHON_BEGINNING_OBJECT || *stage == PYTHON_COPYING_OBJECT)
			read_python_object(work);
	}
	if (*stage == PYTHON_LEAVING_FRAMES)
		leave_python_frames(work);
	if (*stage != PYTHON_FINDING_THREAD)
		return *stage == PYTHON_DONE ? LOOP_STOP : LOOP_CONTINUE;
	if (!work->walk.next_thread && !work->walk.next_interpreter)
		return LOOP_STOP;
	find_python_thread(work);
	return LOOP_CONTINUE;
}

/* Prepares a walk of the interpreter that the native walk has come upon. */
__noinline int begin_python(struct python_work *work, const struct walk *native, __u64 sp)
{
	FIND_AGAIN(work);
	FIND_AGAIN(native);
	struct task_struct *task = bpf_get_current_task_btf();
	struct python_walk *walk;
	__u64 number;

	if (!work || !native)
		return 0;
	walk = &work->walk;
	number = native->python_number_plus_one - 1;
	if (walk->python.number_plus_one != native->python_number_plus_one) {
		walk->python.number_plus_one = native->python_number_plus_one;
		walk->python.file = state.pythons[number % PMUD_MAX_PYTHONS];
	}
	walk->python.bias = native->python_bias;
	walk->thread_pointer = thread_pointer(task);
	walk->sp = sp;
	walk->frames_left = config.max_stack;
	walk->salt =
		pmud_mix(kernel_subfield(task, group_leader, start_time), kernel_field(task, tgid));
	walk->salt =
		pmud_mix(walk->salt, kernel_field(task, self_exec_id) << 32 | state.python_epoch);
	work->frame_window.bytes = 0;
	work->object_window.bytes = 0;
	work->object_window.start = 0;
	work->lone_frame = 0;
	/* The fallback's walk belongs to a CPU, so it may have served another process. */
	if (IS_FALLBACK) {
		walk->known_interpreter = 0;
		walk->known_thread = 0;
		walk->code_type = 0;
	}
	begin_python_walk(walk);
	return 0;
}

#endif
