/*
 * Sends a list of strings or buffers, such as argv, given the target's array of pointers to them.
 *
 * One bpf_loop does all the work. Each of its iterations either finds the next element or sends the
 * next chunk of the current one.
 */
#ifndef PMUD_BPF_VALUES_LISTS_H
#define PMUD_BPF_VALUES_LISTS_H

#include "bpf/values/chunks.h"

#define POINTER_BYTES 8
#define MAX_LIST_ELEMENTS (IS_FALLBACK ? PMUD_FALLBACK_LIST_ELEMENTS : PMUD_MAX_LIST_ELEMENTS)

/* Points the text at the next element. Returns whether its pointer and length could be read. */
static __always_inline bool find_element(struct machine *m)
{
	struct list *list = &m->list;
	struct text *text = &m->text;

	text->address = list->address + POINTER_BYTES * list->next;
	text->limit = 0;
	text->at = 0;
	if (list->row_length) {
		__u64 row = list->next / list->row_length;

		if (!read_target(&text->address, POINTER_BYTES,
				 list->address + POINTER_BYTES * row))
			return false;
		text->address += POINTER_BYTES * (list->next % list->row_length);
	}
	if (!read_target(&text->address, POINTER_BYTES, text->address))
		return false;
	if (list->lengths &&
	    !read_target(&text->limit, POINTER_BYTES, list->lengths + POINTER_BYTES * list->next))
		return false;
	/* A negative length makes the element null, as a null pointer does. */
	if (text->limit >= PMUD_NEGATIVE_LENGTH_BYTES)
		text->address = 0;
	text->ends_at_nul = list->has_strings && !text->limit;
	if (text->ends_at_nul)
		text->limit = ~0ULL;
	return true;
}

/* This and end_element() return 1 once the list has ended, been cut or failed. */
static __always_inline long begin_element(struct machine *m)
{
	if (m->list.next >= m->list.count)
		return 1;
	if (m->list.next == MAX_LIST_ELEMENTS || m->result > config.max_value_bytes)
		return cut_blob(m);
	if (!find_element(m)) {
		if (!m->list.next)
			return fail_read(m, m->list.address);
		/* Reading this fails, so only this element is null. */
		m->text.address = 0;
		m->text.limit = 1;
	}
	m->list.is_in_element = true;
	return 0;
}

static __always_inline long end_element(struct machine *m)
{
	if (m->why_unknown == PMUD_VALUE_NO_ROOM)
		return 1;
	m->chunk.bytes = 0;
	m->chunk.element_end = m->why_unknown ? PMUD_ELEMENT_UNREADABLE : PMUD_ELEMENT_ENDS;
	m->why_unknown = 0;
	if (!keep_value_chunk(m))
		return fail_op(m, PMUD_VALUE_NO_ROOM);
	m->chunk.element_end = PMUD_ELEMENT_GOES_ON;
	m->result += PMUD_ELEMENT_HEADER_BYTES;
	m->list.is_in_element = false;
	m->list.next++;
	return m->result & PMUD_BLOB_CUT ? 1 : 0;
}

static long advance_in_list(__u64 index, struct machine **ref)
{
	struct machine *m = *ref;

	if (!m->list.is_in_element)
		return begin_element(m);
	if (take_next_value_chunk(m))
		return end_element(m);
	return 0;
}

/* The caller has put the list's address in m->text.address, and its count in m->text.limit. */
static __always_inline void take_list(struct machine **ref, struct machine *m,
				      const struct pmud_op *op)
{
	struct list *list = &m->list;

	list->address = m->text.address;
	list->row_length = op->operand;
	list->count = m->text.limit * (list->row_length ?: 1);
	list->next = 0;
	list->has_strings = op->ends_at_nul;
	list->is_in_element = false;
	begin_value(m, op->to - PMUD_REGISTER_KEPT);
	bpf_loop(MAX_LOOP_ITERATIONS, advance_in_list, ref, 0);
}

#endif
