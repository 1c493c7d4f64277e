/*
 * Sends the part of a stack that is in use to the daemon, for a hit that unwind.h could not walk.
 * Call copy_stack, and then send the hit's record with its registers.
 *
 * The copy goes in aligned chunks. A chunk that cannot be read is left out: the thread has never
 * touched it, so no return address is there.
 *
 * Until the daemon has uploaded the missing rules, a hot probe would send over a gigabyte a second.
 * But only the innermost frames change from one hit to the next. So for a chunk that the daemon
 * already has, only a header is sent.
 */
#ifndef PMUD_BPF_STACKS_STACK_COPY_H
#define PMUD_BPF_STACKS_STACK_COPY_H

#include "abi/bpf/why.h"
#include "bpf/stacks/split_stack.h"
#include "bpf/stacks/uretprobes.h"

/* How far to search for a signal frame. The vector registers in one take up to 12 KiB. */
#define SIGNAL_FRAME_WORDS 2048
/* In stack_t, from ss_sp to ss_size. */
#define SS_SP_TO_SIZE 16
#define RED_ZONE_BYTES 128
#define CHUNK_WORDS (PMUD_CHUNK_BYTES / sizeof(__u64))

/* A thread's working memory for copying its stack. */
struct copy {
	/* The record that is being sent. Its address is how far the copy has come. */
	struct pmud_chunk chunk;
	__u64 end;	    /* where the copy stops */
	__u64 budget_bytes; /* how much more of the ring it may use */
	__u64 word;	    /* the buffer for user_word */
	__u64 older_sp;	    /* if not 0, the callers' frames continue there, on another stack */
	__u64 segment;	    /* the current segment of a split stack, or 0 */
	struct return_instance *next_instance;
	/* The hashes of the chunks that were sent last, indexed by their address. */
	__u64 sent_hashes[PMUD_REMEMBERED_CHUNKS];
};

_Static_assert(sizeof(struct copy) < MAX_STORAGE_BYTES, "too large for task storage");

WORKING_STORAGE(stack_copies, struct copy);

/* The programs of --why cannot allocate, and cannot be preempted. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct copy);
} scheduler_copies SEC(".maps");

static __always_inline struct copy *own_copy(void)
{
	__u32 zero = 0;

	if (config.runs_in_scheduler)
		return bpf_map_lookup_elem(&scheduler_copies, &zero);
	return own_storage(&stack_copies);
}

static __always_inline __u64 round_down_to_chunk(__u64 address)
{
	return address & ~(PMUD_CHUNK_BYTES - 1ULL);
}

/*
 * The period is part of the hash, so each chunk is sent in full again in each period. Two chains of
 * hashing run side by side, because each multiplication has to wait for the one before it.
 */
static __noinline __u64 hash_chunk(const struct pmud_chunk *chunk)
{
	__u64 period = chunk->time_ns / PMUD_CHUNK_PERIOD_NS;
	__u64 even = pmud_mix(chunk->tid, period << 32);
	__u64 odd = pmud_mix(0, chunk->address);

	for (__u32 i = 0; i < CHUNK_WORDS; i += 2) {
		even = pmud_mix(even, chunk->words[i]);
		odd = pmud_mix(odd, chunk->words[i + 1]);
	}
	return pmud_mix(pmud_mix(0, even), odd);
}

/* Returns false if the ring or the budget has no room for it. */
static __always_inline bool send_stack_chunk(struct copy *copy)
{
	struct pmud_chunk *chunk = &copy->chunk;
	__u64 index = chunk->address / PMUD_CHUNK_BYTES % PMUD_REMEMBERED_CHUNKS;
	__u64 bytes = sizeof(*chunk);
	long error;

	chunk->hash = hash_chunk(chunk);
	chunk->type = PMUD_RECORD_CHUNK;
	/* The verifier does not know the range of a remainder, so this check has to stay. */
	barrier_var(index);
	if (index >= PMUD_REMEMBERED_CHUNKS)
		return false;
	if (copy->sent_hashes[index] == chunk->hash) {
		chunk->type = PMUD_RECORD_SAME_CHUNK;
		bytes -= PMUD_CHUNK_BYTES;
	}
	if (bytes > copy->budget_bytes)
		return false;
	error = bpf_ringbuf_output(&ring, chunk, bytes, BPF_RB_NO_WAKEUP);
	if (error)
		return false;
	copy->sent_hashes[index] = chunk->hash;
	copy->budget_bytes -= bytes;
	return true;
}

