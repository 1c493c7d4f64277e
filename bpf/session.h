/*
 * What every part of a session's programs shares: its settings, its ring and its threads.
 *
 * A program on a uprobe can be preempted by another thread that runs the same program on the same
 * CPU. So nothing here is per-CPU scratch: a hit works in its own thread's storage, and counts with
 * atomic adds. From Linux 6.13 a function with a frame over 48 bytes gets a per-CPU stack, which
 * has the same fault, so the build refuses such frames. That is why the functions are small and
 * keep their variables in task storage.
 *
 * The verifier checks a global function once, and a static one for each way to reach it, so the
 * large ones are global. Linux 6.1 does not let their arguments be a map's key, so some of them
 * look the thread's storage up again.
 */
#ifndef PMUD_BPF_SESSION_H
#define PMUD_BPF_SESSION_H

#include "bpf/kernel.h"
#include "abi/calls.h"

/* The kernel lends the helpers that read memory to GPL programs only. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct pmud_config config = {};
struct pmud_state state = {};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* the daemon makes its own */
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_hit_counts);
} tallies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_site);
} sites SEC(".maps");

#define MAX_DETAIL_WORDS (PMUD_MAX_COUNTERS + sizeof(struct pmud_values) / sizeof(__u64))

#define REGISTER_SLOTS 64

struct thread {
	/* What follows is cached, and holds while these three do. */
	__u64 cgroup_id;
	__u64 kernel_ids;
	__u32 roles_epoch;

	__u32 pid;
	__u32 tid;
	__u32 traced;

	__u32 link_generation;

	__u32 records;
	__u32 open_calls;
	__u64 serial;
	__u64 last_goroutine;
	__u64 traps; /* the sum of the weights of the sites that it has hit */
	struct pmud_jump_history jumps;

	/* Working memory for a hit. The record is built here unless it has frames. */
	__u64 registers[REGISTER_SLOTS]; /* the rest are 0 */
	__u64 word;
	struct pmud_call_key call_key;
	struct pmud_group_key group_key;
	struct pmud_jump jump;
	__u32 flags; /* the processor's */
	__u16 new_level;
	bool is_at_exit;
	__u64 end_ns;
	struct pmud_reading reading;
	struct pmud_call_state call; /* a copy, of the call that is being ended */
	struct pmud_ending ending;
	struct pmud_hit hit;
	__u64 tail[MAX_DETAIL_WORDS + sizeof(struct pmud_ending) / sizeof(__u64)];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

/* The kernel allocates a thread's storage in one piece, with a header, and 8 KiB is a safe size. */
#define MAX_STORAGE_BYTES 7800

#define STORAGE_TRIES 8

/*
 * The kernel does not wait for an allocator's lock on a program's behalf, so making a thread's
 * storage fails while another CPU happens to hold one. That lasts only a moment.
 */
static __always_inline void *own_storage(void *map)
{
	void *storage = NULL;

	for (int attempt = 0; attempt < STORAGE_TRIES && !storage; attempt++)
		storage = bpf_task_storage_get(map, bpf_get_current_task_btf(), NULL,
					       BPF_LOCAL_STORAGE_GET_F_CREATE);
	return storage;
}

static __always_inline __u64 *counts_of(struct pmud_hit *hit)
{
	return (__u64 *)(hit + 1);
}

static __always_inline struct pmud_values *values_of(struct pmud_hit *hit)
{
	return (void *)(counts_of(hit) + config.counter_count);
}

static __always_inline __u64 detail_words(void)
{
	return pmud_detail_words(config.counter_count, config.kept_registers);
}

static __always_inline void *after_details(struct pmud_hit *hit)
{
	return counts_of(hit) + detail_words();
}

static __always_inline struct pmud_hit_counts *tally_of(__u32 site)
{
	return bpf_map_lookup_elem(&tallies, &site);
}

static __always_inline const struct pmud_site *site_at(__u32 site)
{
	return bpf_map_lookup_elem(&sites, &site);
}

/* Never 0, and never the same twice in a session. */
static __always_inline __u64 next_serial(struct thread *thread)
{
	if (!(__u32)thread->serial)
		thread->serial = (__sync_fetch_and_add(&state.serials, 1) + 1) << 32;
	return ++thread->serial;
}

/* 0 if it cannot be read. */
static __always_inline __u64 user_word(__u64 *buffer, __u64 address)
{
	bpf_probe_read_user(buffer, sizeof(*buffer), (void *)address);
	return *buffer;
}

static __always_inline __u64 without_signature(__u64 address)
{
	return PMUD_HAS_LINK ? address & config.address_mask : address;
}

/* At an entry or an exit. `sp` is the stack pointer as the call found it. */
static __always_inline __u64 return_address_at(struct thread *thread, __u64 sp)
{
	if (PMUD_HAS_LINK)
		return without_signature(thread->registers[PMUD_REG_LINK]);
	return user_word(&thread->word, sp);
}

/*
 * Waking the reader costs several hits, so it is done once a sleep, when enough has gathered. Even
 * asking how much has is left to every 16th record of a thread.
 */
static __always_inline __u64 wake_flag(struct thread *thread, bool urgent)
{
	if (!urgent && thread->records++ % 16)
		return BPF_RB_NO_WAKEUP;
	if (read_once(state.reader_woken) ||
	    (!urgent && bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < config.wake_bytes))
		return BPF_RB_NO_WAKEUP;
	state.reader_woken = 1;
	return BPF_RB_FORCE_WAKEUP;
}

static __always_inline bool send_bytes(struct thread *thread, void *record, __u64 bytes,
				       bool urgent)
{
	__u64 flag = wake_flag(thread, urgent);

	if (!bpf_ringbuf_output(&ring, record, bytes, flag))
		return true;
	if (flag == BPF_RB_FORCE_WAKEUP)
		state.reader_woken = 0;
	return false;
}

static __always_inline bool send_record(struct thread *thread, struct pmud_hit *hit,
					__u64 last_bytes, bool urgent)
{
	return send_bytes(thread, hit, sizeof(*hit) + detail_words() * sizeof(__u64) + last_bytes,
			  urgent);
}

static __always_inline void describe_hit(struct pmud_hit *hit, const struct thread *thread,
					 __u64 pc)
{
	hit->stack_end = PMUD_STACK_UNFINISHED;
	hit->frame_count = 0;
	hit->stack_hash = 0;
	hit->pc = pc;
	hit->pid = thread->pid;
	hit->tid = thread->tid;
	hit->cpu = bpf_get_smp_processor_id();
	__builtin_memcpy(hit->comm, __builtin_assume_aligned(bpf_get_current_task_btf()->comm, 8),
			 sizeof(hit->comm));
}

#endif
