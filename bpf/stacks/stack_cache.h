/*
 * Remembers a thread's recent walks, so that a stack that comes again is only checked.
 *
 * The result of a walk depends on nothing but its first registers, the mappings, the unwind rules,
 * which never change, and the words that it loaded from the stack. If all of those are as before,
 * so is the result. Checking the words takes a fifth of the instructions of a walk, and reads only
 * the parts of the stack that hold them.
 *
 *	entry = cache_entry_for(pc, sp);
 *	if (!use_cached_stack(entry, scratch)) {
 *		begin_cache_entry(entry, walk);
 *		... walk, and call remember_word for each load ...
 *		finish_cache_entry(entry, scratch);
 *	}
 */
#ifndef PMUD_BPF_STACKS_STACK_CACHE_H
#define PMUD_BPF_STACKS_STACK_CACHE_H

#include "bpf/record.h"
#include "bpf/stacks/scratch.h"

#define CACHED_STACKS 8
/* A walk that loads more words than this, or finds more frames, is not cached. */
#define MAX_CACHED_WORDS 44
/* A word_count that keeps a walk out of the cache. */
#define NOT_CACHEABLE (MAX_CACHED_WORDS + 1)
/* A separate read of user memory costs about as much as this many more bytes in the last one. */
#define MAX_GAP_BYTES 512

/* A word that a walk loaded. Words that lie close together are checked with one read, a window. */
struct cached_word {
	__u64 value;
	__u32 offset_from_sp;
	__u16 offset_in_window;
	/* If this is not 0, a new window of this size begins at this word. */
	__u16 window_bytes;
};

struct cached_stack {
	/* What the walk began with. pc is set last, and is 0 while the entry is not valid. */
	__u64 pc;
	__u64 sp;
	__u64 fp;
	__u64 link;
	__u64 mappings_version;

	__u64 stack_hash;
	/* fp and link have to match only if the walk used them. */
	__u8 uses_fp;
	__u8 uses_link;
	__u8 stack_end;
	__u8 frame_count;
	__u8 word_count;
	__u8 last_window; /* the index of the word that began it */
	struct cached_word words[MAX_CACHED_WORDS];
	/* The 32-bit frame numbers, two to a word, so that they are copied in half the time. */
	__u64 frame_pairs[MAX_CACHED_WORDS / 2];
};

struct stack_cache {
	struct cached_stack entries[CACHED_STACKS];
};

_Static_assert(sizeof(struct stack_cache) < MAX_STORAGE_BYTES, "too large for task storage");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct stack_cache);
} stack_caches SEC(".maps");

/*
 * Returns the one entry that may hold this stack, or NULL if the thread has no storage. Different
 * callers mostly give different stack pointers, so that makes a good index.
 */
static __always_inline struct cached_stack *cache_entry_for(__u64 pc, __u64 sp)
{
	struct stack_cache *cache = own_storage(&stack_caches);
	__u64 hash = pmud_mix(pc, sp) >> 32;

	if (!cache)
		return NULL;
	/* Or else the compiler moves the check and the % to where the verifier loses them. */
	barrier_var(cache);
	barrier_var(hash);
	return &cache->entries[hash % CACHED_STACKS];
}

static __always_inline void begin_cache_entry(struct cached_stack *entry, const struct walk *walk)
{
	entry->pc = 0;
	entry->sp = walk->sp;
	entry->fp = walk->fp;
	entry->link = walk->link;
	entry->mappings_version = walk->mappings_version;
	entry->uses_fp = false;
	entry->uses_link = false;
	entry->word_count = 0;
}

/* Whether the window that begins at `first` should grow to take in the word at this offset. */
static __always_inline bool fits_in_window(const struct cached_word *first, __u64 offset)
{
	return offset <= WINDOW_BYTES - sizeof(__u64) &&
	       offset <= first->window_bytes + MAX_GAP_BYTES;
}

