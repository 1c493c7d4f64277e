/*
 * Sends strings, buffers, arrays and lists of the target to the daemon, and matches strings against
 * patterns. The results are those of bpf/values/, so a capture is the same under either engine.
 */
#ifndef PMUD_AGENT_TEXTS_H
#define PMUD_AGENT_TEXTS_H

#include "agent/ring.h"
#include "agent/target_memory.h"

/* A hit gives up matching after this many steps. */
#define MAX_MATCH_STEPS (4 << 20)
#define POINTER_BYTES 8

/* A string or a buffer in the target. */
struct text {
	__u64 address;
	__u64 limit; /* its greatest length, in bytes */
	bool ends_at_nul;
};

/* A value that is being sent in chunks. */
struct blob {
	struct pmud_thread *thread;
	struct pmud_agent_details *details;
	__u8 slot;
	/* How many bytes have been sent, and PMUD_BLOB_CUT once it has been cut. */
	__u64 length;
};

static inline __u8 why_unreadable(__u64 address)
{
	return address < PMUD_PAGE_BYTES ? PMUD_VALUE_NULL_POINTER : PMUD_VALUE_UNREADABLE;
}

static inline __u64 smaller_of(__u64 one, __u64 other)
{
	return one < other ? one : other;
}

static inline __u64 length_before_nul(const __u8 *bytes, __u64 limit)
{
	__u64 length = 0;

	while (length < limit && bytes[length])
		length++;
	return length;
}

/* Returns false if the ring has no room. */
static bool send_chunk(struct blob *blob, const __u8 *data, __u64 bytes, __u32 element_end)
{
	__u64 record_bytes = pmud_agent_chunk_bytes(bytes);
	__u64 in_words = bytes - bytes % sizeof(__u64);
	struct pmud_agent_value_chunk *record =
		begin_record(blob->thread, PMUD_AGENT_VALUE_CHUNK, record_bytes);

	if (!record)
		return false;
	record->chunk.slot = blob->slot;
	record->chunk.bytes = bytes;
	record->chunk.element_end = element_end;
	record->chunk.serial = pmud_agent_values(settings(), blob->details)->serial;
	copy_words(record->chunk.data, data, in_words);
	for (__u64 i = in_words; i < bytes; i++)
		write_shared(record->chunk.data[i], data[i]);
	commit_record(blob->thread, record_bytes);
	blob->details->has_value_chunks = true;
	return true;
}

/* Adds the text to the blob. Returns why none of it could be sent, or else 0. */
static __u8 send_text(struct blob *blob, const struct text *text)
{
	struct known_memory *memory = &workspace_of(blob->thread)->memory;
	__u64 max_bytes = settings()->max_value_bytes;

	for (__u64 at = 0; at < text->limit;) {
		__u64 address = text->address + at;
		__u64 wanted = smaller_of(text->limit - at, bytes_left_in_block(address));
		const __u8 *data = bytes_at(memory, address);
		__u64 length;

		if (!data && at == 0)
			return why_unreadable(address);
		if (blob->length < max_bytes)
			wanted = smaller_of(wanted, max_bytes - blob->length);
		length = data && text->ends_at_nul ? length_before_nul(data, wanted) : wanted;
		if (length == 0)
			break;
		if (!data || blob->length >= max_bytes) {
			blob->length |= PMUD_BLOB_CUT;
			break;
		}
		if (!send_chunk(blob, data, length, PMUD_ELEMENT_GOES_ON)) {
			if (at == 0)
				return PMUD_VALUE_NO_ROOM;
			blob->length |= PMUD_BLOB_CUT;
			break;
		}
		at += length;
		blob->length += length;
		if (length < wanted)
			break;
	}
	return 0;
}

/* An array of pointers in the target, such as argv. */
struct list {
	__u64 address;
	__u64 count;
	__u64 lengths;	  /* the address of the elements' lengths, or 0 */
	__u64 row_length; /* 0 unless the pointers come in rows */
	bool has_strings;
};

