/*
 * The way of a hit: whose is it, is it wanted, what did the thread count, where did it come from.
 * Every hit of a traced thread is tallied first, and then delivered, or tallied as lost or skipped.
 * Each session loads its own copy of this object.
 */
#include "counters.h"
#include "groups.h"
#include "guards.h"
#include "stack_copy.h"
#include "targets.h"
#include "unwind.h"

/* The kernel lends the helpers that read memory to GPL programs only. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_tally);
} tallies SEC(".maps");

/*
 * While the daemon replaces a session's links, old and new ones both fire, the newer first. A
 * thread that has used a new link ignores the old, so a hit counts once even as the generation
 * changes.
 */
static __always_inline bool is_for_thread(__u64 cookie, struct thread *thread)
{
	__u32 generation = PMUD_COOKIE_GENERATION(cookie);
	__u32 pid = PMUD_COOKIE_PID(cookie);

	if (!thread->traced || (pid && pid != thread->pid) ||
	    generation > read_once(state.link_generation) || generation < thread->link_generation)
		return false;
	thread->link_generation = generation;
	return true;
}

static __always_inline void describe_hit(struct pmud_hit *hit, const struct thread *thread,
					 const struct pt_regs *regs)
{
	hit->type = PMUD_RECORD_HIT;
	hit->stack_end = PMUD_STACK_UNFINISHED;
	hit->frame_count = 0;
	hit->stack_hash = 0;
	hit->time_ns = bpf_ktime_get_ns();
	hit->pc = regs_pc(regs);
	hit->pid = thread->pid;
	hit->tid = thread->tid;
	hit->cpu = bpf_get_smp_processor_id();
	__builtin_memcpy(hit->comm, __builtin_assume_aligned(bpf_get_current_task_btf()->comm, 8),
			 sizeof(hit->comm));
}

static __always_inline bool send_record(struct thread *thread, struct pmud_hit *hit,
					__u64 stack_bytes)
{
	__u64 bytes = sizeof(*hit) + config.counter_count * sizeof(__u64) + stack_bytes;
	/* The sooner the daemon teaches the missing rules, the fewer stacks are copied. */
	__u64 flag = wake_flag(thread, hit->type == PMUD_RECORD_COPIED_HIT);

	if (!bpf_ringbuf_output(&ring, hit, bytes, flag))
		return true;
	if (flag == BPF_RB_FORCE_WAKEUP)
		state.reader_woken = 0;
	return false;
}

static __noinline bool send_with_copy(struct thread *thread, struct pmud_hit *hit,
				      const struct pt_regs *regs)
{
	hit->type = PMUD_RECORD_COPIED_HIT;
	hit->stack_hash = 0;
	save_registers(regs, after_counts(hit));
	copy_stack(hit->tid, hit->time_ns, regs_sp(regs));
	return send_record(thread, hit, PMUD_REGISTERS * sizeof(__u64));
}

static __always_inline bool count_or_send(struct thread *thread, struct pmud_hit *hit)
{
	__u64 frames = config.max_stack ? hit->frame_count : 0;

	if (config.output == PMUD_OUTPUT_GROUPS && count_in_group(&thread->group_key, hit))
		return true;
	if (frames > PMUD_KERNEL_FRAMES || !send_record(thread, hit, frames * sizeof(__u32)))
		return false;
	if (config.output == PMUD_OUTPUT_GROUPS)
		open_group(&thread->group_key);
	return true;
}

/* Returns false if the hit was lost. */
static __always_inline bool take_hit(const struct pt_regs *regs, struct thread *thread,
				     struct pmud_tally *tally, __u32 probe)
{
	struct pmud_hit *hit = &thread->hit;
	struct scratch *s = NULL;

	if (config.max_stack) {
		s = own_storage(&scratches);
		if (!s)
			return false;
		hit = &s->hit;
	}
	hit->probe = probe;
	/* Skipped hits take their counts too, so that each sample's are from the hit before. */
	if (config.counter_count)
		take_counts(counts_of(hit));
	if ((config.max_rate || config.sample_every > 1) && !passes_guards(probe)) {
		atomic_add(tally->skipped, 1);
		return true;
	}
	if (config.output == PMUD_OUTPUT_TALLY)
		return true;
	describe_hit(hit, thread, regs);
	if (s && !take_stack(s, regs))
		return send_with_copy(thread, hit, regs);
	return count_or_send(thread, hit);
}

/* The kernel may refuse a thread its storage. If it is a traced thread, that is a lost hit. */
static __noinline void lose_hit(struct pmud_tally *tally, __u64 cookie)
{
	__u32 pid = current_pid();

	if (!is_traced(pid) || (PMUD_COOKIE_PID(cookie) && PMUD_COOKIE_PID(cookie) != pid) ||
	    PMUD_COOKIE_GENERATION(cookie) != read_once(state.link_generation))
		return;
	atomic_add(tally->hits, 1);
	atomic_add(tally->lost, 1);
}

SEC("uprobe")
int on_hit(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	__u32 probe = PMUD_COOKIE_PROBE(cookie);
	struct pmud_tally *tally = bpf_map_lookup_elem(&tallies, &probe);
	struct thread *thread;

	if (!tally || !read_once(state.armed))
		return 0;
	thread = current_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread) {
		lose_hit(tally, cookie);
	} else if (is_for_thread(cookie, thread)) {
		atomic_add(tally->hits, 1);
		if (!take_hit(regs, thread, tally, probe))
			atomic_add(tally->lost, 1);
	}
	return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(void *ctx)
{
	if (config.counter_count)
		forget_counts();
	note_exit();
	return 0;
}
