/*
 * The way of a call, where returns are traced. Its entry puts it into the table, and the exit that
 * leaves its frame reports it. Neither writes to the target.
 *
 * A call that ends in another way is reported once that is certain: when a new call takes its
 * frame, or when the daemon finds the frame or the thread gone. A frame that merely lies below the
 * stack pointer proves nothing, since it may be another fiber's.
 */
#ifndef PMUD_BPF_CALLS_H
#define PMUD_BPF_CALLS_H

#include "bpf/calls/report.h"
#include "bpf/calls/levels.h"

#include "bpf/calls/tail_calls.h"

static __always_inline __u64 frame_at_entry(const struct thread *thread,
					    const struct pmud_site *site)
{
	return thread->registers[PMUD_REG_SP] + site->stack_growth;
}

static __always_inline void note_unseen_end(struct thread *thread, __u8 ended)
{
	thread->is_at_exit = false;
	thread->ending.ended = ended;
	thread->end_ns = bpf_ktime_get_ns();
}

/* Whether the call that has this frame came to the entry by a jump, and so is still under way. */
static __noinline bool has_jumped_here(struct thread *thread, const struct pmud_site *site,
				       const struct pmud_call_state *call)
{
	__u64 word;

	if (call->fate || site->marker_pair)
		return !call->fate;
	word = return_address_at(thread, frame_at_entry(thread, site));
	if (!call->return_address)
		return is_trampoline(word);
	return !pmud_frame_is_gone(call, word) &&
	       (call->jump_target == thread->registers[PMUD_REG_PC] - site->moved_by ||
		call->jump_target == PMUD_ANY_TARGET || call->jump_target == PMUD_OWN_ENTRY);
}

#define NO_NEW_CALL (-1)

/*
 * For an entry whose frame has a call. Chooses the new call's level, and returns how many calls
 * are to be ended first.
 */
static __noinline int make_room(struct thread *thread, const struct pmud_site *site,
				struct pmud_call *first_call)
{
	struct pmud_call_state *first = &first_call->state;
	bool is_loop = first->jump_target == PMUD_OWN_ENTRY;

	if (!has_jumped_here(thread, site, first)) {
		note_unseen_end(thread, pmud_unseen_end(first));
		thread->call_key.level = first->levels - 1;
		return first->levels;
	}
	first->jump_target = 0;
	if (is_loop)
		return NO_NEW_CALL;
	if (first->jumped)
		first->jumped = PMUD_JUMPED_TO_FOLLOWED;
	if (first->levels == PMUD_MAX_LEVELS)
		drop_level(thread, first_call);
	if (!site->marker_pair)
		note_tail_caller(thread, first_call, frame_at_entry(thread, site));
	thread->new_level = thread->call_key.level = first->levels;
	note_unseen_end(thread, site->marker_pair ? PMUD_ENDED_PENDING : PMUD_ENDED_TAIL_CALL);
	return 1;
}

/* `m` is NULL if the session has no programs. */
static __noinline bool is_wanted(struct thread *thread, const struct pmud_site *site,
				 struct machine *m, __u32 probe)
{
	struct pmud_hit_counts *tally;

	if (m) {
		__builtin_memcpy(m->slots, thread->registers, PMUD_REGISTERS * sizeof(__u64));
		if (!passes_filter(m, thread, &site->program))
			return false;
	}
	if (!has_guards() || passes_guards(probe))
		return true;
	tally = tally_of(probe);
	if (tally) {
		atomic_add(tally->hits, 1);
		atomic_add(tally->skipped, 1);
	}
	return false;
}

static __noinline void count_level(struct thread *thread)
{
	__u16 level = thread->call_key.level;
	struct pmud_call *first;

	thread->call_key.level = 0;
	first = find_call(&thread->call_key);
	if (first)
		first->state.levels = level + 1;
}

/* At a uretprobe or a marker, the exit does not show the entry's stack. */
static __always_inline bool takes_stack_now(const struct pmud_site *site)
{
	return config.max_stack &&
	       (!config.takes_stacks_late || site->has_uretprobe || site->marker_pair);
}

/* The counters and the time come last, so that the call includes little of this. */
static __always_inline void begin_call(struct thread *thread, const struct pmud_site *site,
				       struct pmud_call *call, __u64 serial)
{
	struct pmud_call_state *own = &call->state;

