/*
 * The code that runs inside a traced process at each hook of the patch engine.
 *
 * It may have interrupted anything, even libc's own locks, so it calls nothing and makes no system
 * call. It uses little of the thread's stack. abi/agent.h describes its memory.
 */
#include "agent/calls.h"
#include "agent/entries.h"
#include "agent/markers.h"

/* After this long, a thread gives up waiting for a daemon that has been stopped. */
#define MAX_WAIT_NS 1000000000ULL

/* The kernel puts more than this on the stack before it runs a signal handler there. */
#define MIN_SIGNAL_FRAME_BYTES 1024

static bool may_go_on_waiting(__u64 began)
{
	pause_while_spinning();
	return daemon_is_alive() && ticks_to_ns(read_tsc() - began) < MAX_WAIT_NS;
}

/* A new library must get its patches before it runs. The daemon looks every millisecond. */
static __attribute__((noinline)) void wait_for_patches(void)
{
	__u32 request = add_shared(control()->loader_requests, 1) + 1;
	__u64 began = read_tsc();

	while ((__s32)(read_shared(control()->loader_answers) - request) < 0 && is_armed()) {
		if (!may_go_on_waiting(began))
			return;
	}
}

static __attribute__((noinline)) void wait_while_pausing(void)
{
	__u64 began = read_tsc();

	while (read_shared(control()->state) == PMUD_AGENT_PAUSING) {
		if (!may_go_on_waiting(began))
			return;
	}
}

/* Returns NULL unless the daemon has prepared the thread that has this number. */
static struct pmud_thread *thread_numbered(__u64 number)
{
	__u64 index = number - 1;

	if (index >= PMUD_AGENT_MAX_THREADS)
		return NULL;
	return (struct pmud_thread *)agent()->threads[index].address;
}

static __attribute__((noinline)) void lose_hit_of_unknown_thread(const struct saved_thread *saved,
								 __u32 flags)
{
	const struct pmud_hook *hook = hook_of(saved);

	if (hook->is_entry && is_armed())
		add_shared(control()->hits_of_unknown_threads, 1);
	if (hook->exit == PMUD_EXIT_RETURN || hook->exit == PMUD_EXIT_JUMP)
		lose_calls_at_exit(hook, saved, flags);
}

/*
 * Whether this hook is in a signal handler that has interrupted the agent. A handler that leaves by
 * siglongjmp leaves the thread marked as busy, so the mark counts only where a handler could be.
 */
static bool has_interrupted_agent(const struct pmud_thread *thread, __u64 sp)
{
	if (!thread->busy_sp)
		return false;
	if (sp >= thread->handler_stack_start && sp < thread->handler_stack_end)
		return true;
	return sp < thread->busy_sp - MIN_SIGNAL_FRAME_BYTES;
}

static void handle_under_hook(struct pmud_thread *thread, const struct pmud_hook *hook,
			      const struct saved_thread *saved)
{
	if (hook->begins_under)
		begin_under_call(thread, saved);
	else
		end_under_call(thread, saved);
}

static __always_inline void handle_entry_hook(struct pmud_thread *thread,
					      const struct pmud_hook *hook,
					      const struct saved_thread *saved)
{
	if (settings()->has_marker_pairs && probe_numbered(hook->probe)->marker_pair)
		handle_begin_marker(thread, hook, saved);
	else if (settings()->returns)
		handle_entry(thread, hook, saved);
	else if (!is_armed())
		return;
	else if (settings()->has_details)
		report_hit_with_details(thread, hook, saved);
	else
		report_plain_hit(thread, hook);
}

static void handle_hook(struct pmud_thread *thread, const struct pmud_hook *hook,
			const struct saved_thread *saved, __u32 flags)
{
	if (hook->is_off)
		return;
	thread->has_hits = 1;
	thread->hook_quarters++;
	if (hook->exit == PMUD_EXIT_MARKER)
		handle_end_marker(thread, hook, saved);
	else if (hook->exit)
		handle_exit(thread, hook, saved, flags);
	else if (!hook->is_entry)
		handle_under_hook(thread, hook, saved);
	else if (passes_entry_report(thread, hook, saved))
		handle_entry_hook(thread, hook, saved);
}

void pmud_on_hook(const struct saved_thread *saved, __u32 flags)
{
	const struct pmud_hook *hook = hook_of(saved);
	struct pmud_thread *thread;
	__u64 number;

	if (!daemon_is_alive() || read_shared(control()->state) == PMUD_AGENT_MUTED)
		return;
	if (hook->is_loader) {
		if (!hook->is_off)
			wait_for_patches();
		return;
	}
	number = own_thread_number();
	thread = thread_numbered(number);
	if (!thread) {
		if (number != PMUD_AGENT_UNTRACED)
			lose_hit_of_unknown_thread(saved, flags);
		return;
	}
	if (has_interrupted_agent(thread, sp_at_hook(saved))) {
		if (hook->is_entry && is_armed())
			add_shared(thread->left_out.in_signal_handler, 1);
		return;
	}

	thread->number = number;
	thread->busy_sp = sp_at_hook(saved);
	keep_order();
	handle_hook(thread, hook, saved, flags);
	keep_order();
	thread->busy_sp = 0;
	if (read_shared(control()->state) == PMUD_AGENT_PAUSING)
		wait_while_pausing();
}
