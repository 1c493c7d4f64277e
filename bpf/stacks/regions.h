/*
 * Says which file, and where in it, an address of the current process lies. The answer comes from
 * the kernel's own mappings at the time of the hit, so it cannot be out of date.
 */
#ifndef PMUD_BPF_REGIONS_H
#define PMUD_BPF_REGIONS_H

#include "bpf/stacks/scratch.h"

static __always_inline __u64 modified_ns(struct inode *inode)
{
	struct inode___6_7 *middle = (void *)inode;
	struct inode___6_1 *old = (void *)inode;

	if (bpf_core_field_exists(inode->i_mtime_sec))
		return inode->i_mtime_sec * 1000000000ULL + inode->i_mtime_nsec;
	if (bpf_core_field_exists(middle->__i_mtime))
		return middle->__i_mtime.tv_sec * 1000000000ULL + middle->__i_mtime.tv_nsec;
	return old->i_mtime.tv_sec * 1000000000ULL + old->i_mtime.tv_nsec;
}

/* Of the probed files, for as long as the daemon knows that their content is unchanged. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_KEPT_VERSIONS);
	__type(key, __u64); /* the inode's address */
	__type(value, __u64);
} kept_versions SEC(".maps");

/*
 * Tells files apart, and one file from itself after it was overwritten. A new time alone, as from
 * `touch`, leaves a probed file its stamp.
 */
static __always_inline __u64 file_version(struct inode *inode)
{
	__u64 stamp = (__u64)inode;
	const __u64 *kept = bpf_map_lookup_elem(&kept_versions, &stamp);

	if (kept)
		return *kept;
	stamp = pmud_mix(0, inode->i_ino);
	stamp = pmud_mix(stamp, (__u64)inode->i_sb->s_dev << 32 | inode->i_generation);
	stamp = pmud_mix(stamp, inode->i_size);
	return pmud_mix(stamp, modified_ns(inode));
}

static long note_stamp(struct task_struct *task, struct vm_area_struct *vma, void *unused)
{
	struct file *file = vma->vm_file;

	if (file) {
		state.file_version = file_version(file->f_inode);
		state.file_inode = (__u64)file->f_inode;
	}
	return 0;
}

/*
 * The daemon maps a file and runs this on the address, to learn the stamp that hits will compute,
 * and the inode that probes will sit on.
 * stat() would not do: under overlayfs it describes another inode.
 */
SEC("raw_tp")
int stamp_file(struct bpf_raw_tracepoint_args *ctx)
{
	return bpf_find_vma(bpf_get_current_task_btf(), ctx->args[0], note_stamp, NULL, 0);
}

/* Changes whenever the mappings may have. 0 if the kernel keeps no such count (before 6.4). */
static __always_inline __u64 mappings_version(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mm_struct *mm = task->mm;
	struct mm_struct___6_4 *old = (void *)mm;

	if (bpf_core_field_exists(mm->mm_lock_seq.sequence))
		return task->self_exec_id << 33 | 1ULL << 32 | mm->mm_lock_seq.sequence;
	if (bpf_core_field_exists(old->mm_lock_seq))
		return task->self_exec_id << 33 | 1ULL << 32 | (__u32)old->mm_lock_seq;
	return 0;
}

static __always_inline void forget_stale_regions(struct walk *walk)
{
	__u64 version = mappings_version();

	if (version && version == walk->mappings_version)
		return;
	walk->mappings_version = version;
	walk->region.bytes = 0;
	for (int i = 0; i < REGIONS; i++)
		walk->regions[i].bytes = 0;
}

static long note_region(struct task_struct *task, struct vm_area_struct *vma, struct walk **ref)
{
	struct region *region = &(*ref)->region;
	struct file *file = vma->vm_file;

	if (!file || !(vma->vm_flags & VM_EXEC))
		return 0;
	region->start = vma->vm_start;
	region->bytes = vma->vm_end - vma->vm_start;
	region->offset_minus_start = (vma->vm_pgoff << config.page_shift) - vma->vm_start;
	region->file_version = file_version(file->f_inode);
	return 0;
}

static __always_inline bool in_region(const struct region *region, __u64 address)
{
	return address - region->start < region->bytes;
}

/* Makes walk->region the region of `address`. Fails too while another thread maps or unmaps. */
static __noinline bool enter_region(struct walk *walk, __u64 address)
{
	struct walk *ref = walk;

	for (int i = 0; i < REGIONS; i++) {
		if (in_region(&walk->regions[i], address)) {
			walk->region = walk->regions[i];
			return true;
		}
	}
	walk->region.bytes = 0;
	bpf_find_vma(bpf_get_current_task_btf(), address, note_region, &ref, 0);
	if (!walk->region.bytes)
		return false;
	walk->regions[walk->regions_added++ % REGIONS] = walk->region;
	return true;
}

#endif
