/*
 * Turns a code address of the current process into a file and an offset, which is what unwind rules
 * are keyed by.
 *
 * The answer comes from the kernel's own mappings at the time of the hit, so it cannot be out of
 * date. That lookup is slow, so a thread caches a few regions until its mappings change.
 */
#ifndef PMUD_BPF_STACKS_REGIONS_H
#define PMUD_BPF_STACKS_REGIONS_H

#include "bpf/stacks/file_version.h"
#include "bpf/stacks/scratch.h"

/* An exec starts the count of changes again, so it is part of the version. Bit 32 rules out 0. */
static __always_inline __u64 make_mappings_version(__u64 execs, __u32 changes)
{
	return execs << 33 | 1ULL << 32 | changes;
}

/*
 * Returns a number that changes whenever the mappings of the current process may have. It is 0
 * before Linux 6.4, which keeps no such count. Nothing can be cached from hit to hit there.
 */
static __always_inline __u64 mappings_version(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mm_struct *mm = task->mm;
	struct mm_struct___6_4 *in_6_4 = (void *)mm;

	if (bpf_core_field_exists(mm->mm_lock_seq.sequence))
		return make_mappings_version(task->self_exec_id, mm->mm_lock_seq.sequence);
	if (bpf_core_field_exists(in_6_4->mm_lock_seq))
		return make_mappings_version(task->self_exec_id, in_6_4->mm_lock_seq);
	return 0;
}

static __always_inline void forget_stale_regions(struct walk *walk)
{
	__u64 version = IS_FALLBACK ? 0 : mappings_version();

	/* The fallback's walk belongs to a CPU, so it may have served another process. */
	if (IS_FALLBACK)
		walk->python_number_plus_one = 0;
	/* A region that is cached already may be that of an interpreter that is new. */
	if (config.takes_python && version)
		version += (__u64)state.python_count << 56;
	if (version && version == walk->mappings_version)
		return;
	walk->mappings_version = version;
	walk->region.bytes = 0;
	for (int i = 0; i < CACHED_REGIONS; i++)
		walk->regions[i].bytes = 0;
}

static long store_region(struct task_struct *task, struct vm_area_struct *vma, struct walk **ref)
{
	struct region *region = &(*ref)->region;
	struct file *file = vma->vm_file;

	if (!file || !(vma->vm_flags & VM_EXEC))
		return 0;
	region->start = vma->vm_start;
	region->bytes = vma->vm_end - vma->vm_start;
	region->offset_minus_start = (vma->vm_pgoff << config.page_shift) - vma->vm_start;
	region->file_version = file_version(kernel_field(file, f_inode));
	return 0;
}

static __always_inline bool in_region(const struct region *region, __u64 address)
{
	return address - region->start < region->bytes;
}

/* Notes it if walk->region is the code of one of the session's interpreters. See python.h. */
__noinline int note_python(struct walk *walk)
{
	FIND_AGAIN(walk);
	const struct pmud_python *python;
	__u64 address;
	__u64 number;

	if (!walk)
		return 0;
	for (number = 0; number < PMUD_MAX_PYTHONS; number++) {
		if (state.pythons[number].file_version == walk->region.file_version)
			break;
	}
	if (number == PMUD_MAX_PYTHONS)
		return 0;
	python = &state.pythons[number % PMUD_MAX_PYTHONS];
	address = python->loop_offset - walk->region.offset_minus_start;
	if (!in_region(&walk->region, address))
		return 0;
	walk->python_number_plus_one = number + 1;
	walk->python_bias = address - python->loop_address;
	walk->python_execs = current_exec_id();
	return 0;
}

/*
 * Asks the kernel for the region that contains `address`. It fails if no file's code is there, and
 * also while another thread maps or unmaps, since bpf_find_vma does not wait for the lock.
 */
__noinline int look_up_region(struct walk *walk, __u64 address)
{
	FIND_AGAIN(walk);
	struct walk *ref = walk;
	__u64 oldest;

	if (!walk)
		return false;
	walk->region.bytes = 0;
	bpf_find_vma(bpf_get_current_task_btf(), address, store_region, &ref, 0);
	if (!walk->region.bytes)
		return false;
	if (config.takes_python && state.python_count)
		note_python(walk);
	oldest = walk->regions_added % CACHED_REGIONS;
	walk->regions_added++;
	walk->regions[oldest] = walk->region;
	return true;
}

/* Sets walk->region to the region that contains `address`, and returns whether there is one. */
static __always_inline bool find_region(struct walk *walk, __u64 address)
{
	/* Or else the compiler keeps the regions' address on the small BPF stack. */
	barrier_var(walk);
	for (int i = 0; i < CACHED_REGIONS; i++) {
		if (in_region(&walk->regions[i], address)) {
			walk->region = walk->regions[i];
			return true;
		}
	}
	return look_up_region(walk, address);
}

#endif
