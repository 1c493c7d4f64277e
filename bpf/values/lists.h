/*
 * Takes a list of strings or buffers out of the target, from an array of pointers to them.
 */
#ifndef PMUD_BPF_LISTS_H
#define PMUD_BPF_LISTS_H

#include "bpf/values/chunks.h"

#define POINTER_BYTES 8

/* Points the text at the next element. Returns whether its pointer and length could be read. */
static __always_inline bool find_element(struct machine *m)
{
	struct list *list = &m->list;
	struct text *text = &m->text;

	text->address = list->address + POINTER_BYTES * list->next;
	text->limit = 0;
	text->at = 0;
	if (list->row_length) {
		if (!read_target(&text->address, POINTER_BYTES,
				 list->address + POINTER_BYTES * (list->next / list->row_length)))
			return false;
		text->address += POINTER_BYTES * (list->next % list->row_length);
	}
	if (!read_target(&text->address, POINTER_BYTES, text->address))
		return false;
	if (list->lengths &&
	    !read_target(&text->limit, POINTER_BYTES, list->lengths + POINTER_BYTES * list->next))
		return false;
	/* Without an address, the element is null. */
	if (text->limit >= PMUD_ABSURD_BYTES)
		text->address = 0;
	text->ends_at_nul = list->has_strings && !text->limit;
	if (text->ends_at_nul)
		text->limit = ~0ULL;
	return true;
}

static __always_inline long begin_element(struct machine *m)
{
	if (m->list.next >= m->list.count)
		return 1;
	if (m->list.next == PMUD_MAX_LIST_ELEMENTS || m->result > config.max_value_bytes)
		return cut_blob(m);
	if (!find_element(m)) {
		if (!m->list.next)
			return fail_read(m, m->list.address);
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
	m->piece.bytes = 0;
	m->piece.element_end = m->why_unknown ? PMUD_ELEMENT_UNREADABLE : PMUD_ELEMENT_ENDS;
	m->why_unknown = 0;
	if (!keep_piece(m))
		return fail_step(m, PMUD_VALUE_NO_ROOM);
	m->piece.element_end = PMUD_ELEMENT_GOES_ON;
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
	return take_next_piece(m) ? end_element(m) : 0;
}

/* The caller has put the list's address and count where a text has its address and limit. */
static __always_inline void take_list(struct machine **ref, struct machine *m,
				      const struct pmud_op *step)
{
	struct list *list = &m->list;

	list->address = m->text.address;
	list->row_length = step->operand;
	list->count = m->text.limit * (list->row_length ?: 1);
	list->next = 0;
	list->has_strings = step->ends_at_nul;
	list->is_in_element = false;
	begin_value(m, step->to - PMUD_REGISTER_KEPT);
	bpf_loop(MAX_PIECES, advance_in_list, ref, 0);
}

#endif