	call->hit.type = PMUD_RECORD_CALL;
	own->return_address = 0;
	if (!site->has_uretprobe && !site->marker_pair)
		own->return_address = return_address_at(thread, frame_at_entry(thread, site));
	own->weights_before = thread->traps;
	own->exit_ns = 0;
	own->fate = 0;
	own->jumped = PMUD_JUMPED_NOWHERE;
	own->jump_target = site->falls_through * PMUD_ANY_TARGET;
	own->levels = 1;
	own->unpaired_begins = 0;
	own->tail_caller = thread->jumps.tail_caller;
	/* Its jumps are not probed, so it may make one at any time. */
	if (site->has_uretprobe) {
		thread->jumps.tail_caller.frame = frame_at_entry(thread, site);
		thread->jumps.tail_caller.probe_plus_one = call->hit.probe + 1;
	}
	if (thread->call_key.level)
		count_level(thread);
	thread->open_calls++;
	if (config.counter_count)
		read_totals(&own->reading);
	call->hit.time_ns = bpf_ktime_get_ns();
	asm volatile("" ::: "memory");
	if (HAS_WEAK_ORDER)
		__sync_lock_test_and_set(&own->serial, serial);
	else
		own->serial = serial;
}

static __always_inline bool lose_call(__u32 probe, __u64 *cause)
{
	atomic_add(*cause, 1);
	tally_lost(tally_of(probe));
	return false;
}

/* `call` is the entry at the thread's key, or NULL. Returns whether a call has begun. */
static __noinline bool enter(struct thread *thread, const struct pmud_site *site, __u32 probe,
			     struct pmud_call *call)
{
	struct machine *m = NULL;

	if (read_once(state.armed) != PMUD_ARMED)
		return false;
	if (config.has_programs) {
		m = own_storage(&machines);
		if (!m) {
			tally_lost(tally_of(probe));
			return false;
		}
	}
	if ((m || has_guards()) && !is_wanted(thread, site, m, probe))
		return false;
	if (site->has_uretprobe && !can_add_uretprobe())
		return lose_call(probe, &state.calls_too_deep);
	if (!call)
		call = add_call(&thread->call_key);
	if (!call)
		return lose_call(probe, &state.calls_without_room);
	call->hit.probe = probe;
	if (m) {
		take_values(m, thread, &site->program);
		save_values(m, values_of(&call->hit));
		call->state.held_value_chunks = m->held_value_chunks;
	}
	describe_hit(&call->hit, thread, thread->registers[PMUD_REG_PC]);
	if (takes_stack_now(site)) {
		name_stack(thread, call->hit.pc, thread->registers[PMUD_REG_SP]);
		call->hit.stack_hash = thread->word;
	}
	begin_call(thread, site, call, m ? m->piece.serial : next_serial(thread));
	return true;
}

/* Another function's exit may meet the entry of a call that was unwound. */
static __always_inline bool is_its_exit(struct thread *thread, const struct pmud_site *site,
					const struct pmud_call_state *call)
{
	if (!call->return_address)
		return site->exit >= PMUD_EXIT_URETPROBE;
	return site->exit < PMUD_EXIT_URETPROBE && (call->jumped || !site->is_only_followed) &&
	       !pmud_frame_is_gone(call, return_address_at(thread, thread->registers[PMUD_REG_SP]));
}

/* Rather than having jumped within it, or not at all. */
static __always_inline bool has_left_function(const struct pmud_call_state *first)
{
	return first->jumped && first->jump_target && first->jump_target != PMUD_OWN_ENTRY;
}

/* Returns how many calls end here. */
static __always_inline int leave(struct thread *thread, const struct pmud_site *site,
				 struct pmud_call *first_call)
{
	struct pmud_call_state *first = &first_call->state;

	thread->end_ns = bpf_ktime_get_ns();
	thread->is_at_exit = true;
	thread->ending.ended = PMUD_ENDED_RETURN;
	if (site->exit == PMUD_EXIT_JUMP || site->exit == PMUD_EXIT_LOOP) {
		if (!is_its_exit(thread, site, first))
			return 0;
		if (follow_jump(thread, site, first)) {
			if (has_left_function(first))
				note_tail_caller(thread, first_call,
						 thread->registers[PMUD_REG_SP]);
			return 0;
		}
		thread->ending.ended = PMUD_ENDED_TAIL_CALL;
	} else {
		if (config.counter_count)
			read_totals(&thread->reading);
		if (!is_its_exit(thread, site, first))
			return 0;
	}
	if (site->exit == PMUD_EXIT_MARKER)
		return leave_marker(thread, site, first_call);
	thread->jumps.tail_caller = first->tail_caller;
	thread->call_key.level = first->levels - 1;
	return first->levels;
}

