/*
 * Sends the part of a stack that is in use to the daemon, in chunks. A chunk that cannot be read is
 * left out: the thread never touched it, so no return address is there.
 */
#ifndef PMUD_BPF_STACK_COPY_H
#define PMUD_BPF_STACK_COPY_H

#include "scratch.h"

/* The vector registers in a signal frame take up to 12 KiB. */
#define SIGNAL_FRAME_WORDS 2048

static long copy_chunk(__u64 index, struct scratch **ref)
{
	struct scratch *s = *ref;
	struct pmud_chunk *chunk;

	if (s->copy.next >= s->copy.end || s->copy.budget < PMUD_CHUNK_BYTES)
		return 1;
	chunk = bpf_ringbuf_reserve(&ring, sizeof(*chunk), 0);
	if (!chunk)
		return 1;
	chunk->type = PMUD_RECORD_CHUNK;
	chunk->tid = s->hit.tid;
	chunk->time_ns = s->hit.time_ns;
	chunk->address = s->copy.next;
	if (bpf_probe_read_user(chunk->bytes, PMUD_CHUNK_BYTES, (void *)s->copy.next))
		bpf_ringbuf_discard(chunk, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(chunk, BPF_RB_NO_WAKEUP);
	s->copy.next += PMUD_CHUNK_BYTES;
	s->copy.budget -= PMUD_CHUNK_BYTES;
	return 0;
}

static __always_inline void end_copy_by(struct copy *copy, __u64 address)
{
	if (address > copy->next && address < copy->end)
		copy->end = address;
}

static long end_copy_with_vma(struct task_struct *task, struct vm_area_struct *vma,
			      struct scratch **ref)
{
	end_copy_by(&(*ref)->copy, vma->vm_end);
	return 0;
}

/* Copies from `sp` up to whichever comes first of the things that can lie above a stack. */
static __noinline void copy_segment(struct scratch *s, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *ref = s;

	s->copy.next = sp;
	s->copy.end = ~0ULL;
	end_copy_by(&s->copy, task->mm->start_stack + sizeof(__u64));
	end_copy_by(&s->copy, thread_pointer(task));
	if (sp - task->sas_ss_sp < task->sas_ss_size)
		end_copy_by(&s->copy, task->sas_ss_sp + task->sas_ss_size);
	bpf_find_vma(task, sp, end_copy_with_vma, &ref, 0);

	/* An epilogue's rules may still point at saved registers in the red zone, below sp. */
	s->copy.next = (sp - 128) & ~(PMUD_CHUNK_BYTES - 1ULL);
	bpf_loop(PMUD_MAX_COPY_BYTES / PMUD_CHUNK_BYTES, copy_chunk, &ref, 0);
}

/* The first signal frame on an alternate stack is the highest place that describes that stack. */
static long find_signal_frame(__u64 index, struct scratch **ref)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct copy *copy = &(*ref)->copy;
	__u64 at = ((task->sas_ss_sp + task->sas_ss_size) & ~7ULL) - UC_STACK_TO_SP - index * 8;

	bpf_probe_read_user(&copy->words[0], sizeof(__u64), (void *)at);
	if (copy->words[0] != task->sas_ss_sp)
		return 0;
	bpf_probe_read_user(&copy->words[1], sizeof(__u64), (void *)at + 2 * sizeof(__u64));
	if (copy->words[1] != task->sas_ss_size)
		return 0;
	bpf_probe_read_user(&copy->interrupted_sp, sizeof(__u64), (void *)at + UC_STACK_TO_SP);
	return 1;
}

/* A hit takes at most half of the free room, so that a burst cuts stacks before it loses hits. */
static __always_inline __u64 copy_budget(void)
{
	__u64 kept = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + config.ring_bytes / 8;
	__u64 budget = kept < config.ring_bytes ? (config.ring_bytes - kept) / 2 : 0;

	return budget < PMUD_MAX_COPY_BYTES ? budget : PMUD_MAX_COPY_BYTES;
}

static __noinline void copy_stack(struct scratch *s, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *ref = s;

	s->copy.budget = copy_budget();
	copy_segment(s, sp);
	if (sp - task->sas_ss_sp >= task->sas_ss_size)
		return;

	/* This is a handler on an alternate stack, and the rest of the frames are elsewhere. */
	s->copy.interrupted_sp = 0;
	bpf_loop(SIGNAL_FRAME_WORDS, find_signal_frame, &ref, 0);
	if (s->copy.interrupted_sp)
		copy_segment(s, s->copy.interrupted_sp);
}

#endif
