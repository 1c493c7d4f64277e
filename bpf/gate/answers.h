/*
 * Where the programs at the gate leave their answers for the agent. abi/gate.h explains the gate.
 */
#ifndef PMUD_BPF_GATE_ANSWERS_H
#define PMUD_BPF_GATE_ANSWERS_H

#include "abi/gate.h"
#include "bpf/session.h"

/* The daemon makes one of these for some threads of one process, which maps it. */
struct answer_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct pmud_gate_answer));
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u64);
	__array(values, struct answer_map);
} answer_maps SEC(".maps");

/* Returns NULL for a key that the daemon has not given out. */
static __noinline struct pmud_gate_answer *find_answer(__u64 key, __u32 index)
{
	void *answers = bpf_map_lookup_elem(&answer_maps, &key);

	return answers ? bpf_map_lookup_elem(answers, &index) : NULL;
}

static __always_inline struct pmud_gate_answer *answer_for_caller(const struct pt_regs *regs)
{
	return find_answer(regs_argument_0(regs), regs_argument_1(regs));
}

#endif
