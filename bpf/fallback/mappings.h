/*
 * Finds the mapping around an address of the current process, without the bpf_find_vma of Linux
 * 5.17.
 *
 * A program cannot take the lock on the mappings, so this searches the kernel's tree without it.
 * Every read is one that may fail, so that does no harm. But another thread may change the tree
 * meanwhile, so the result is checked, and any doubt gives EBUSY, as the helper does.
 */
#ifndef PMUD_BPF_FALLBACK_MAPPINGS_H
#define PMUD_BPF_FALLBACK_MAPPINGS_H

#include "bpf/session.h"

#define RWSEM_WRITER_BIT 0x1
/* That is enough for a million mappings. */
#define MAX_RED_BLACK_DEPTH 40
#define MAX_MAPLE_DEPTH 8

/* A pointer to a node of a maple tree has the node's type in its low bits. */
#define MAPLE_TAG_MASK 0xffULL
#define MAPLE_TYPE(node) ((node) >> 3 & 0xf)
#define MAPLE_LEAF 1
#define MAPLE_NODE_WITH_GAPS 3
#define MAPLE_PIVOTS 15
#define MAPLE_PIVOTS_WITH_GAPS 9

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rb_node {
	struct rb_node *rb_right;
	struct rb_node *rb_left;
};

struct vm_area_struct___fallback {
	struct mm_struct *vm_mm;
	struct rb_node vm_rb;
};

struct mm_struct___fallback {
	struct rb_root {
		struct rb_node *rb_node;
	} mm_rb;
	struct maple_tree {
		void *ma_root;
	} mm_mt;
	struct rw_semaphore {
		struct {
			long counter;
		} count;
	} mmap_lock;
	int map_count;
};

#pragma clang attribute pop

/* What a callback gets in place of the kernel's struct. */
struct mapping {
	unsigned long vm_start;
	unsigned long vm_end;
	unsigned long vm_flags;
	unsigned long vm_pgoff;
	struct file *vm_file;

	/* What search_mappings leaves for check_found_mapping. */
	__u64 sought;
	struct vm_area_struct *vma;
	int count_before;
};

WORKING_STORAGE(found_mappings, struct mapping);

static __always_inline struct mm_struct___fallback *current_mm(void)
{
	return (void *)kernel_field(bpf_get_current_task_btf(), mm);
}

static __always_inline __u64 kernel_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline struct vm_area_struct *search_red_black_tree(__u64 address)
{
	struct rb_node *node = kernel_field(current_mm(), mm_rb.rb_node);

	for (int depth = 0; depth < MAX_RED_BLACK_DEPTH && node; depth++) {
		struct vm_area_struct *vma =
			(void *)node -
			bpf_core_field_offset(struct vm_area_struct___fallback, vm_rb);

		if (address < kernel_field(vma, vm_start))
			node = kernel_field(node, rb_left);
		else if (address >= kernel_field(vma, vm_end))
			node = kernel_field(node, rb_right);
		else
			return vma;
	}
	return NULL;
}

/*
 * Linux 6.1 has this tree in place of the other. After its first word, a node has its pivots and
 * then its slots. A pivot is the last address of its slot, and the unused ones are 0.
 */
static __always_inline struct vm_area_struct *search_maple_tree(__u64 address)
{
	__u64 node = (__u64)kernel_field(current_mm(), mm_mt.ma_root);

	for (int depth = 0; depth < MAX_MAPLE_DEPTH; depth++) {
		bool is_leaf = MAPLE_TYPE(node) == MAPLE_LEAF;
		__u64 bytes_of_pivots = sizeof(__u64) * (MAPLE_TYPE(node) == MAPLE_NODE_WITH_GAPS
								 ? MAPLE_PIVOTS_WITH_GAPS
								 : MAPLE_PIVOTS);
		__u64 pivot = (node & ~MAPLE_TAG_MASK) + sizeof(__u64);
		__u64 first_slot = pivot + bytes_of_pivots;

		for (int i = 0; i < MAPLE_PIVOTS && pivot < first_slot; i++) {
			/* An unused pivot wraps around, and so ends the search too. */
			if (kernel_word(pivot) - 1 >= address - 1)
				break;
			pivot += sizeof(__u64);
		}
		node = kernel_word(pivot + bytes_of_pivots);
		if (is_leaf)
			return (void *)node;
	}
	return NULL;
}

/* Returns how many mappings there are, or 0 while another thread is changing them. */
static __always_inline int count_settled_mappings(void)
{
	struct mm_struct___fallback *mm = current_mm();

	if (kernel_field(mm, mmap_lock.count.counter) & RWSEM_WRITER_BIT)
		return 0;
	return kernel_field(mm, map_count);
}

/* Returns false if `vma` has changed, or is no longer the mapping around `address`. */
static __always_inline bool copy_mapping(struct mapping *copy, struct vm_area_struct *vma,
					 __u64 address)
{
	copy->vm_start = kernel_field(vma, vm_start);
	copy->vm_end = kernel_field(vma, vm_end);
	copy->vm_flags = kernel_field(vma, vm_flags);
	copy->vm_pgoff = kernel_field(vma, vm_pgoff);
	copy->vm_file = kernel_field(vma, vm_file);
	if (address < copy->vm_start || address >= copy->vm_end)
		return false;
	if ((void *)kernel_field((struct vm_area_struct___fallback *)vma, vm_mm) != current_mm())
		return false;
	return copy->vm_start == kernel_field(vma, vm_start);
}

__noinline int search_mappings(__u64 address)
{
	struct mapping *found = own_storage(&found_mappings);

	if (!found)
		return 0;
	found->sought = address;
	found->count_before = count_settled_mappings();
	if (!found->count_before)
		return 0;
	if (bpf_core_field_exists(struct mm_struct___fallback, mm_rb))
		found->vma = search_red_black_tree(address);
	else
		found->vma = search_maple_tree(address);
	return 0;
}

__noinline int check_found_mapping(void)
{
	struct mapping *found = own_storage(&found_mappings);

	if (!found || !found->count_before)
		return -EBUSY;
	if (found->vma && !copy_mapping(found, found->vma, found->sought))
		return -EBUSY;
	if (count_settled_mappings() != found->count_before)
		return -EBUSY;
	return found->vma ? 0 : -ENOENT;
}

/*
 * Fills in the thread's entry of found_mappings. Returns 0, -ENOENT or -EBUSY.
 *
 * As one function this would need too large a frame, and the calls may go no deeper.
 */
static __always_inline int find_mapping(__u64 address)
{
	search_mappings(address);
	return check_found_mapping();
}

#define vm_area_struct mapping

#define bpf_find_vma(task, address, callback, context, flags)                                      \
	({                                                                                         \
		long search_error = find_mapping(address);                                         \
		struct mapping *found = search_error ? NULL : own_storage(&found_mappings);        \
                                                                                                   \
		if (found)                                                                         \
			callback(task, found, context);                                            \
		search_error;                                                                      \
	})

/*
 * No program can bring a page in before Linux 6.0. So a value that cannot be read although it is
 * mapped is counted, and the user is told.
 */
__noinline int is_mapped(__u64 address)
{
	const struct mapping *found = find_mapping(address) ? NULL : own_storage(&found_mappings);

	return found && found->vm_flags & VM_READ;
}

#endif
