/*
 * Declares the few kernel constants and fields that the programs use, in place of a vmlinux.h.
 *
 * libbpf finds the fields' real offsets at load time (CO-RE), so the build needs neither kernel
 * headers nor the build machine's BTF. A type whose name has a ___suffix is the form that the same
 * type has in an older kernel.
 */
#ifndef PMUD_BPF_KERNEL_H
#define PMUD_BPF_KERNEL_H

#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

#include "abi/bpf/records.h"
#include "abi/bpf/settings.h"
#include "abi/bpf/threads.h"

#define ENOENT 2
#define EBUSY 16
#define EEXIST 17
#define MAX_ERRNO 4095
#define VM_READ 0x1
#define VM_EXEC 0x4
#define SIGNAL_GROUP_EXIT 0x4
#define SIGTRAP 5
#define EXIT_SIGNAL_MASK 0x7f
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define TASK_STOPPED_BIT 0x4
#define TASK_TRACED_BIT 0x8
#define BINPRM_FLAGS_ENFORCE_NONDUMP 0x1

#define NS_PER_SECOND 1000000000LL

/* What a callback of bpf_loop or bpf_for_each_map_elem returns. */
#define LOOP_CONTINUE 0
#define LOOP_STOP 1

#define compiler_barrier() asm volatile("" ::: "memory")
#define read_once(x) (*(const volatile typeof(x) *)&(x))

/* The build for older kernels has its own form of the names below. See probe_fallback.bpf.c. */
#ifndef IS_FALLBACK
#define IS_FALLBACK 0

#define atomic_add(x, n) ((void)__sync_fetch_and_add(&(x), n))
#define fetch_and_add(x, n) __sync_fetch_and_add(&(x), n)
#define compare_and_swap(x, expected, wanted) __sync_val_compare_and_swap(&(x), expected, wanted)
#define store_after_all_else(x, value) ((void)__sync_lock_test_and_set(&(x), value))

/* Reads a field of one of the kernel's structs. */
#define kernel_field(pointer, field) ((pointer)->field)
#define copy_comm(to, task)                                                                        \
	__builtin_memcpy(to, __builtin_assume_aligned((task)->comm, 8), PMUD_COMM_BYTES)

/* The first line of a global function, for each of its pointers into the thread's storage. */
#define FIND_AGAIN(argument)
/* The fallback's loops nest more functions, so it inlines these to stay within the 8 allowed. */
#define __noinline_if_room __noinline
#endif

/* Reads pointer->first->second. */
#define kernel_subfield(pointer, first, second) kernel_field(kernel_field(pointer, first), second)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct timespec64 {
	long long tv_sec;
	long tv_nsec;
};

struct super_block {
	__u32 s_dev;
};

struct inode {
	struct super_block *i_sb;
	unsigned long i_ino;
	long long i_size;
	__u32 i_generation;
	long long i_mtime_sec;
	__u32 i_mtime_nsec;
};

struct inode___6_7 {
	struct timespec64 __i_mtime;
};

struct inode___6_1 {
	struct timespec64 i_mtime;
};

struct file {
	struct inode *f_inode;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	unsigned long vm_flags;
	unsigned long vm_pgoff;
	struct file *vm_file;
};

struct seqcount {
	unsigned int sequence;
};

/* The page of a process where the kernel single-steps. It begins with the uretprobe trampoline. */
struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

/* A return address that a uretprobe has replaced, and the stack pointer at that call's entry. */
struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	struct return_instance *return_instances;
	unsigned int depth;
};

struct mm_struct {
	struct uprobes_state uprobes_state;
	unsigned long start_stack;
	unsigned long start_code;
	struct seqcount mm_lock_seq;
};

struct mm_struct___6_4 {
	int mm_lock_seq;
};

struct upid {
	int nr;
	void *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct signal_struct {
	struct {
		int counter;
	} live;
	unsigned int flags;
	int group_exit_code;
};

struct linux_binprm {
	unsigned int secureexec : 1;
	unsigned int interp_flags;
};

typedef struct {
	__u32 val;
} kuid_t;

struct cred {
	kuid_t uid;
	kuid_t suid;
	kuid_t euid;
};

struct task_struct {
	int pid;
	int tgid;
	unsigned int flags;
	__u64 start_time;
	unsigned int __state;
	int on_cpu;
	unsigned int in_iowait : 1;
	char comm[PMUD_COMM_BYTES];
	__u64 self_exec_id;
	unsigned long sas_ss_sp;
	unsigned long sas_ss_size;

	struct mm_struct *mm;
	const struct cred *real_cred;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct task_struct *group_leader;
	struct task_struct *real_parent;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

#pragma clang attribute pop

#endif
