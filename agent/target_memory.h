/*
 * Reads the target's memory without any risk of a fault.
 *
 * One range is sure to be mapped: the thread's own stack, from its stack pointer up. That is read
 * in place. Anything else may be unmapped by another thread at any instant, so the kernel reads it.
 */
#ifndef PMUD_AGENT_TARGET_MEMORY_H
#define PMUD_AGENT_TARGET_MEMORY_H

#include "agent/gate.h"
#include "agent/workspace.h"

static inline const struct pmud_thread *thread_of(struct known_memory *memory)
{
	return at_offset(memory,
			 -offsetof(struct workspace, memory) - settings()->workspace_offset);
}

static inline bool is_within(const struct pmud_stack_bounds *bounds, __u64 address)
{
	return address >= bounds->start && address < bounds->end;
}

static inline __u64 bytes_left_in_block(__u64 address)
{
	return PMUD_GATE_BLOCK_BYTES - address % PMUD_GATE_BLOCK_BYTES;
}

static inline __u64 start_of_block(__u64 address)
{
	return address - address % PMUD_GATE_BLOCK_BYTES;
}

static inline void set_safe_range(struct known_memory *memory)
{
	bool is_on_own_stack = is_within(&memory->own_stack, memory->sp);

	memory->safe_start = start_of_block(memory->sp);
	memory->safe_bytes = is_on_own_stack ? memory->own_stack.end - memory->safe_start : 0;
}

/* Call this once in each hook, before anything is read. */
static inline void begin_reading(struct known_memory *memory, __u64 sp)
{
	memory->sp = sp;
	memory->answered_block = 0;
	memory->has_asked_for_bounds = false;
	set_safe_range(memory);
}

/* This is needed at a thread's first read, and again when the main stack has grown. */
static inline void learn_stack_bounds(struct known_memory *memory)
{
	const struct pmud_gate_answer *answer;

	if (memory->safe_bytes || memory->has_asked_for_bounds ||
	    is_within(&memory->last_other_stack, memory->sp))
		return;
	memory->has_asked_for_bounds = true;
	answer = ask_gate(thread_of(memory), PMUD_ASK_FOR_STACK_BOUNDS, memory->sp, 0);
	if (!answer)
		return;
	if (answer->stack.is_own)
		memory->own_stack = answer->stack;
	else
		memory->last_other_stack = answer->stack;
	set_safe_range(memory);
}

static inline bool is_safe(const struct known_memory *memory, __u64 address)
{
	return address - memory->safe_start < memory->safe_bytes;
}

static __attribute__((noinline)) const __u8 *fetch_bytes(struct known_memory *memory, __u64 address)
{
	__u64 block = start_of_block(address);

	if (address < PMUD_PAGE_BYTES)
		return NULL;
	learn_stack_bounds(memory);
	if (is_safe(memory, address))
		return (const __u8 *)address;
	if (memory->answered_block != block) {
		memory->answered_block = 0;
		if (!ask_gate(thread_of(memory), PMUD_ASK_FOR_BLOCK, block, 0))
			return NULL;
		memory->answered_block = block;
	}
	return &answer_of(thread_of(memory))->block[address - block];
}

/*
 * Returns the target's bytes from `address` to the end of its block, or NULL if they cannot be
 * read. They are valid until the next read.
 */
static inline const __u8 *bytes_at(struct known_memory *memory, __u64 address)
{
	return is_safe(memory, address) ? (const __u8 *)address : fetch_bytes(memory, address);
}

/* Reads an integer of 1 to 8 bytes at any address. Returns whether it could. */
static inline bool read_integer(struct known_memory *memory, __u64 address, __u32 bytes,
				__u64 *value)
{
	const __u8 *from = NULL;

	*value = 0;
	for (__u32 i = 0; i < bytes; i++, from++) {
		if (i == 0 || (address + i) % PMUD_GATE_BLOCK_BYTES == 0)
			from = bytes_at(memory, address + i);
		if (!from)
			return false;
		*value |= (__u64)*from << 8 * i;
	}
	return true;
}

#endif
