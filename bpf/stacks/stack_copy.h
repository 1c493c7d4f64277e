/*
 * Sends the part of a stack that is in use to the daemon, in chunks. A chunk that cannot be read is
 * left out: the thread never touched it, so no return address is there.
 *
 * Until the rules are taught, a hot probe would send over a gigabyte a second. But from one hit to
 * the next only the innermost frames change, so a chunk that the daemon already has is just named.
 */
#ifndef PMUD_BPF_STACK_COPY_H
#define PMUD_BPF_STACK_COPY_H

#include "bpf/stacks/split_stack.h"
#include "bpf/stacks/uretprobes.h"

/* The vector registers in a signal frame take up to 12 KiB. */
#define SIGNAL_FRAME_WORDS 2048
#define RED_ZONE_BYTES 128
#define REMEMBERED_CHUNKS 768
#define CHUNK_WORDS (PMUD_CHUNK_BYTES / sizeof(__u64))

struct copy {
	struct pmud_chunk chunk;
	__u64 end;
	__u64 budget;
	__u64 word;
	__u64 older_sp; /* where the frames go on, on another stack */
	__u64 segment;	/* of a split stack, or 0 */
	struct return_instance *instance;
	__u64 sent_hashes[REMEMBERED_CHUNKS];
};

_Static_assert(sizeof(struct copy) < MAX_STORAGE_BYTES, "");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct copy);
} copies SEC(".maps");

/* Two chains, because a multiplication has to wait for the one before. */
static __noinline __u64 hash_chunk(const struct pmud_chunk *chunk)
{
	__u64 even = pmud_mix(chunk->tid, chunk->time_ns / PMUD_CHUNK_PERIOD_NS << 32);
	__u64 odd = pmud_mix(0, chunk->address);

	for (__u32 i = 0; i < CHUNK_WORDS; i += 2) {
		even = pmud_mix(even, chunk->words[i]);
		odd = pmud_mix(odd, chunk->words[i + 1]);
	}
	return pmud_mix(pmud_mix(0, even), odd);
}

static __always_inline bool send_chunk(struct copy *copy)
{
	struct pmud_chunk *chunk = &copy->chunk;
	__u64 slot = chunk->address / PMUD_CHUNK_BYTES % REMEMBERED_CHUNKS;
	__u64 bytes = sizeof(*chunk);

	chunk->hash = hash_chunk(chunk);
	chunk->type = PMUD_RECORD_CHUNK;
	/* The verifier does not know what a remainder can be. */
	barrier_var(slot);
	if (slot >= REMEMBERED_CHUNKS)
		return false;
	if (copy->sent_hashes[slot] == chunk->hash) {
		chunk->type = PMUD_RECORD_SAME_CHUNK;
		bytes -= PMUD_CHUNK_BYTES;
	}
	if (bytes > copy->budget || bpf_ringbuf_output(&ring, chunk, bytes, BPF_RB_NO_WAKEUP))
		return false;
	copy->sent_hashes[slot] = chunk->hash;
	copy->budget -= bytes;
	return true;
}

/* The innermost instance comes first, so each trampoline goes to the one that owns it. */
static long mend_words(__u64 index, struct copy **ref)
{
	struct copy *copy = *ref;
	struct return_instance *instance = copy->instance;
	__u64 inside, *words = copy->chunk.words;

	if (!instance)
		return 1;
	copy->instance = BPF_CORE_READ(instance, next);
	copy->word = BPF_CORE_READ(instance, orig_ret_vaddr);
	inside = BPF_CORE_READ(instance, stack) - copy->chunk.address;
	if (PMUD_HAS_LINK && inside <= PMUD_MAX_COPY_BYTES) {
		__u64 trampoline = trampoline_address();

		for (__u64 i = 0; i < CHUNK_WORDS && i * sizeof(__u64) < inside; i++) {
			if (without_signature(words[i]) == trampoline)
				words[i] = copy->word;
		}
	} else if (!PMUD_HAS_LINK && inside < PMUD_CHUNK_BYTES) {
		barrier_var(inside);
		words += inside / sizeof(__u64) % CHUNK_WORDS;
		if (is_trampoline(*words))
			*words = copy->word;
	}
	return 0;
}

/* Returns false if there is none. The frames then go on in the thread's ordinary stack. */
static __noinline bool enter_older_segment(struct copy *copy)
{
	if (!copy->segment)
		return false;
	copy->older_sp = user_word(&copy->word, copy->segment + SEGMENT_OLD_SP);
	copy->segment = user_word(&copy->word, copy->segment + SEGMENT_PREVIOUS);
	if (!copy->segment)
		return false;
	copy->chunk.address = copy->older_sp & ~(PMUD_CHUNK_BYTES - 1ULL);
	copy->end = end_of_segment(&copy->word, copy->segment);
	copy->older_sp = 0;
	return true;
}

