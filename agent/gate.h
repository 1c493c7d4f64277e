/* Asks the kernel through the gate, which abi/gate.h explains. A request costs one trap. */
#ifndef PMUD_AGENT_GATE_H
#define PMUD_AGENT_GATE_H

#include "abi/gate.h"
#include "agent/memory.h"

typedef void gate_function(__u64 key, __u64 index, __u64 request, __u64 first, __u64 second);

static inline const struct pmud_thread_entry *entry_of(const struct pmud_thread *thread)
{
	return &agent()->threads[(thread->number - 1) % PMUD_AGENT_MAX_THREADS];
}

/* Only a session that has a gate has answers. */
static inline const struct pmud_gate_answer *answer_of(const struct pmud_thread *thread)
{
	return (const struct pmud_gate_answer *)entry_of(thread)->answer_address;
}

static inline gate_function *gate_for(enum pmud_gate_request request)
{
	__u64 offset = PMUD_GATE_FOR_THE_REST;

	if (request == PMUD_ASK_FOR_BLOCK)
		offset = PMUD_GATE_FOR_MEMORY;
	if (request == PMUD_ASK_TO_COPY_STACK_URGENTLY)
		offset = PMUD_GATE_FOR_URGENT_COPIES;
	return (gate_function *)&agent()->code[PMUD_AGENT_GATE_OFFSET + offset];
}

/* Returns the answer, or NULL if the request has failed. */
static inline const struct pmud_gate_answer *ask_gate(const struct pmud_thread *thread,
						      enum pmud_gate_request request, __u64 first,
						      __u64 second)
{
	const struct pmud_thread_entry *entry = entry_of(thread);
	const struct pmud_gate_answer *answer = (const void *)entry->answer_address;
	gate_function *gate = gate_for(request);
	__u64 successes;

	if (!answer)
		return NULL;
	successes = read_shared(answer->successes);
	gate(entry->gate_key, entry->gate_index, request, first, second);
	return read_shared(answer->successes) != successes ? answer : NULL;
}

#endif
