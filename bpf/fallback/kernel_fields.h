/*
 * Reads the kernel's structs. Before Linux 5.11 a program gets the current task only as a number,
 * so each field takes a call of bpf_probe_read_kernel. A read through NULL gives 0.
 */
#ifndef PMUD_BPF_FALLBACK_KERNEL_FIELDS_H
#define PMUD_BPF_FALLBACK_KERNEL_FIELDS_H

#include "bpf/kernel.h"

#define MAX_CGROUP_LEVELS 64

/* Task storage needs this, on the kernels that have both. */
static __always_inline struct task_struct *typed_current_task(void)
{
	return bpf_get_current_task_btf();
}

#define bpf_get_current_task_btf() ((struct task_struct *)bpf_get_current_task())

/* The pointer is worked out first, or else libbpf would relocate the code that gives it too. */
#define kernel_field(pointer, field)                                                               \
	({                                                                                         \
		__auto_type holder = (pointer);                                                    \
		BPF_CORE_READ(holder, field);                                                      \
	})

#define copy_comm(to, task) bpf_core_read(to, PMUD_COMM_BYTES, &(task)->comm)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct task_struct___fallback {
	struct css_set *cgroups;
	void *stack;
};

#pragma clang attribute pop

static __always_inline struct task_struct___fallback *rest_of_current_task(void)
{
	return (void *)bpf_get_current_task();
}

/* Returns the id of the current thread's cgroup or of its ancestor at `level`, or else 0. */
__noinline __u64 ancestor_cgroup_id(int level)
{
	struct cgroup *cgroup = kernel_subfield(rest_of_current_task(), cgroups, dfl_cgrp);

	for (int i = 0; i < MAX_CGROUP_LEVELS && kernel_field(cgroup, level) > level; i++)
		cgroup = kernel_subfield(cgroup, self.parent, cgroup);
	return kernel_field(cgroup, level) == level ? kernel_subfield(cgroup, kn, id) : 0;
}

#define bpf_get_current_ancestor_cgroup_id(level) ancestor_cgroup_id(level)

#endif
