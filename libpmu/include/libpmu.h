// Counts what a piece of this thread's code does, from inside it:
//
//   struct pmu_group* group;
//   if (pmu_open("cycles,instructions", 0, &group) < 0) puts(pmu_last_error());
//   struct pmu_reading start, end;
//   struct pmu_result result;
//   pmu_read(group, &start);
//   work();
//   pmu_read(group, &end);
//   pmu_difference(group, &start, &end, &result);
//
// A function that can fail returns 0 or a negative errno, and pmu_last_error then says why.
#ifndef LIBPMU_H
#define LIBPMU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PMU_MAX_EVENTS 16

// The cause and the fix of this thread's latest failure. Empty if there has been none.
const char* pmu_last_error(void);

// Events that are counted together, for the thread that opened them, wherever it runs.
struct pmu_group;

enum pmu_open_flags {
  // Always use read().
  PMU_NO_USER_READS = 1,
};

// `events` are perf's names or raw codes such as r01c2, with commas between. They count in user
// mode, unless :k or :uk follows. Null means $PMU_EVENTS, or else cycles and instructions.
int pmu_open(const char* events, unsigned flags, struct pmu_group** group);
void pmu_close(struct pmu_group* group);

size_t pmu_size(const struct pmu_group* group);
// Null past the size.
const char* pmu_name(const struct pmu_group* group, size_t index);

enum pmu_method {
  // rdpmc, mrs or csrr.
  PMU_METHOD_USER = 1,
  PMU_METHOD_SYSCALL = 2,
};

// How the calling thread would read it now. If that is by read(), `why` gets the reason. It may be
// null.
enum pmu_method pmu_read_method(const struct pmu_group* group, const char** why);

struct pmu_reading {
  uint64_t counts[PMU_MAX_EVENTS];
  // How long the events have had to wait for counters, and how long they have had them. A read in
  // user mode does not know the second.
  uint64_t waited_ns;
  uint64_t counted_ns;
  uint32_t method;  // 0 if the read failed
};

// It waits for earlier instructions, and later ones wait for it.
int pmu_read(const struct pmu_group* group, struct pmu_reading* reading);

// The cheapest way: one event's count so far, without a fence. It fails once the group has had to
// wait for counters, since the count then lacks something.
int pmu_read_one(const struct pmu_group* group, size_t index, uint64_t* count);

struct pmu_result {
  // Without what the two reads themselves added, which is `overhead`.
  uint64_t counts[PMU_MAX_EVENTS];
  uint64_t overhead[PMU_MAX_EVENTS];
  // 1 if the counts are exact. Otherwise the events had counters for only this share of the time,
  // and these are estimates, scaled up from it. See also pmu_why_partial.
  double counted_share;
};

// Fails with ENODATA if there is nothing to estimate from.
int pmu_difference(const struct pmu_group* group, const struct pmu_reading* start,
                   const struct pmu_reading* end, struct pmu_result* result);

// On a hybrid processor a hardware event counts on only one kind of core. A result whose
// counted_share is below 1 then has nothing of what ran on the others. This returns the cause and
// the fix there, and null if the group counts on every core. A null group stands for any hardware
// event of a thread.
const char* pmu_why_partial(const struct pmu_group* group);

// For those who handle perf's descriptors themselves.

enum pmu_modes { PMU_IN_USER = 1, PMU_IN_KERNEL = 2 };

// The first three are as in perf_event_attr.
struct pmu_event {
  uint32_t type;
  uint64_t config;
  uint64_t config1;
  uint32_t modes;  // 0 if the name did not say
};

// The names that pmu_parse_event knows, an alias right after its original. Null past the last.
const char* pmu_known_event(size_t index);
int pmu_parse_event(const char* name, struct pmu_event* event);

// Returns the descriptor of a pinned event, which is never multiplexed. `pid` and `cpu` are as for
// perf_event_open. It fails with ENODEV if there is no PMU, ENOENT if that lacks the event, and
// ENOSPC if no counter is free. If `cpu` is -1, ask pmu_why_partial(NULL) whether it misses cores.
int pmu_open_pinned(const struct pmu_event* event, int pid, int cpu);

#ifdef __cplusplus
}
#endif

#endif
