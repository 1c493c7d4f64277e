/*
 * Identifies the content of a mapped file by one number, its file version.
 *
 * Unwind rules and the destinations of tail calls are facts about a file, so their tables are keyed
 * by file version and offset. The version is a hash of the inode's identity, size and modification
 * time. A file that is overwritten gets a new one, so what was known of its old code is not used.
 */
#ifndef PMUD_BPF_STACKS_FILE_VERSION_H
#define PMUD_BPF_STACKS_FILE_VERSION_H

#include "bpf/session.h"

/*
 * The versions of the probed files. The daemon keeps one here for as long as it knows that the
 * content is unchanged, so a new time alone, as from `touch`, does not change it.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_KEPT_VERSIONS);
	__type(key, __u64); /* the inode's address */
	__type(value, __u64);
} kept_versions SEC(".maps");

#define TIME_NS(inode, seconds, ns)                                                                \
	((__u64)kernel_field(inode, seconds) * NS_PER_SECOND + kernel_field(inode, ns))

/* The kernel has had three forms of this field. */
static __always_inline __u64 modified_ns(struct inode *inode)
{
	struct inode___6_7 *in_6_7 = (void *)inode;
	struct inode___6_1 *in_6_1 = (void *)inode;

	if (bpf_core_field_exists(inode->i_mtime_sec))
		return TIME_NS(inode, i_mtime_sec, i_mtime_nsec);
	if (bpf_core_field_exists(in_6_7->__i_mtime))
		return TIME_NS(in_6_7, __i_mtime.tv_sec, __i_mtime.tv_nsec);
	return TIME_NS(in_6_1, i_mtime.tv_sec, i_mtime.tv_nsec);
}

static __always_inline __u64 file_version(struct inode *inode)
{
	__u64 inode_address = (__u64)inode;
	const __u64 *kept = bpf_map_lookup_elem(&kept_versions, &inode_address);
	__u64 hash;

	if (kept)
		return *kept;
	hash = pmud_mix(0, kernel_field(inode, i_ino));
	hash = pmud_mix(hash, (__u64)kernel_subfield(inode, i_sb, s_dev) << 32 |
				      kernel_field(inode, i_generation));
	hash = pmud_mix(hash, kernel_field(inode, i_size));
	return pmud_mix(hash, modified_ns(inode));
}

static long store_file_identity(struct task_struct *task, struct vm_area_struct *vma, void *unused)
{
	struct file *file = vma->vm_file;

	if (file) {
		state.file_version = file_version(kernel_field(file, f_inode));
		state.file_inode = (__u64)kernel_field(file, f_inode);
	}
	return 0;
}

/*
 * The daemon maps a file and runs this on the address. It learns the version that hits will
 * compute, and the inode that probes will sit on. stat() would not do, because under overlayfs it
 * describes another inode.
 */
SEC("raw_tp")
int read_version(struct bpf_raw_tracepoint_args *ctx)
{
	return bpf_find_vma(bpf_get_current_task_btf(), ctx->args[0], store_file_identity, NULL, 0);
}

#endif