/*
 * Puts the return address that the next uretprobe has replaced back into the chunk, if it belongs
 * there. The innermost uretprobe comes first, so each trampoline gets the address of its own.
 */
static long restore_return_address(__u64 index, struct copy **ref)
{
	struct copy *copy = *ref;
	struct return_instance *instance = copy->next_instance;
	__u64 *words = copy->chunk.words;
	__u64 entry_offset; /* from the chunk to the stack pointer at the call's entry */

	if (!instance)
		return LOOP_STOP;
	copy->next_instance = BPF_CORE_READ(instance, next);
	copy->word = BPF_CORE_READ(instance, orig_ret_vaddr);
	entry_offset = BPF_CORE_READ(instance, stack) - copy->chunk.address;
	if (PMUD_HAS_LINK && entry_offset <= PMUD_MAX_COPY_BYTES) {
		__u64 trampoline = trampoline_address();

		/* The function may have saved its link register anywhere in its frame. */
		for (__u64 i = 0; i < CHUNK_WORDS && i * sizeof(__u64) < entry_offset; i++) {
			if (without_signature(words[i]) == trampoline)
				words[i] = copy->word;
		}
	} else if (!PMUD_HAS_LINK && entry_offset < PMUD_CHUNK_BYTES) {
		__u64 *saved;

		barrier_var(entry_offset);
		saved = &words[entry_offset / sizeof(__u64) % CHUNK_WORDS];
		if (is_trampoline(*saved))
			*saved = copy->word;
	}
	return LOOP_CONTINUE;
}

/*
 * Moves the copy on to the previous segment of a split stack. Returns false if there is none. After
 * the oldest segment, the frames continue at copy->older_sp, on the thread's ordinary stack.
 */
static __noinline bool enter_older_segment(struct copy *copy)
{
	if (!copy->segment)
		return false;
	copy->older_sp = user_word(&copy->word, copy->segment + SEGMENT_OLD_SP);
	copy->segment = user_word(&copy->word, copy->segment + SEGMENT_PREVIOUS);
	if (!copy->segment)
		return false;
	copy->chunk.address = round_down_to_chunk(copy->older_sp);
	copy->end = end_of_segment(&copy->word, copy->segment);
	copy->older_sp = 0;
	return true;
}

static long copy_next_chunk(__u64 index, struct copy **ref)
{
	struct copy *copy = *ref;
	struct pmud_chunk *chunk = &copy->chunk;
	long error;

	if (chunk->address >= copy->end) {
		if (!enter_older_segment(copy))
			return LOOP_STOP;
	}
	error = bpf_probe_read_user(chunk->words, PMUD_CHUNK_BYTES, (void *)chunk->address);
	if (!error) {
		copy->next_instance = first_return_instance();
		bpf_loop(MAX_URETPROBES, restore_return_address, ref, 0);
		if (!send_stack_chunk(copy))
			return LOOP_STOP;
	}
	chunk->address += PMUD_CHUNK_BYTES;
	return LOOP_CONTINUE;
}

/* Makes the copy stop at `address`, if that is ahead of it and sooner than its present end. */
static __noinline void limit_copy(struct copy *copy, __u64 address)
{
	if (address > copy->chunk.address && address < copy->end)
		copy->end = address;
}

static long limit_copy_to_vma(struct task_struct *task, struct vm_area_struct *vma,
			      struct copy **ref)
{
	limit_copy(*ref, vma->vm_end);
	return 0;
}

static __always_inline __u64 end_of_alternate_stack(const struct task_struct *task)
{
	return kernel_field(task, sas_ss_sp) + kernel_field(task, sas_ss_size);
}