/* Notes a load of the walk. It is global so that the verifier checks it only once. */
__noinline int remember_word(struct cached_stack *entry, __u64 address, __u64 value)
{
	struct cached_word *word, *first_in_window;
	__u64 count, last_window, offset_from_sp, offset_in_window;

	if (!entry)
		return 0;
	count = entry->word_count;
	last_window = entry->last_window;
	offset_from_sp = address - entry->sp;
	if (count >= MAX_CACHED_WORDS || last_window >= MAX_CACHED_WORDS ||
	    offset_from_sp >= 1ULL << 32) {
		entry->word_count = NOT_CACHEABLE;
		return 0;
	}
	word = &entry->words[count];
	first_in_window = &entry->words[last_window];
	offset_in_window = offset_from_sp - first_in_window->offset_from_sp;
	word->value = value;
	word->offset_from_sp = offset_from_sp;
	word->window_bytes = 0;
	if (count == 0 || !fits_in_window(first_in_window, offset_in_window)) {
		entry->last_window = count;
		first_in_window = word;
		offset_in_window = 0;
	}
	word->offset_in_window = offset_in_window;
	if (first_in_window->window_bytes < offset_in_window + sizeof(value))
		first_in_window->window_bytes = offset_in_window + sizeof(value);
	entry->word_count++;
	return 0;
}

static __always_inline void copy_frames(__u64 *to, const __u64 *from, __u64 frames)
{
	for (__u32 i = 0; i < MAX_CACHED_WORDS / 2 && 2 * i < frames; i++)
		to[i] = from[i];
}

/* Stores the result of a finished walk, and makes the entry valid, if the walk can be cached. */
static __noinline void finish_cache_entry(struct cached_stack *entry, struct scratch *scratch)
{
	struct pmud_hit *hit = &scratch->hit;

	if (!entry->mappings_version || entry->word_count > MAX_CACHED_WORDS ||
	    hit->frame_count > MAX_CACHED_WORDS)
		return;
	copy_frames(entry->frame_pairs, after_details(hit), hit->frame_count);
	entry->frame_count = hit->frame_count;
	entry->stack_end = hit->stack_end;
	entry->stack_hash = hit->stack_hash;
	entry->pc = hit->pc;
}

/*
 * Whether the stack still holds all of the entry's words. It is global so that the verifier goes
 * through the loop only once.
 */
__noinline int words_match(const struct cached_stack *entry, struct walk *walk)
{
	__u64 count;

	if (!entry || !walk)
		return false;
	count = entry->word_count;
	for (__u64 i = 0; i < MAX_CACHED_WORDS && i < count; i++) {
		const struct cached_word *word = &entry->words[i];
		__u64 bytes = word->window_bytes;

		if (bytes) {
			long error;

			if (bytes > WINDOW_BYTES)
				return false;
			error = bpf_probe_read_user(walk->window, bytes,
						    (void *)entry->sp + word->offset_from_sp);
			if (error)
				return false;
		}
		if (word_in_window(walk, word->offset_in_window) != word->value)
			return false;
	}
	return true;
}

/* If the entry holds the current stack, copies it into the record and returns true. */
static __always_inline bool use_cached_stack(const struct cached_stack *entry,
					     struct scratch *scratch)
{
	struct walk *walk = &scratch->walk;
	struct pmud_hit *hit = &scratch->hit;

	if (entry->pc != walk->pc || entry->sp != walk->sp ||
	    entry->mappings_version != walk->mappings_version)
		return false;
	if (entry->uses_fp && entry->fp != walk->fp)
		return false;
	if (PMUD_HAS_LINK && entry->uses_link && entry->link != walk->link)
		return false;
	if (!words_match(entry, walk))
		return false;
	copy_frames(after_details(hit), entry->frame_pairs, entry->frame_count);
	hit->frame_count = entry->frame_count;
	hit->stack_end = entry->stack_end;
	hit->stack_hash = entry->stack_hash;
	return true;
}

#endif
