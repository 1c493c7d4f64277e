/*
 * Before Linux 5.12, a global function can take only numbers.
 *
 * Most of their pointers lead to the thread's own storage. A macro with the function's name drops
 * those from its definition and from every call, and the function then finds them with FIND_AGAIN.
 * The other functions are declared static here, and the verifier checks them at each call.
 */
#ifndef PMUD_BPF_FALLBACK_GLOBAL_FUNCTIONS_H
#define PMUD_BPF_FALLBACK_GLOBAL_FUNCTIONS_H

#include "bpf/session.h"

#define __noinline_if_room __always_inline

/*
 * The verifier checks a global function even if the settings rule out every call of it. With NULL
 * in place of its storage, such a function returns at once.
 */
#define storage_if(is_used, map) ((is_used) ? own_storage(map) : NULL)

/* A walk is the first member of its scratch, and the cache of stacks has one entry. */
#define FIND_AGAIN(argument) FIND_##argument
#define FIND_thread struct thread *thread = bpf_task_storage_get(&threads, NULL, NULL, 0)
#define FIND_m struct machine *m = storage_if(config.has_programs, &machines)
#define FIND_scratch struct scratch *scratch = storage_if(config.max_stack, &scratches)
#define FIND_walk struct walk *walk = storage_if(config.max_stack, &scratches)
#define FIND_native const struct walk *native = storage_if(config.max_stack, &scratches)
#define FIND_entry struct cached_stack *entry = storage_if(config.max_stack, &stack_caches)
#define FIND_work struct python_work *work = storage_if(config.takes_python, &python_works)

#define report_entry(thread, probe) report_entry(probe)
#define name_stack(thread, pc, sp) name_stack(pc, sp)
#define set_count(thread, i) set_count(i)
#define measure_and_filter(thread) measure_and_filter()
#define unwatch_ended_call(thread) unwatch_ended_call()

#define append_number(m, bytes) append_number(bytes)
#define run_ops(m, first, count) run_ops(first, count)

#define note_python(walk) note_python()
#define look_up_region(walk, address) look_up_region(address)
#define move_window(walk, address) move_window(address)
#define walk_some_frames(scratch, entry) walk_some_frames()
#define take_stack(scratch, sp, fp, link) take_stack(sp, fp, link)

#define append_python_tail(scratch, work, starts_id) append_python_tail(starts_id)
#define add_python_to_walked_stack(scratch, sp) add_python_to_walked_stack(sp)
#define add_python_to_copied_stack(scratch, sp) add_python_to_copied_stack(sp)
#define begin_python(work, native, sp) begin_python(sp)
#define fetch_frame(work, frame) fetch_frame(frame)
#define move_object_window(work, address) move_object_window(address)
#define append_words(work, address, count) append_words(address, count)
#define find_python_thread(work) find_python_thread()
#define read_python_frames(work) read_python_frames()
#define leave_python_frames(work) leave_python_frames()
#define begin_python_code(work) begin_python_code()
#define read_python_object(work) read_python_object()

struct cached_stack;
struct machine;
struct walk;

static int apply_any_rule(struct walk *walk, struct cached_stack *entry,
			  const struct pmud_rule *rule);
static int skip_trampoline(struct walk *walk, struct cached_stack *entry);
static int find_python(struct walk *walk, __u64 sp);
static int send_piece_once(struct pmud_python_piece *piece);
static int read_totals(struct pmud_reading *reading);
static int run_rare_op(const struct pmud_op *op);
static int save_kept_register(const struct machine *m, __u64 number, __u64 *saved);

#endif