static __always_inline bool is_on_alternate_stack(const struct task_struct *task, __u64 sp)
{
	return sp - kernel_field(task, sas_ss_sp) < kernel_field(task, sas_ss_size);
}

/*
 * Copies from `sp` to the top of its stack. The kernel does not know where that is, so the copy
 * stops at the nearest of the things that can lie above a stack. It is global so that the verifier
 * checks it only once.
 */
__noinline int copy_to_top(__u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct copy *copy = own_copy();
	struct copy *ref = copy;

	if (!copy)
		return 0;
	copy->chunk.address = sp;
	copy->end = ~0ULL;
	/* argv lies above the main stack, and a thread's TLS above that thread's stack. */
	limit_copy(copy, kernel_subfield(task, mm, start_stack) + sizeof(__u64));
	limit_copy(copy, thread_pointer(task));
	if (is_on_alternate_stack(task, sp))
		limit_copy(copy, end_of_alternate_stack(task));
	if (copy->segment)
		limit_copy(copy, end_of_segment(&copy->word, copy->segment));
	/* To find a mapping takes the process's lock, which the scheduler's hooks must not do. */
	if (config.runs_in_scheduler)
		limit_copy(copy, sp + PMUD_MAX_EVENT_COPY_BYTES);
	else
		bpf_find_vma(task, sp, limit_copy_to_vma, &ref, 0);

	/* The rules of an epilogue may still point at saved registers below sp. */
	copy->chunk.address = round_down_to_chunk(sp - RED_ZONE_BYTES);
	bpf_loop(PMUD_MAX_COPY_BYTES / PMUD_CHUNK_BYTES, copy_next_chunk, &ref, 0);
	return 0;
}

/*
 * Searches an alternate signal stack from its top for the outermost signal frame, which has the
 * stack pointer of the interrupted code. The frame is known by its uc_stack, which holds the
 * address and the size of the alternate stack.
 */
static long search_for_signal_frame(__u64 index, struct copy **ref)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct copy *copy = *ref;
	__u64 top = end_of_alternate_stack(task) & ~7ULL;
	__u64 uc_stack = top - UC_STACK_TO_SP - index * sizeof(__u64);

	if (user_word(&copy->word, uc_stack) != kernel_field(task, sas_ss_sp) ||
	    user_word(&copy->word, uc_stack + SS_SP_TO_SIZE) != kernel_field(task, sas_ss_size))
		return LOOP_CONTINUE;
	copy->older_sp = user_word(&copy->word, uc_stack + UC_STACK_TO_SP);
	return LOOP_STOP;
}

/*
 * An eighth of the ring is reserved for hits, and one copy takes at most half of what else is free.
 * So a burst cuts stacks short before it loses hits.
 */
static __always_inline __u64 copy_budget_bytes(void)
{
	__u64 unavailable = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + config.ring_bytes / 8;

	return unavailable < config.ring_bytes ? (config.ring_bytes - unavailable) / 2 : 0;
}

/* Sends the current thread's stack. The daemon matches it to its hit by `tid` and `time_ns`. */
__noinline int copy_stack(__u32 tid, __u64 time_ns, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct copy *copy = own_copy();
	struct copy *ref = copy;

	if (!copy)
		return 0;
	copy->chunk.tid = tid;
	copy->chunk.cpu = bpf_get_smp_processor_id();
	copy->chunk.time_ns = time_ns;
	copy->budget_bytes = copy_budget_bytes();
	copy->older_sp = 0;
	copy->segment = segment_around(&copy->word, sp);
	copy_to_top(sp);
	copy->segment = 0;

	/* After a split stack or a signal handler's stack, the frames continue on another one. */
	if (is_on_alternate_stack(task, sp))
		bpf_loop(SIGNAL_FRAME_WORDS, search_for_signal_frame, &ref, 0);
	if (copy->older_sp)
		copy_to_top(copy->older_sp);
	return 0;
}

#endif
