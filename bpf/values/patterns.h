/*
 * Matches a string of the target against a pattern, for ==, != and globs.
 *
 * The string may be long, and its end may be near an unmapped page. So it is read a window at a
 * time, and only as far as the pattern needs.
 */
#ifndef PMUD_BPF_VALUES_PATTERNS_H
#define PMUD_BPF_VALUES_PATTERNS_H

#include "bpf/values/machine.h"

#define MAX_MATCH_ITERATIONS (4 << 20)
/* The value of retry_pattern_at until the pattern has had a star. */
#define NO_RETRY (~0U)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, __u32); /* a byte, or an enum pmud_wildcard */
} patterns SEC(".maps");

/* Returns the text's next byte, PMUD_WILDCARD_END at its end, or -1 if it cannot be read. */
static __always_inline int next_byte(struct text *text)
{
	int byte;

	if (text->at >= text->limit)
		return PMUD_WILDCARD_END;
	if (text->at - text->window_at >= text->window_bytes) {
		__u64 bytes = bytes_left_in_page(text->address + text->at);

		if (bytes > TEXT_WINDOW_BYTES)
			bytes = TEXT_WINDOW_BYTES;
		text->window_at = text->at;
		text->window_bytes = bytes;
		if (!read_target(text->window, bytes, text->address + text->at))
			return -1;
	}
	byte = text->window[(text->at - text->window_at) % TEXT_WINDOW_BYTES];
	return !byte && text->ends_at_nul ? PMUD_WILDCARD_END : byte;
}

static __always_inline long end_match(struct machine *m, bool matches)
{
	m->result = matches;
	m->why_unknown = 0;
	return 1;
}

static long match_byte(__u64 index, struct machine **ref)
{
	struct machine *m = *ref;
	struct text *text = &m->text;
	const __u32 *wanted = bpf_map_lookup_elem(&patterns, &text->pattern_at);
	int byte;

	if (!wanted)
		return 1;
	if (*wanted == PMUD_WILDCARD_ANY_TEXT) {
		text->pattern_at++;
		text->retry_pattern_at = text->pattern_at;
		text->retry_at = text->at;
		return 0;
	}
	byte = next_byte(text);
	if (byte < 0)
		return fail_read(m, text->address + text->at);
	/* A star at the pattern's end matches whatever is left. */
	if (*wanted == PMUD_WILDCARD_END && text->retry_pattern_at == text->pattern_at)
		return end_match(m, true);
	if (byte == PMUD_WILDCARD_END)
		return end_match(m, *wanted == PMUD_WILDCARD_END);
	if (*wanted == byte || *wanted == PMUD_WILDCARD_ANY_BYTE) {
		text->pattern_at++;
		text->at++;
	} else if (text->retry_pattern_at != NO_RETRY) {
		/* Let the last star take one more byte. */
		text->pattern_at = text->retry_pattern_at;
		text->retry_at++;
		text->at = text->retry_at;
	} else {
		return end_match(m, false);
	}
	return 0;
}

/* The caller has set the text's address, limit and pattern. */
static __always_inline void match_text(struct machine **ref, struct machine *m, bool is_comm)
{
	struct text *text = &m->text;

	text->window_at = 0;
	text->window_bytes = 0;
	text->retry_pattern_at = NO_RETRY;
	if (is_comm) {
		bpf_get_current_comm(text->window, PMUD_COMM_BYTES);
		text->window_bytes = PMUD_COMM_BYTES;
		text->limit = PMUD_COMM_BYTES;
	}
	m->why_unknown = PMUD_VALUE_NO_ROOM; /* this stays if the iterations run out */
	bpf_loop(MAX_MATCH_ITERATIONS, match_byte, ref, 0);
}

#endif
