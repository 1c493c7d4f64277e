/*
 * pmud's programs, but for touch.bpf.c. Each session loads its own copy of those that it needs: on
 * its probes, the one in hits.h or the one in calls.h.
 */
#include "bpf/calls/thread_exit.h"
#include "bpf/calls/calls.h"
#include "bpf/hits.h"

SEC("raw_tp/sched_process_exit")
int on_exit(void *ctx)
{
	if (config.returns)
		look_at_calls(false);
	if (config.counter_count)
		forget_counts();
	note_exit();
	return 0;
}