/* A call that was left out may loop back to its entry too, and that is no new call either. */
static __noinline void note_loop_without_call(struct thread *thread, const struct pmud_site *site)
{
	thread->call.jump_target = 0;
	follow_jump(thread, site, &thread->call);
	if (thread->call.jump_target == PMUD_OWN_ENTRY)
		thread->jumps.looping_frame = thread->registers[PMUD_REG_SP];
}

static __always_inline bool ends_loop_without_call(struct thread *thread,
						   const struct pmud_site *site)
{
	if (site->marker_pair || thread->jumps.looping_frame != frame_at_entry(thread, site))
		return false;
	thread->jumps.looping_frame = 0;
	return true;
}

/* A call that begins a frame of its own is within no call whose frame lies at or below that. */
static __always_inline void forget_unwound_tail_caller(struct thread *thread,
						       const struct pmud_site *site)
{
	if (!site->marker_pair && !thread->call_key.level &&
	    frame_at_entry(thread, site) >= thread->jumps.tail_caller.frame)
		thread->jumps.tail_caller.probe_plus_one = 0;
}

static __always_inline void at_entry(struct frame *frame, const struct pmud_site *site, __u32 probe)
{
	struct thread *thread = frame->thread;
	struct pmud_call *call;

	if (ends_loop_without_call(thread, site))
		return;
	make_key(thread, site, frame_at_entry(thread, site));
	call = frame->first = find_call(&thread->call_key);
	if (call && call->state.serial) {
		int in_the_way;

		thread->new_level = 0;
		in_the_way = make_room(thread, site, call);
		if (in_the_way == NO_NEW_CALL)
			return;
		end_levels(frame, in_the_way);
		thread->call_key.level = thread->new_level;
		call = find_call(&thread->call_key);
	}
	forget_unwound_tail_caller(thread, site);
	if (!enter(thread, site, probe, call) && site->marker_pair)
		skip_begin(thread, site, probe);
}

static __always_inline void at_exit(struct frame *frame, const struct pmud_site *site)
{
	struct pmud_call *first = call_at_exit(frame->thread, site);

	frame->first = first;
	if (first)
		end_levels(frame, leave(frame->thread, site, first));
	else if (site->exit == PMUD_EXIT_LOOP)
		note_loop_without_call(frame->thread, site);
}

SEC("uprobe")
int on_call(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread *thread = thread_of_hit(cookie);
	const struct pmud_site *site = site_at(PMUD_COOKIE_PROBE(cookie));

	struct frame frame = {thread};

	if (!thread)
		note_missed_hit(cookie);
	if (!thread || !site)
		return 0;
	if (config.has_programs || config.max_stack || config.has_goroutines || site->taken_when) {
		save_registers(regs, thread->registers);
		thread->flags = packed_flags(regs);
	} else {
		thread->registers[PMUD_REG_RESULT] = regs_result(regs);
		thread->registers[PMUD_REG_SP] = regs_sp(regs);
		thread->registers[PMUD_REG_PC] = regs_pc(regs);
		thread->registers[PMUD_REG_LINK] = regs_link(regs);
	}
	if (site->is_entry)
		at_entry(&frame, site, PMUD_COOKIE_PROBE(cookie));
	if (site->exit)
		at_exit(&frame, site);
	thread->traps += site->weight;
	return 0;
}

/* The daemon runs this, with a pmud_verdict, for a call that no exit will end. */
SEC("raw_tp")
int end_call(struct bpf_raw_tracepoint_args *ctx)
{
	struct thread *thread = own_storage(&threads);
	struct pmud_call *call;
	__u64 *key;

	if (!thread || bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > config.ring_bytes / 2)
		return 1;
	key = (__u64 *)&thread->call_key;
	key[0] = ctx->args[0];
	key[1] = ctx->args[1];
	key[2] = ctx->args[2];
	note_unseen_end(thread, ctx->args[4]);
	call = find_call(&thread->call_key);
	if (call && settle_call(thread, call, ctx->args[3]))
		deliver_call(thread);
	return 0;
}

#endif
