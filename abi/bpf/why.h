/*
 * The scheduler's events for --why, which have a ring of their own. bpf/why/events.h sends them.
 */
#ifndef PMUD_ABI_BPF_WHY_H
#define PMUD_ABI_BPF_WHY_H

#include "abi/bpf/records.h"

#define PMUD_MAX_WATCHED_THREADS 65536
#define PMUD_KERNEL_STACK_FRAMES 96
/* Interrupts are off while an event copies a stack, so it copies less than a hit may. */
#define PMUD_MAX_EVENT_COPY_BYTES (256 << 10)
#define PMUD_KERNEL_NAME_BYTES 128

/* These follow the values of enum pmud_record_type, since stack chunks share the ring. */
enum pmud_event_type {
	/* The thread leaves its CPU, to wait for something. */
	PMUD_EVENT_BLOCKED = 32,
	/* It leaves its CPU because a signal or a tracer has stopped it. */
	PMUD_EVENT_STOPPED,
	/* It leaves its CPU, but could go on. */
	PMUD_EVENT_PREEMPTED,
	PMUD_EVENT_WOKEN,
	/* It has a CPU again. */
	PMUD_EVENT_RESUMED,
	PMUD_EVENT_SAMPLED,
	PMUD_EVENT_EXITED,
};

/* An event in the life of a thread that is in a probed call. */
struct pmud_event {
	__u8 type; /* enum pmud_event_type */
	__u32 tid;
	__u64 time_ns;
	/* How often the thread has left its CPU. The events of one absence have the same number. */
	__u32 absence;
	/* It stays the same from one event to the next if some call is in progress at both. */
	__u32 period;
};

/* What a session may know of a thread. */
enum pmud_acquaintance {
	/* It is another user's, and the session is a member's. */
	PMUD_THREAD_HIDDEN,
	PMUD_THREAD_NOT_TRACED,
	PMUD_THREAD_TRACED,
};

/*
 * An event that also describes the thread that had the CPU: the waker for PMUD_EVENT_WOKEN, and
 * otherwise the event's own thread. The chunks of that thread's stack came before it. It is cut
 * short after its last kernel frame.
 */
struct pmud_detailed_event {
	struct pmud_event event;
	__u32 pid;
	__u32 tid;
	char comm[PMUD_COMM_BYTES];
	__u32 cpu;
	__s32 syscall;	   /* -1 if it is in none */
	__u8 acquaintance; /* enum pmud_acquaintance */
	__u8 is_in_iowait;
	__u8 has_stack;
	__u8 kernel_frame_count;
	__u64 registers[PMUD_REGISTERS];
	__u64 kernel_frames[PMUD_KERNEL_STACK_FRAMES];
};

#endif
