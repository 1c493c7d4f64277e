/*
 * The state that all of a session's programs share: its settings, its ring, its sites, and the
 * working memory of each thread.
 *
 * Four limits of the kernel shape all the code in this folder.
 *
 * 1. A program on a uprobe can be preempted by another thread that runs the same program on the
 *    same CPU. So there is no per-CPU scratch memory. A hit works in its own thread's task storage,
 *    and counts with atomic adds.
 *
 * 2. From Linux 6.13, a function whose frame is over 48 bytes gets a per-CPU stack, which
 *    preemption corrupts in the same way. The build refuses such frames. That is why the functions
 *    are small, why many are __noinline, and why they keep in task storage what would otherwise be
 *    local variables.
 *
 * 3. The verifier checks a static function once for each path that reaches it, and a global one
 *    only once. So the large functions are global. A global function must return a number and must
 *    check its pointers for NULL. Linux 6.1 does not let its arguments be a map's key, so some of
 *    them look the thread's storage up again.
 *
 * 4. The context of a callback, as for bpf_loop, must point to the BPF stack. So a callback that
 *    works in task storage gets a pointer to a local pointer, which is always called `ref`.
 *
 * The same code is also built for kernels that are older than 6.1. probe_fallback.bpf.c says what
 * a new loop or global function needs for that.
 */
#ifndef PMUD_BPF_SESSION_H
#define PMUD_BPF_SESSION_H

#include "bpf/kernel.h"
#include "abi/bpf/calls.h"

/* The kernel offers the helpers that read memory to GPL programs only. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* The daemon sets this before the load, so the verifier drops the branches that it rules out. */
const volatile struct pmud_config config = {};
/* The daemon maps this, and both sides read and write it while the session runs. */
struct pmud_state state = {};

/* Carries records to the daemon. record.h writes them. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* the daemon replaces the map by one of its own */
} ring SEC(".maps");

/* For each probe, how often it was hit, and how many of those hits were lost or skipped. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_hit_counts);
} tallies SEC(".maps");

/* Describes each probed instruction. The index is in the cookie of the probe's link. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_site);
} sites SEC(".maps");

/* The most words that a record's details, which are its counts and its values, can take. */
#define MAX_DETAIL_WORDS (PMUD_MAX_COUNTERS + sizeof(struct pmud_values) / sizeof(__u64))

/* More than any processor has. An index modulo this power of two satisfies the verifier. */
#define THREAD_REGISTERS 64

/* The working memory of under.h. */
struct under_work {
	/* The frames of the noted calls count from `origin`, and so does the hit's `position`. */
	__u64 origin;
	__u64 position;
	__u64 index;
	__u64 sought;
	__u64 searched_to;
	/* Whether the hit is under a call, and how many bytes below its frame. */
	bool is_inside;
	__u64 depth;
};

/* What the session keeps for each thread that has hit one of its probes. */
struct thread {
	/* The next group of fields is a cache, and is valid while these three are unchanged. */
	__u64 cgroup_id;
	__u64 kernel_pid_tgid;
	__u32 roles_epoch;

	/* The ids are those of the daemon's pid namespace. */
	__u32 pid;
	__u32 tid;
	__u32 is_traced;

	/* These last from one hit to the next. */
	__u32 link_generation; /* the newest that the thread has seen */
	__u32 records_sent;
	__u32 open_calls; /* calls that it has begun, less those of them that it has ended */
	__u64 last_serial;
	__u64 last_goroutine;
	__u64 probe_cost; /* the sum of the costs of all sites that it has hit */
	struct pmud_jump_history jumps;

	/* The rest is working memory, which is valid during one hit. */
	__u64 registers[THREAD_REGISTERS]; /* by DWARF number; those past the last are 0 */
	/* The buffer for a read of user memory, and the second result of a few functions. */
	__u64 word;
	struct pmud_call_key call_key;
	struct pmud_group_key group_key;
	struct pmud_jump jump;
	struct under_work under;
	__u32 cpu_flags; /* from packed_flags */
	__u16 new_level; /* of the call that is about to begin */

	/* These describe the call that is being ended. See calls/report.h. */
	bool is_at_exit;      /* the registers are those of its exit */
	bool call_had_events; /* see why/watched_threads.h */
	__u64 end_ns;
	struct pmud_reading end_reading;
	struct pmud_call_state ended_call; /* a copy of its state in the table */
	struct pmud_ending ending;

	/* The record is built here, unless it has frames. Those need stacks/scratch.h. */
	struct pmud_hit hit;
	__u64 after_hit[MAX_DETAIL_WORDS + sizeof(struct pmud_ending) / sizeof(__u64)];
};

/* The kernel allocates a task storage value in one block with a header. 8 KiB in all is safe. */
#define MAX_STORAGE_BYTES 7800

#if IS_FALLBACK
#include "bpf/fallback/storage.h"
#else
#include "bpf/storage.h"
#endif

LASTING_STORAGE(threads, struct thread);

static __always_inline const struct pmud_site *site_at(__u32 site)
{
	return bpf_map_lookup_elem(&sites, &site);
}

static __always_inline struct pmud_hit_counts *hit_counts_of(__u32 probe)
{
	return bpf_map_lookup_elem(&tallies, &probe);
}

/* Counts a hit that was wanted, but that the daemon will never see. */
static __always_inline void count_lost_hit(__u32 probe)
{
	struct pmud_hit_counts *counts = hit_counts_of(probe);

	if (!counts)
		return;
	atomic_add(counts->hits, 1);
	atomic_add(counts->lost, 1);
}

/*
 * Returns a number that is never 0, and never the same twice in a session. A thread reserves 2^32
 * of them at a time, so it rarely touches the shared counter.
 */
static __always_inline __u64 next_serial(struct thread *thread)
{
	bool needs_block = (__u32)thread->last_serial == 0;

	if (needs_block)
		thread->last_serial = reserve_serials();
	thread->last_serial++;
	return thread->last_serial;
}

/* It changes with each exec of the current process. */
static __always_inline __u64 current_exec_id(void)
{
	return kernel_field(bpf_get_current_task_btf(), self_exec_id);
}

/*
 * Returns the word at `address` of the current process, or 0 if it cannot be read. The caller
 * lends the buffer, to keep it off the BPF stack.
 */
static __always_inline __u64 user_word(__u64 *buffer, __u64 address)
{
	bpf_probe_read_user(buffer, sizeof(*buffer), (void *)address);
	return *buffer;
}

/* arm64's pointer authentication keeps a signature in the top bits of a return address. */
static __always_inline __u64 without_signature(__u64 address)
{
	return PMUD_HAS_LINK ? address & config.address_mask : address;
}

#endif
