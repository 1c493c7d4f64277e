/*
 * Remembers a thread's recent walks, so that a stack that comes again is checked, not walked.
 *
 * A walk's result depends only on its first registers, the mappings, the rules, which never change,
 * and the words that it loaded. If all of those are as before, so is the result. Checking the words
 * takes a fifth of the instructions, and reads only the parts of the stack that hold them.
 */
#ifndef PMUD_BPF_TRAILS_H
#define PMUD_BPF_TRAILS_H

#include "bpf/stacks/scratch.h"

#define TRAILS 8
#define TRAIL_WORDS 44
/* A read of its own costs about as much as this many more bytes in the last one. */
#define MAX_GAP_BYTES 512

struct trail_word {
	__u64 value;
	__u32 above_sp;
	__u16 in_window;
	/* If not 0, a window of this size is to be read first. */
	__u16 window_bytes;
};

struct trail {
	__u64 pc; /* 0 unless the trail is whole */
	__u64 sp;
	__u64 fp;
	__u64 link;
	__u64 mappings_version;
	__u64 stack_hash;
	__u8 uses_fp;
	__u8 uses_link;
	__u8 stack_end;
	__u8 frame_count;
	__u8 word_count;  /* over TRAIL_WORDS if the walk does not fit */
	__u8 window_word; /* the word that began the last window */
	struct trail_word words[TRAIL_WORDS];
	__u64 frame_pairs[TRAIL_WORDS / 2];
};

struct trails {
	struct trail slots[TRAILS];
};

_Static_assert(sizeof(struct trails) < MAX_STORAGE_BYTES, "");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct trails);
} trails SEC(".maps");

/* The stack pointer tells callers apart well. */
static __always_inline struct trail *trail_for(__u64 pc, __u64 sp)
{
	struct trails *own = own_storage(&trails);
	__u64 hash = pmud_mix(pc, sp) >> 32;

	if (!own)
		return NULL;
	/* Or the compiler moves the check and the remainder to where the verifier loses them. */
	barrier_var(own);
	barrier_var(hash);
	return &own->slots[hash % TRAILS];
}

static __always_inline void begin_trail(struct trail *trail, const struct walk *walk)
{
	trail->pc = 0;
	trail->sp = walk->sp;
	trail->fp = walk->fp;
	trail->link = walk->link;
	trail->mappings_version = walk->mappings_version;
	trail->uses_fp = false;
	trail->uses_link = false;
	trail->word_count = 0;
}

/* Global, so that the verifier checks it once. */
__noinline int extend_trail(struct trail *trail, __u64 address, __u64 value)
{
	struct trail_word *word, *first;
	__u64 count, window_word, above_sp, in_window;

	if (!trail)
		return 0;
	count = trail->word_count;
	window_word = trail->window_word;
	above_sp = address - trail->sp;
	if (count >= TRAIL_WORDS || window_word >= TRAIL_WORDS || above_sp >> 32) {
		trail->word_count = TRAIL_WORDS + 1;
		return 0;
	}
	word = &trail->words[count];
	first = &trail->words[window_word];
	in_window = above_sp - first->above_sp;
	word->value = value;
	word->above_sp = above_sp;
	word->window_bytes = 0;
	if (!count || in_window > WINDOW_BYTES - sizeof(value) ||
	    in_window > first->window_bytes + MAX_GAP_BYTES) {
		trail->window_word = count;
		first = word;
		in_window = 0;
	}
	word->in_window = in_window;
	if (first->window_bytes < in_window + sizeof(value))
		first->window_bytes = in_window + sizeof(value);
	trail->word_count++;
	return 0;
}

static __always_inline void copy_frames(__u64 *to, const __u64 *from, __u64 frames)
{
	for (__u32 i = 0; i < TRAIL_WORDS / 2 && 2 * i < frames; i++)
		to[i] = from[i];
}

static __noinline void end_trail(struct trail *trail, struct scratch *s)
{
	if (!trail->mappings_version || trail->word_count > TRAIL_WORDS ||
	    s->hit.frame_count > TRAIL_WORDS)
		return;
	copy_frames(trail->frame_pairs, after_details(&s->hit), s->hit.frame_count);
	trail->frame_count = s->hit.frame_count;
	trail->stack_end = s->hit.stack_end;
	trail->stack_hash = s->hit.stack_hash;
	trail->pc = s->hit.pc;
}

/* Global, so that the verifier goes through the loop once. */
__noinline int words_match(const struct trail *trail, struct walk *walk)
{
	__u64 count;

	if (!trail || !walk)
		return false;
	count = trail->word_count;
	for (__u64 i = 0; i < TRAIL_WORDS && i < count; i++) {
		const struct trail_word *word = &trail->words[i];
		__u64 bytes = word->window_bytes;

		if (bytes &&
		    (bytes > WINDOW_BYTES ||
		     bpf_probe_read_user(walk->window, bytes, (void *)trail->sp + word->above_sp)))
			return false;
		if (*(__u64 *)&walk->window[word->in_window % WINDOW_BYTES] != word->value)
			return false;
	}
	return true;
}

/* Returns whether the record now holds the stack. */
static __always_inline bool follow_trail(const struct trail *trail, struct scratch *s)
{
	struct walk *walk = &s->walk;

	if (trail->pc != walk->pc || trail->sp != walk->sp ||
	    trail->mappings_version != walk->mappings_version ||
	    (trail->uses_fp && trail->fp != walk->fp) ||
	    (PMUD_HAS_LINK && trail->uses_link && trail->link != walk->link) ||
	    !words_match(trail, walk))
		return false;
	copy_frames(after_details(&s->hit), trail->frame_pairs, trail->frame_count);
	s->hit.frame_count = trail->frame_count;
	s->hit.stack_end = trail->stack_end;
	s->hit.stack_hash = trail->stack_hash;
	return true;
}

#endif
