/*
 * Takes strings, buffers and arrays out of the target, a piece at a time. Pieces go to the ring
 * ahead of their hit, unless the hit may yet be rejected: then they wait in a table.
 */
#ifndef PMUD_BPF_PIECES_H
#define PMUD_BPF_PIECES_H

#include "bpf/values/machine.h"

#define PIECE_HEADER_BYTES __builtin_offsetof(struct pmud_value_chunk, data)
/* The most that bpf_loop allows. The limits on bytes and elements end a value sooner. */
#define MAX_PIECES (1 << 23)

struct piece_key {
	__u64 serial;
	__u64 index;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, struct piece_key);
	__type(value, struct pmud_value_chunk);
} held_value_chunks SEC(".maps");

static __always_inline bool send_piece(struct pmud_value_chunk *piece)
{
	__u64 bytes = piece->bytes;

	return bytes <= PMUD_VALUE_CHUNK_BYTES &&
	       !bpf_ringbuf_output(&ring, piece, PIECE_HEADER_BYTES + bytes, BPF_RB_NO_WAKEUP);
}

static __noinline bool keep_piece(struct machine *m)
{
	struct piece_key key = {m->piece.serial, m->held_value_chunks};

	if (MAY_SLEEP || !(m->piece.bytes | m->piece.element_end))
		return true;
	if (!config.holds_value_chunks)
		return send_piece(&m->piece);
	if (bpf_map_update_elem(&held_value_chunks, &key, &m->piece, BPF_ANY))
		return false;
	m->held_value_chunks++;
	return true;
}

/*
 * Returns how many bytes the value has here, which is less than `bytes` at its end, or -1. A piece
 * lies within one page, so no page after a string's end is touched.
 */
static __always_inline long read_piece(struct machine *m, __u64 address, __u64 bytes)
{
	char *data = m->piece.data;
	long length;

	if (address < PMUD_PAGE_BYTES || (MAY_SLEEP && !read_target(data, 1, address)))
		return -1;
	if (!m->text.ends_at_nul)
		return MAY_SLEEP || read_target(data, bytes, address) ? bytes : -1;
	/* With its NUL, except that older kernels say 0 for an empty string. */
	length = bpf_probe_read_user_str(data, bytes, (void *)address);
	if (length < 0)
		return -1;
	length -= length > 0;
	if (length != bytes - 1)
		return length;
	/* The helper puts a NUL in place of the last byte, so that one is read by itself. */
	if (!read_target(&data[(bytes - 1) % PMUD_VALUE_CHUNK_BYTES], 1, address + length))
		return -1;
	return data[(bytes - 1) % PMUD_VALUE_CHUNK_BYTES] ? bytes : length;
}

static __always_inline long cut_blob(struct machine *m)
{
	m->result |= PMUD_BLOB_CUT;
	return 1;
}

/* Returns 1 once the text has ended, been cut or failed. The result counts the value's bytes. */
static __always_inline long take_next_piece(struct machine *m)
{
	struct text *text = &m->text;
	__u64 address = text->address + text->at;
	__u64 bytes = text->limit - text->at;
	long length;

	if (bytes > bytes_left_in_page(address))
		bytes = bytes_left_in_page(address);
	if (m->result < config.max_value_bytes && bytes > config.max_value_bytes - m->result)
		bytes = config.max_value_bytes - m->result;
	barrier_var(bytes);
	if (bytes > PMUD_VALUE_CHUNK_BYTES)
		bytes = PMUD_VALUE_CHUNK_BYTES;
	if (!bytes)
		return 1;
	length = read_piece(m, address, bytes);
	if (length < 0)
		return text->at ? cut_blob(m) : fail_read(m, address);
	if (m->result >= config.max_value_bytes)
		return length ? cut_blob(m) : 1;
	m->piece.bytes = length;
	if (!keep_piece(m))
		return text->at ? cut_blob(m) : fail_step(m, PMUD_VALUE_NO_ROOM);
	text->at += m->piece.bytes;
	m->result += m->piece.bytes;
	return length < bytes ? 1 : 0;
}

static long take_piece(__u64 index, struct machine **ref)
{
	return take_next_piece(*ref);
}

static __always_inline void begin_value(struct machine *m, __u8 slot)
{
	m->piece.type = PMUD_RECORD_VALUE_CHUNK;
	m->piece.slot = slot;
	m->piece.element_end = PMUD_ELEMENT_GOES_ON;
	m->result = 0;
}

/* The caller has set the text's address and limit. */
static __always_inline void take_blob(struct machine **ref, struct machine *m, __u8 slot)
{
	begin_value(m, slot);
	bpf_loop(MAX_PIECES, take_piece, ref, 0);
}

struct release {
	struct piece_key key;
	bool sends;
};

static long release_piece(__u64 index, struct release *release)
{
	struct pmud_value_chunk *piece;

	release->key.index = (__u32)index;
	piece = release->sends ? bpf_map_lookup_elem(&held_value_chunks, &release->key) : NULL;
	/* The daemon notices a value that lacks a piece. */
	if (piece)
		send_piece(piece);
	bpf_map_delete_elem(&held_value_chunks, &release->key);
	return 0;
}

__noinline int release_pieces(__u64 serial, __u32 count, bool sends)
{
	struct release release = {.key.serial = serial, .sends = sends};

	if (config.holds_value_chunks)
		bpf_loop(count, release_piece, &release, 0);
	return 0;
}

#endif
