/*
 * Follows a call that leaves its function by a jump. If the exits of the target are probed, the
 * call goes on until one of them. If not, it ends here, and the daemon is asked to probe them.
 */
#ifndef PMUD_BPF_JUMPS_H
#define PMUD_BPF_JUMPS_H

#include "bpf/calls/table.h"
#include "bpf/stacks/regions.h"

#define EBUSY 16

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_JUMP_TARGETS);
	__type(key, __u64);
	__type(value, __u8); /* enum pmud_target_state */
} jump_targets SEC(".maps");

/* 0 if it cannot be read. */
static __always_inline __u64 target_of(struct thread *thread, const struct pmud_site *site)
{
	__u64 address = thread->registers[site->base % REGISTER_SLOTS] +
			thread->registers[site->index % REGISTER_SLOTS] * site->scale +
			site->displacement;

	return site->loads_target ? user_word(&thread->word, address) : address;
}

static long note_target(struct task_struct *task, struct vm_area_struct *vma, struct thread **ref)
{
	struct pmud_jump *jump = &(*ref)->jump;
	struct file *file = vma->vm_file;

	if (file && vma->vm_flags & VM_EXEC)
		jump->key = pmud_target_key(file_version(file->f_inode),
					    jump->address - vma->vm_start +
						    (vma->vm_pgoff << config.page_shift));
	return 0;
}

static __noinline void report_target(struct thread *thread)
{
	struct pmud_jump *jump = &thread->jump;
	__u8 reported = PMUD_TARGET_REPORTED;

	jump->type = PMUD_RECORD_JUMP;
	jump->pid = thread->pid;
	if (!bpf_map_update_elem(&jump_targets, &jump->key, &reported, BPF_NOEXIST) &&
	    !send_bytes(thread, jump, sizeof(*jump), true))
		bpf_map_delete_elem(&jump_targets, &jump->key);
}

/* What is known of the code at thread->jump.address. */
static __noinline enum pmud_jumped look_up_target(struct thread *thread, __u64 known_key)
{
	struct pmud_jump *jump = &thread->jump;
	struct thread *ref = thread;
	const __u8 *target;

	jump->key = known_key;
	/* It is busy while another thread maps or unmaps. */
	if (!known_key &&
	    bpf_find_vma(bpf_get_current_task_btf(), jump->address, note_target, &ref, 0) == -EBUSY)
		return PMUD_JUMPED_BLINDLY;
	if (!jump->key)
		return PMUD_JUMPED_NOWHERE;
	target = bpf_map_lookup_elem(&jump_targets, &jump->key);
	if (!target)
		report_target(thread);
	return target && *target == PMUD_TARGET_FOLLOWED ? PMUD_JUMPED_TO_FOLLOWED
							 : PMUD_JUMPED_NOWHERE;
}

/* Returns whether the call goes on. */
static __noinline bool follow_jump(struct thread *thread, const struct pmud_site *site,
				   struct pmud_call_state *call)
{
	enum pmud_jumped jumped;
	__s64 distance;

	if (thread->registers[site->tested % REGISTER_SLOTS] & site->tested_bits)
		thread->flags |= 16;
	if (!(site->taken_when >> thread->flags % 32 & 1))
		return true;
	if (site->exit == PMUD_EXIT_LOOP) {
		call->jump_target = PMUD_OWN_ENTRY;
		return true;
	}
	thread->jump.address = target_of(thread, site);
	distance = thread->jump.address - thread->registers[PMUD_REG_PC];
	if (distance >= site->own_start && distance < site->own_end)
		return true;

	call->jump_target = thread->jump.address;
	if (site->unbound && distance == site->unbound) {
		/* The loader will look the function up, and then jump to it. */
		jumped = site->import_is_followed ? PMUD_JUMPED_BLINDLY : PMUD_JUMPED_NOWHERE;
		call->jump_target = PMUD_ANY_TARGET;
	} else {
		jumped = look_up_target(thread, site->target_key);
	}
	call->jumped = jumped;
	return jumped != PMUD_JUMPED_NOWHERE;
}

#endif
