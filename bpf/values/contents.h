/*
 * Sends the contents of a container, an enum or a struct, which a program adds piece by piece.
 *
 * The program follows the value's type with jumps, so nothing here knows about types. The pieces
 * gather in the machine's chunk, which is sent whenever it is full. Once the contents have been
 * cut, no more is added, so what arrives is always their beginning.
 */
#ifndef PMUD_BPF_VALUES_CONTENTS_H
#define PMUD_BPF_VALUES_CONTENTS_H

#include "bpf/values/chunks.h"

static __always_inline long cut_contents(struct machine *m)
{
	m->contents_length |= PMUD_BLOB_CUT;
	return 1;
}

static __always_inline void flush_contents(struct machine *m)
{
	if (!keep_value_chunk(m)) {
		m->contents_lack_room = true;
		cut_contents(m);
	}
	m->chunk.bytes = 0;
}

/* Adds m->why_unknown and the low `bytes` of m->result. It is global to be verified only once. */
__noinline int append_number(struct machine *m, __u32 bytes)
{
	FIND_AGAIN(m);
	char *to;

	if (!m || !config.has_contents)
		return 0;
	/* A length that is already marked as cut is over the limit too. */
	if (m->contents_length + 1 + bytes > config.max_value_bytes)
		return cut_contents(m);
	to = &m->chunk.data[m->chunk.bytes % PMUD_VALUE_CHUNK_BYTES];
	to[0] = m->why_unknown;
	for (int i = 0; i < sizeof(m->result); i++)
		to[1 + i] = m->why_unknown ? 0 : m->result >> 8 * i;
	m->chunk.bytes += 1 + bytes;
	m->contents_length += 1 + bytes;
	return 0;
}

/* The flush is out here, since Linux 6.1 lets no global function store its argument in a map. */
static __always_inline void put_number(struct machine *m, __u32 bytes)
{
	if (m->chunk.bytes + 1 + bytes >= PMUD_VALUE_CHUNK_BYTES)
		flush_contents(m);
	append_number(m, bytes);
}

/* Adds the next bytes of the machine's text. Returns 1 once that has ended or been cut. */
static long put_next_bytes(__u64 index, struct machine **ref)
{
	struct machine *m = *ref;
	__u64 address = m->text.address + m->text.at;
	__u64 bytes = m->text.limit - m->text.at;
	__u64 used = m->chunk.bytes % PMUD_VALUE_CHUNK_BYTES;

	if (!bytes)
		return 1;
	if (m->contents_length >= config.max_value_bytes)
		return cut_contents(m);
	if (bytes > config.max_value_bytes - m->contents_length)
		bytes = config.max_value_bytes - m->contents_length;
	if (bytes > bytes_left_in_page(address))
		bytes = bytes_left_in_page(address);
	if (bytes > PMUD_VALUE_CHUNK_BYTES - used)
		bytes = PMUD_VALUE_CHUNK_BYTES - used;
	barrier_var(bytes);
	if (bytes > PMUD_VALUE_CHUNK_BYTES || !read_target(&m->chunk.data[used], bytes, address))
		return cut_contents(m);
	m->text.at += bytes;
	m->contents_length += bytes;
	m->chunk.bytes += bytes;
	if (m->chunk.bytes == PMUD_VALUE_CHUNK_BYTES)
		flush_contents(m);
	return 0;
}

static __always_inline void put_memory(struct machine **ref, struct machine *m,
				       const struct pmud_op *op)
{
	struct text *text = &m->text;

	text->address = m->registers[op->left];
	text->limit = m->registers[op->right];
	text->at = 0;
	if (!m->why_unknown && text->limit && !read_target(text->window, 1, text->address))
		fail_read(m, text->address);
	m->result = text->limit;
	put_number(m, sizeof(__u32));
	if (!m->why_unknown)
		bpf_loop(MAX_LOOP_ITERATIONS, put_next_bytes, ref, 0);
}

static __always_inline void run_jump(struct machine *m, const struct pmud_op *op)
{
	if (!m->why_unknown && m->registers[op->left])
		return;
	if (op->operand < 0) {
		m->repeated_ops -= op->operand;
		if (m->repeated_ops > PMUD_MAX_REPEATED_OPS) {
			cut_contents(m);
			return;
		}
	}
	m->first_op += op->operand;
}

static __always_inline void run_contents_op(struct machine **ref, struct machine *m,
					    const struct pmud_op *op)
{
	if (m->has_not_returned) {
		fail_op(m, PMUD_VALUE_NO_RETURN);
	} else if (op->code == PMUD_CODE_JUMP) {
		run_jump(m, op);
	} else if (op->code == PMUD_CODE_OPEN) {
		begin_value(m, op->to - PMUD_REGISTER_KEPT);
		m->chunk.bytes = 0;
		m->contents_length = 0;
		m->contents_lack_room = false;
	} else if (op->code == PMUD_CODE_CLOSE) {
		flush_contents(m);
		m->result = m->contents_length;
		if (m->contents_lack_room)
			fail_op(m, PMUD_VALUE_NO_ROOM);
	} else if (op->code == PMUD_CODE_PUT_NUMBER) {
		m->result = m->registers[op->right] + op->operand;
		put_number(m, 8 - op->spare_bits / 8 % 8);
	} else {
		put_memory(ref, m, op);
	}
}

#endif
