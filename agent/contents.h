/*
 * Sends the contents of a container, an enum or a struct, which a program adds piece by piece. The
 * bytes are those of bpf/values/contents.h. Once they have been cut, no more is added.
 */
#ifndef PMUD_AGENT_CONTENTS_H
#define PMUD_AGENT_CONTENTS_H

#include "agent/texts.h"

static inline void put_number(struct blob *blob, __u8 why_unknown, __u64 number, __u32 bytes)
{
	__u64 known = why_unknown ? 0 : number;
	__u64 piece[2] = {known << 8 | why_unknown, known >> 56};

	/* A length that is already marked as cut is over the limit too. */
	if (blob->length + 1 + bytes <= settings()->max_value_bytes &&
	    send_chunk(blob, (const __u8 *)piece, 1 + bytes, PMUD_ELEMENT_GOES_ON))
		blob->length += 1 + bytes;
	else
		blob->length |= PMUD_BLOB_CUT;
}

static inline void put_memory(struct blob *blob, __u8 why_unknown, const struct text *text)
{
	struct known_memory *memory = &workspace_of(blob->thread)->memory;

	if (!why_unknown && text->limit && !bytes_at(memory, text->address))
		why_unknown = why_unreadable(text->address);
	put_number(blob, why_unknown, text->limit, sizeof(__u32));
	if (!why_unknown && !(blob->length & PMUD_BLOB_CUT) && send_text(blob, text))
		blob->length |= PMUD_BLOB_CUT;
}

#endif
