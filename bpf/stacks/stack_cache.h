/*
 * Remembers a thread's recent walks, so that a stack that comes again is only checked.
 *
 * The result of a walk depends on nothing but its first registers, the mappings, the unwind rules,
 * which never change, and the words that it loaded from the stack. If all of those are as before,
 * so is the result. Checking the words takes a fifth of the instructions of a walk.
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
#include "bpf/stacks/window.h"

/* The fallback caches no stack, but a walk still needs an entry to write to. */
#define CACHED_STACKS (IS_FALLBACK ? 1 : 8)
/* A walk that loads more words than this, or finds more frames, is not cached. */
#define MAX_CACHED_WORDS 44
/* A word_count that keeps a walk out of the cache. */
#define NOT_CACHEABLE (MAX_CACHED_WORDS + 1)

/* A word that a walk loaded. */
struct cached_word {
	__u64 address;
	__u64 value;
};

struct cached_stack {
	/* What the walk began with. pc is set last, and is 0 while the entry is not valid. */
	__u64 pc;
	__u64 sp;
	__u64 fp;
	__u64 link;
	__u64 mappings_version;

	__u64 stack_hash;
	__u64 last_sp;
	/* For python.h: the id of the frames' starts, or 0, and the epoch in which it was sent. */
	__u64 python_starts;
	__u32 python_epoch;
	/* fp and link have to match only if the walk used them. */
	__u8 uses_fp;
	__u8 uses_link;
	__u8 stack_end;
	__u8 frame_count;
	__u8 word_count;
	struct cached_word words[MAX_CACHED_WORDS];
	/* The 32-bit frame numbers, two to a word, so that they are copied in half the time. */
	__u64 frame_pairs[MAX_CACHED_WORDS / 2];
};

struct stack_cache {
	struct cached_stack entries[CACHED_STACKS];
};

_Static_assert(sizeof(struct stack_cache) < MAX_STORAGE_BYTES, "too large for task storage");

WORKING_STORAGE(stack_caches, struct stack_cache);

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
	entry->python_starts = 0;
}

static __always_inline void remember_word(struct cached_stack *entry, __u64 address, __u64 value)
{
	__u64 count = read_once(entry->word_count);

	if (count >= MAX_CACHED_WORDS) {
		entry->word_count = NOT_CACHEABLE;
		return;
	}
	entry->words[count].address = address;
	entry->words[count].value = value;
	entry->word_count = count + 1;
}

static __always_inline void copy_frames(__u64 *to, const __u64 *from, __u64 frames)
{
	for (__u32 i = 0; i < MAX_CACHED_WORDS / 2 && 2 * i < frames; i++)
		to[i] = from[i];
}

/* Stores the result of a finished walk, and makes the entry valid, if the walk can be cached. */
static __always_inline void finish_cache_entry(struct cached_stack *entry, struct scratch *scratch)
{
	struct pmud_hit *hit = &scratch->hit;

	if (!entry->mappings_version || entry->word_count > MAX_CACHED_WORDS ||
	    hit->frame_count > MAX_CACHED_WORDS)
		return;
	copy_frames(entry->frame_pairs, after_details(hit), hit->frame_count);
	entry->frame_count = hit->frame_count;
	entry->stack_end = hit->stack_end;
	entry->stack_hash = hit->stack_hash;
	entry->last_sp = scratch->walk.sp;
	entry->pc = hit->pc;
}

/* Whether the stack still holds all of the entry's words. */
static __always_inline bool words_match(const struct cached_stack *entry, struct walk *walk)
{
	__u64 count = entry->word_count;

	walk->likely_end = entry->last_sp;
	for (__u64 i = 0; i < MAX_CACHED_WORDS && i < count; i++) {
		const struct cached_word *word = &entry->words[i];

		if (!bring_into_window(walk, word->address))
			return false;
		if (word_in_window(walk, word->address) != word->value)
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
