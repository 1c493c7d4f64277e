/*
 * Sends a string, a buffer or an array of the target to the daemon, whatever its size.
 *
 * It goes to the ring in value chunks, ahead of its hit. If a filter may still reject the hit when
 * its call ends, the chunks wait in a table instead, so that a rejected call costs no record.
 */
#ifndef PMUD_BPF_VALUES_CHUNKS_H
#define PMUD_BPF_VALUES_CHUNKS_H

#include "bpf/values/machine.h"

#define VALUE_CHUNK_HEADER_BYTES __builtin_offsetof(struct pmud_value_chunk, data)
/* This is the most that bpf_loop allows. The limits on bytes and elements end a value sooner. */
#define MAX_LOOP_ITERATIONS (1 << 23)

struct value_chunk_key {
	__u64 serial;
	__u64 index;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, struct value_chunk_key);
	__type(value, struct pmud_value_chunk);
} held_value_chunks SEC(".maps");

static __always_inline bool send_value_chunk(struct pmud_value_chunk *chunk)
{
	__u64 bytes = chunk->bytes;

	return bytes <= PMUD_VALUE_CHUNK_BYTES &&
	       !bpf_ringbuf_output(&ring, chunk, VALUE_CHUNK_HEADER_BYTES + bytes,
				   BPF_RB_NO_WAKEUP);
}

/* Sends the machine's chunk or holds it. Returns false if there is no room for it. */
static __noinline_if_room bool keep_value_chunk(struct machine *m)
{
	struct value_chunk_key key = {m->chunk.serial, m->held_value_chunks};

	if (MAY_SLEEP || !(m->chunk.bytes | m->chunk.element_end))
		return true;
	if (!config.holds_value_chunks)
		return send_value_chunk(&m->chunk);
	if (bpf_map_update_elem(&held_value_chunks, &key, &m->chunk, BPF_ANY))
		return false;
	m->held_value_chunks++;
	return true;
}

/*
 * Reads up to `bytes` into the machine's chunk. Returns how many it read, which is fewer at a
 * string's end, or -1. The bytes lie within one page, so no page after a string's end is touched.
 */
static __always_inline long read_value_chunk(struct machine *m, __u64 address, __u64 bytes)
{
	char *data = m->chunk.data;
	long length;

	if (address < PMUD_PAGE_BYTES)
		return -1;
	/* The sleepable program needs only one byte to bring the page in. */
	if (MAY_SLEEP && !read_target(data, 1, address))
		return -1;
	if (!m->text.ends_at_nul) {
		if (!MAY_SLEEP && !read_target(data, bytes, address))
			return -1;
		return bytes;
	}
	length = bpf_probe_read_user_str(data, bytes, (void *)address);
	if (length < 0) {
		note_unreadable(address);
		return -1;
	}
	/* The length includes the NUL, except that older kernels return 0 for an empty string. */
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

/* Returns 1 once the text has ended, been cut or failed. m->result counts the bytes sent. */
static __always_inline long take_next_value_chunk(struct machine *m)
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
	length = read_value_chunk(m, address, bytes);
	if (length < 0)
		return text->at ? cut_blob(m) : fail_read(m, address);
	if (m->result >= config.max_value_bytes)
		return length ? cut_blob(m) : 1;
	m->chunk.bytes = length;
	if (!keep_value_chunk(m))
		return text->at ? cut_blob(m) : fail_op(m, PMUD_VALUE_NO_ROOM);
	text->at += m->chunk.bytes;
	m->result += m->chunk.bytes;
	return length < bytes ? 1 : 0;
}

static long take_value_chunk(__u64 index, struct machine **ref)
{
	return take_next_value_chunk(*ref);
}

static __always_inline void begin_value(struct machine *m, __u8 field)
{
	m->chunk.type = PMUD_RECORD_VALUE_CHUNK;
	m->chunk.slot = field;
	m->chunk.element_end = PMUD_ELEMENT_GOES_ON;
	m->result = 0;
}

/* The caller has set the text's address and limit. */
static __always_inline void take_blob(struct machine **ref, struct machine *m, __u8 field)
{
	begin_value(m, field);
	bpf_loop(MAX_LOOP_ITERATIONS, take_value_chunk, ref, 0);
}

struct release {
	struct value_chunk_key key;
	bool sends;
};

static long release_value_chunk(__u64 index, struct release *release)
{
	struct pmud_value_chunk *chunk = NULL;

	release->key.index = (__u32)index;
	if (release->sends)
		chunk = bpf_map_lookup_elem(&held_value_chunks, &release->key);
	/* If the ring is full, the daemon notices that the value is shorter than its length. */
	if (chunk)
		send_value_chunk(chunk);
	bpf_map_delete_elem(&held_value_chunks, &release->key);
	return 0;
}

/* Takes a call's chunks out of the table, and sends them if the call was not rejected. */
__noinline int release_value_chunks(__u64 serial, __u32 count, bool sends)
{
	struct release release = {.key.serial = serial, .sends = sends};

	if (config.holds_value_chunks)
		bpf_loop(count, release_value_chunk, &release, 0);
	return 0;
}

#endif