static long copy_chunk(__u64 index, struct copy **ref)
{
	struct copy *copy = *ref;
	struct pmud_chunk *chunk = &copy->chunk;

	if (chunk->address >= copy->end && !enter_older_segment(copy))
		return 1;
	if (!bpf_probe_read_user(chunk->words, PMUD_CHUNK_BYTES, (void *)chunk->address)) {
		/* Puts back the return addresses that uretprobes have replaced. */
		copy->instance = first_return_instance();
		bpf_loop(MAX_URETPROBES, mend_words, ref, 0);
		if (!send_chunk(copy))
			return 1;
	}
	chunk->address += PMUD_CHUNK_BYTES;
	return 0;
}

static __noinline void end_copy_by(struct copy *copy, __u64 address)
{
	if (address > copy->chunk.address && address < copy->end)
		copy->end = address;
}

static long end_copy_with_vma(struct task_struct *task, struct vm_area_struct *vma,
			      struct copy **ref)
{
	end_copy_by(*ref, vma->vm_end);
	return 0;
}

/*
 * Copies from `sp` up to whichever comes first of the things that can lie above a stack. It is
 * global so that the verifier checks it once, not once for each way to get here.
 */
__noinline int copy_segment(__u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct copy *copy = own_storage(&copies);
	struct copy *ref = copy;

	if (!copy)
		return 0;
	copy->chunk.address = sp;
	copy->end = ~0ULL;
	end_copy_by(copy, task->mm->start_stack + sizeof(__u64));
	end_copy_by(copy, thread_pointer(task));
	if (sp - task->sas_ss_sp < task->sas_ss_size)
		end_copy_by(copy, task->sas_ss_sp + task->sas_ss_size);
	if (copy->segment)
		end_copy_by(copy, end_of_segment(&copy->word, copy->segment));
	bpf_find_vma(task, sp, end_copy_with_vma, &ref, 0);

	/* An epilogue's rules may still point at saved registers below sp. */
	copy->chunk.address = (sp - RED_ZONE_BYTES) & ~(PMUD_CHUNK_BYTES - 1ULL);
	bpf_loop(PMUD_MAX_COPY_BYTES / PMUD_CHUNK_BYTES, copy_chunk, &ref, 0);
	return 0;
}

/* The first signal frame on an alternate stack is the highest place that describes that stack. */
static long find_signal_frame(__u64 index, struct copy **ref)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct copy *copy = *ref;
	__u64 at = ((task->sas_ss_sp + task->sas_ss_size) & ~7ULL) - UC_STACK_TO_SP - index * 8;

	if (user_word(&copy->word, at) != task->sas_ss_sp ||
	    user_word(&copy->word, at + 2 * sizeof(__u64)) != task->sas_ss_size)
		return 0;
	copy->older_sp = user_word(&copy->word, at + UC_STACK_TO_SP);
	return 1;
}

/* A hit takes at most half of the free room, so that a burst cuts stacks before it loses hits. */
static __always_inline __u64 copy_budget(void)
{
	__u64 kept = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + config.ring_bytes / 8;

	return kept < config.ring_bytes ? (config.ring_bytes - kept) / 2 : 0;
}

/* A link register that holds a trampoline is the innermost uretprobe's. */
static __always_inline void mend_link(__u64 *registers)
{
	if (PMUD_HAS_LINK && registers[PMUD_REG_LINK] &&
	    is_trampoline(without_signature(registers[PMUD_REG_LINK]))) {
		struct return_instance *instance = first_return_instance();

		registers[PMUD_REG_LINK] = BPF_CORE_READ(instance, orig_ret_vaddr);
	}
}

__noinline int copy_stack(__u32 tid, __u64 time_ns, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct copy *copy = own_storage(&copies);
	struct copy *ref = copy;

	if (!copy)
		return 0;
	copy->chunk.tid = tid;
	copy->chunk.time_ns = time_ns;
	copy->budget = copy_budget();
	copy->older_sp = 0;
	copy->segment = segment_around(&copy->word, sp);
	copy_segment(sp);
	copy->segment = 0;

	/* In a handler on an alternate stack, the rest of the frames are elsewhere too. */
	if (sp - task->sas_ss_sp < task->sas_ss_size)
		bpf_loop(SIGNAL_FRAME_WORDS, find_signal_frame, &ref, 0);
	if (copy->older_sp)
		copy_segment(copy->older_sp);
	return 0;
}

#endif