/* Returns whether the element's pointer and length could be read. */
static inline bool find_element(struct known_memory *memory, const struct list *list, __u64 index,
				struct text *text)
{
	__u64 pointer_at = list->address + POINTER_BYTES * index;

	if (list->row_length) {
		__u64 row_at = list->address + POINTER_BYTES * (index / list->row_length);

		if (!read_integer(memory, row_at, POINTER_BYTES, &pointer_at))
			return false;
		pointer_at += POINTER_BYTES * (index % list->row_length);
	}
	text->limit = 0;
	if (!read_integer(memory, pointer_at, POINTER_BYTES, &text->address))
		return false;
	if (list->lengths && !read_integer(memory, list->lengths + POINTER_BYTES * index,
					   POINTER_BYTES, &text->limit))
		return false;
	/* A negative length makes the element null, as a null pointer does. */
	if (text->limit >= PMUD_NEGATIVE_LENGTH_BYTES)
		text->address = 0;
	text->ends_at_nul = list->has_strings && !text->limit;
	if (text->ends_at_nul)
		text->limit = ~0ULL;
	return true;
}

/* Returns why the list has no value, or else 0. */
static inline __u8 send_list(struct blob *blob, const struct list *list)
{
	struct known_memory *memory = &workspace_of(blob->thread)->memory;

	for (__u64 index = 0; index < list->count && !(blob->length & PMUD_BLOB_CUT); index++) {
		__u8 why_null = PMUD_VALUE_UNREADABLE;
		struct text text;

		if (index == PMUD_MAX_LIST_ELEMENTS || blob->length > settings()->max_value_bytes) {
			blob->length |= PMUD_BLOB_CUT;
			break;
		}
		if (find_element(memory, list, index, &text))
			why_null = send_text(blob, &text);
		else if (index == 0)
			return why_unreadable(list->address);
		if (why_null == PMUD_VALUE_NO_ROOM ||
		    !send_chunk(blob, NULL, 0,
				why_null ? PMUD_ELEMENT_UNREADABLE : PMUD_ELEMENT_ENDS))
			return PMUD_VALUE_NO_ROOM;
		blob->length += PMUD_ELEMENT_HEADER_BYTES;
	}
	return 0;
}

/* Returns a byte, PMUD_WILDCARD_END past the text's end, or -1 if it cannot be read. */
static inline int byte_of_text(struct known_memory *memory, const struct text *text, __u64 at)
{
	const __u8 *byte;

	if (at >= text->limit)
		return PMUD_WILDCARD_END;
	/* Without `memory`, the text is the agent's own. */
	byte = memory ? bytes_at(memory, text->address + at) : (const __u8 *)text->address + at;
	if (!byte)
		return -1;
	return !*byte && text->ends_at_nul ? PMUD_WILDCARD_END : *byte;
}

static struct pmud_op_result match_text(struct known_memory *memory, const struct text *text,
					const __u32 *pattern)
{
	/* Where to try again if what follows the last star does not match. */
	const __u32 *after_star = NULL;
	__u64 star_took_up_to = 0;
	__u64 at = 0;

	for (__u32 step = 0; step < MAX_MATCH_STEPS; step++) {
		int byte;

		if (*pattern == PMUD_WILDCARD_ANY_TEXT) {
			after_star = ++pattern;
			star_took_up_to = at;
			continue;
		}
		byte = byte_of_text(memory, text, at);
		if (byte < 0)
			return pmud_unknown_because(why_unreadable(text->address + at));
		if (*pattern == PMUD_WILDCARD_END && pattern == after_star)
			return pmud_known(true);
		if (byte == PMUD_WILDCARD_END)
			return pmud_known(*pattern == PMUD_WILDCARD_END);
		if (*pattern == (__u32)byte || *pattern == PMUD_WILDCARD_ANY_BYTE) {
			pattern++;
			at++;
		} else if (after_star) {
			pattern = after_star;
			at = ++star_took_up_to;
		} else {
			return pmud_known(false);
		}
	}
	return pmud_unknown_because(PMUD_VALUE_NO_ROOM);
}

#endif
