/*
 * How the daemon controls one session's BPF programs: the constants that it fixes before the load,
 * the variables that both sides write afterwards, and the cookie of each probe.
 */
#ifndef PMUD_ABI_BPF_SETTINGS_H
#define PMUD_ABI_BPF_SETTINGS_H

#include <linux/types.h>

#include "abi/hits.h"
#include "abi/python.h"

#define PMUD_MAX_KEPT_VERSIONS 4096

/* The fallback build has these in place of PMUD_MAX_LEVELS and PMUD_MAX_LIST_ELEMENTS. */
#define PMUD_FALLBACK_LEVELS 512
#define PMUD_FALLBACK_LIST_ELEMENTS 65536
/* It has this in place of PMUD_FAR_CALLS, because its tables take all their memory at once. */
#define PMUD_FALLBACK_FAR_CALLS 32768
/* The most ops in one part of a site's program, and the most steps in matching one pattern. */
#define PMUD_FALLBACK_OPS 32768
#define PMUD_FALLBACK_MATCH_STEPS 131072

/* Fixed before the load, so that the verifier removes the code that a session does not use. */
struct pmud_config {
	__u64 wake_bytes; /* how full the ring must be to wake the reader */
	__u64 ring_bytes;
	__u64 max_rate;
	__u64 slower_than_ns;
	__u64 address_mask; /* from pmud_address_mask */
	/* Its children are never traced. This is 0 if it may have others than its symbolizers. */
	__u32 daemon_pid;
	__u32 page_shift;
	__u32 possible_cpus;
	__u32 sample_every;
	__u32 max_stack; /* in frames; 0 for no stacks */
	__u32 counter_count;
	__u32 max_value_bytes;
	__u8 counter_sources[PMUD_MAX_COUNTERS];
	__u8 output; /* enum pmud_output */
	__u8 takes_python;
	/* What groups are keyed by, besides the probe. */
	__u8 by_stack;
	__u8 by_pid;
	__u8 by_tid;
	__u8 by_comm;
	__u8 by_cgroup;

	__u8 every_process;
	__u8 has_cgroups; /* only the processes in or below those of target_cgroups are traced */
	__u8 follow;	  /* the children of a target are targets too */
	/* The caller is not root, so a target that gains privileges ceases to be one. */
	__u8 is_confined;

	__u8 has_programs; /* some site has a filter or captures, which need the interpreter */
	__u8 has_lists;
	__u8 has_contents;
	__u8 reads_exit_registers;
	__u8 kept_registers; /* how many captured values a record has room for */
	__u8 key_values;     /* how many of them groups are keyed by */
	__u8 has_sum;
	/* Strings and buffers wait in the kernel until it is known whether their call is wanted. */
	__u8 holds_value_chunks;

	__u8 returns; /* whole calls are traced, not just hits */
	/* Most calls will be rejected at their end, so their stacks are taken only then. */
	__u8 takes_stacks_late;
	__u8 reports_entries; /* see enum pmud_samples */
	__u8 has_slowest;
	__u8 has_goroutines;
	__u8 has_under; /* see abi/under.h */
	/* Some site ends one pair and begins the next. */
	__u8 has_chained_pairs;

	/* For --why. See bpf/why/watched_threads.h. */
	__u8 explains_calls;
	/* These programs run inside the scheduler, where they must not allocate or take long. */
	__u8 runs_in_scheduler;
	__u32 member_uid; /* of a confined caller */

	/*
	 * The fallback build runs on a kernel whose uprobes' programs cannot be preempted. It then
	 * works in per-CPU memory, and gets no cookie from the kernel. See bpf/fallback/storage.h.
	 */
	__u8 works_per_cpu;
};

/* The values of pmud_state.armed. */
enum pmud_arming {
	PMUD_MUTED,
	PMUD_ARMED,
	/* The trace is ending. Calls in progress may still end, but no new one begins. */
	PMUD_CLOSING,
};

/* The variables that change while the session runs. The daemon has them mapped. */
struct pmud_state {
	/* Written by the daemon. */
	__u32 armed;
	__u32 link_generation;	/* raised when new links replace the old ones */
	__u32 roles_epoch;	/* raised after each change of a role; starts at 1 */
	__u64 slowest_floor_ns; /* for --slowest: a longer call is sent as a record */
	__u32 python_epoch;	/* raised when every piece has to be sent again */
	__u32 python_count;	/* raised after each write to `pythons` */

	/* Set by the hit that wakes the reader, and cleared by the reader before it sleeps. */
	__u32 reader_woken;

	/* The programs write the rest. First comes the daemon's pid namespace, and its depth. */
	__u64 pid_namespace;
	__u64 pid_level;
	/* The results of the program read_version. */
	__u64 file_version;
	__u64 file_inode;

	__u64 untraced_children;   /* forked by a target, without --follow */
	__u64 unfollowed_children; /* with --follow, but the table of processes was full */
	__u64 followed_children;
	__u64 privileged_execs;	  /* those that ended the tracing of a target */
	__u64 trap_deaths;	  /* targets that SIGTRAP killed */
	__u64 last_lost_slice_ns; /* when a thread last found the table of counts full */
	__u64 silenced_probes;	  /* how many probes --max-rate has silenced */
	__u64 serials;		  /* how many blocks of serial numbers threads have taken */

	/* Calls for --under that there was no room to note, and those found unwound. */
	__u64 unnoted_under_calls;
	__u64 unwound_under_calls;

	__u64 near_calls; /* how many entries that map has */
	__u64 has_far_calls;
	__u64 calls_without_room; /* lost, because the table was full */
	__u64 calls_too_deep;	  /* lost, because the kernel would not nest another uretprobe */
	__u64 calls_not_timed;	  /* left out by --slower-than, for lack of a duration */

	__u64 lost_scheduler_events;
	__u64 last_lost_scheduler_event_ns;
	__u32 scheduler_reader_woken; /* as reader_woken, for the ring of those events */

	/* Only the fallback build writes these five. See bpf/fallback. */
	__u64 absent_pages; /* reads of a value that failed only as its page was not resident */
	__u64 absent_pages_at_gate;
	__u64 unfinished_matches;     /* of a pattern, that took too many steps */
	__u64 refused_storages;	      /* times that a table of threads had no room */
	__u64 saved_registers_offset; /* from the start of a thread's kernel stack */

	/* Why a process's probes must be attached again. See bpf/threads/lifecycle.h. */
	__u64 pid_filter_broke;	   /* the bits below */
	__u64 pid_filter_broke_ns; /* when the first of those was set */

	struct pmud_python pythons[PMUD_MAX_PYTHONS];
};

#define PMUD_FILTER_MAIN_THREAD_EXIT 1
#define PMUD_FILTER_PRIVILEGED_EXEC 2

/*
 * Each uprobe is attached with a cookie, which its program can read. The cookie says which probe it
 * is, which process it is for (0 for any), and which generation of links it belongs to.
 */
#define PMUD_COOKIE(probe, pid, generation)                                                        \
	((__u64)(probe) | (__u64)(pid) << 20 | (__u64)(generation) << 44)
#define PMUD_COOKIE_PROBE(cookie) ((cookie)&0xfffff)
#define PMUD_COOKIE_PID(cookie) ((cookie) >> 20 & 0xffffff)
#define PMUD_COOKIE_GENERATION(cookie) ((cookie) >> 44)

/* Before Linux 5.15 a link has no cookie, so a small program passes it on in one of these. */
struct pmud_passed_cookie {
	__u64 cookie;
	__u64 zero;
};

#endif
