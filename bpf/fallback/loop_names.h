/*
 * Turns each use of bpf_loop and bpf_for_each_map_elem into a call of a function that is named for
 * its callback. loops.h defines those, once the callbacks are known.
 */
#ifndef PMUD_BPF_FALLBACK_LOOP_NAMES_H
#define PMUD_BPF_FALLBACK_LOOP_NAMES_H

#define bpf_loop(count, callback, context, flags) loop_of_##callback(count, context)
#define bpf_for_each_map_elem(map, callback, context, flags) for_each_of_##callback(map, context)

#define DECLARE_LOOP(callback)                                                                     \
	static __always_inline void loop_of_##callback(__u32 count, void *context)

DECLARE_LOOP(advance_in_list);
DECLARE_LOOP(copy_next_chunk);
DECLARE_LOOP(end_level);
DECLARE_LOOP(forget_if_returning);
DECLARE_LOOP(look_for_stack_in_descriptor);
DECLARE_LOOP(match_byte);
DECLARE_LOOP(next_python_step);
DECLARE_LOOP(note_start);
DECLARE_LOOP(put_next_bytes);
DECLARE_LOOP(release_value_chunk);
DECLARE_LOOP(restore_return_address);
DECLARE_LOOP(review_under_call);
DECLARE_LOOP(run_op);
DECLARE_LOOP(search_for_python);
DECLARE_LOOP(search_for_signal_frame);
DECLARE_LOOP(search_for_under_return);
DECLARE_LOOP(search_next_instance);
DECLARE_LOOP(search_next_word);
DECLARE_LOOP(take_value_chunk);

static __always_inline void for_each_of_mark_call(void *map, void *context);

#endif
