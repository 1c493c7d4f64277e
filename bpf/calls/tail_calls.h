/*
 * Follows a call that leaves its function by a jump.
 *
 * A probe fires before its instruction runs, so this works out from the registers whether the jump
 * will be taken, and where to. If the exits of the destination are probed, the call continues until
 * one of them. If they are not, the call ends here as "tail-call", and the daemon is asked to probe
 * them, so that later calls can be followed.
 */
#ifndef PMUD_BPF_CALLS_TAIL_CALLS_H
#define PMUD_BPF_CALLS_TAIL_CALLS_H

#include "bpf/record.h"
#include "bpf/stacks/file_version.h"

/* The bit of the packed flags that stands for a test of a register, as by arm64's cbz and tbz. */
#define FLAG_HAS_TESTED_BITS 16

enum jump_result {
	CALL_ENDS,
	CALL_CONTINUES,
};

/* What is known of each destination, by its file version and offset. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_JUMP_TARGETS);
	__type(key, __u64);
	__type(value, __u8); /* enum pmud_destination_state */
} jump_targets SEC(".maps");

static __always_inline __u64 register_value(const struct thread *thread, __u8 number)
{
	return thread->registers[number % THREAD_REGISTERS];
}

/* site->taken_when is the truth table of the jump's condition, with a bit for each set of flags. */
static __always_inline bool jump_is_taken(struct thread *thread, const struct pmud_site *site)
{
	if (register_value(thread, site->tested) & site->tested_bits)
		thread->cpu_flags |= FLAG_HAS_TESTED_BITS;
	return (site->taken_when >> (thread->cpu_flags % 32)) & 1;
}

/* Returns 0 if the destination is in memory that cannot be read. */
static __always_inline __u64 destination_of(struct thread *thread, const struct pmud_site *site)
{
	__u64 address = register_value(thread, site->base) +
			register_value(thread, site->index) * site->scale + site->displacement;

	return site->loads_target ? user_word(&thread->word, address) : address;
}

static long store_destination_key(struct task_struct *task, struct vm_area_struct *vma,
				  struct thread **ref)
{
	struct pmud_jump *jump = &(*ref)->jump;
	struct file *file = vma->vm_file;

	if (file && (vma->vm_flags & VM_EXEC)) {
		__u64 version = file_version(kernel_field(file, f_inode));
		__u64 offset = jump->address - vma->vm_start + (vma->vm_pgoff << config.page_shift);

		jump->key = pmud_target_key(version, offset);
	}
	return 0;
}

/* Asks the daemon to probe the exits of thread->jump's destination, unless it has been asked. */
static __noinline void report_destination(struct thread *thread)
{
	struct pmud_jump *jump = &thread->jump;
	__u8 reported = PMUD_DESTINATION_REPORTED;
	bool is_sent;
	long error;

	jump->type = PMUD_RECORD_JUMP;
	jump->pid = thread->pid;
	error = bpf_map_update_elem(&jump_targets, &jump->key, &reported, BPF_NOEXIST);
	if (error)
		return;
	is_sent = send_bytes(thread, jump, sizeof(*jump), WAKE_READER);
	/* Let the next jump try again. */
	if (!is_sent)
		bpf_map_delete_elem(&jump_targets, &jump->key);
}

/*
 * Says whether the exits of the code at thread->jump.address are probed. `known_key` is the key of
 * a direct jump's destination, and 0 for an indirect jump.
 */
static __noinline enum pmud_jumped look_up_destination(struct thread *thread, __u64 known_key)
{
	struct pmud_jump *jump = &thread->jump;
	struct thread *ref = thread;
	const __u8 *known;

	jump->key = known_key;
	if (!known_key) {
		long error = bpf_find_vma(bpf_get_current_task_btf(), jump->address,
					  store_destination_key, &ref, 0);

		/* Another thread is mapping or unmapping. */
		if (error == -EBUSY)
			return PMUD_JUMPED_TO_UNKNOWN;
	}
	/* Code that is in no file, such as generated code, cannot be probed. */
	if (!jump->key)
		return PMUD_JUMPED_NOWHERE;
	known = bpf_map_lookup_elem(&jump_targets, &jump->key);
	if (!known) {
		report_destination(thread);
		return PMUD_JUMPED_NOWHERE;
	}
	return *known == PMUD_TARGET_FOLLOWED ? PMUD_JUMPED_TO_FOLLOWED : PMUD_JUMPED_NOWHERE;
}

/* Works out where the jump at `site` takes the call, and notes that in the call's state. */
static __noinline enum jump_result follow_jump(struct thread *thread, const struct pmud_site *site,
					       struct pmud_call_state *call)
{
	enum pmud_jumped jumped;
	__s64 distance;

	if (!jump_is_taken(thread, site))
		return CALL_CONTINUES;
	if (site->exit == PMUD_EXIT_LOOP) {
		call->jump_target = PMUD_OWN_ENTRY;
		return CALL_CONTINUES;
	}
	thread->jump.address = destination_of(thread, site);
	distance = thread->jump.address - thread->registers[PMUD_REG_PC];
	/* An indirect jump may stay within the function, as that of a `switch` does. */
	if (distance >= site->own_start && distance < site->own_end)
		return CALL_CONTINUES;

	call->jump_target = thread->jump.address;
	if (site->unbound && distance == site->unbound) {
		/* The import is not bound yet. The loader will look it up, and then jump to it. */
		jumped = site->import_is_followed ? PMUD_JUMPED_TO_UNKNOWN : PMUD_JUMPED_NOWHERE;
		call->jump_target = PMUD_ANY_DESTINATION;
	} else {
		jumped = look_up_destination(thread, site->target_key);
	}
	call->jumped = jumped;
	return jumped == PMUD_JUMPED_NOWHERE ? CALL_ENDS : CALL_CONTINUES;
}

#endif
