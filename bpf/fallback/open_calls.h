/*
 * Goes through a table of calls, without the bpf_for_each_map_elem of Linux 5.13.
 *
 * A preallocated hash map keeps its elements in one array, and each ends with its key and its
 * value. This reads every key there, and looks it up. An element that is free may still have an old
 * key, so a call may be visited twice, which does no harm.
 */
#ifndef PMUD_BPF_FALLBACK_OPEN_CALLS_H
#define PMUD_BPF_FALLBACK_OPEN_CALLS_H

#define KEYS_PER_ROUND 256
/* The array has one more element for each CPU, and any of its elements may be in use. */
#define SPARE_ELEMENTS config.possible_cpus
#define MAX_ELEMENTS (PMUD_FALLBACK_FAR_CALLS + SPARE_ELEMENTS)

_Static_assert(PMUD_NEAR_CALLS <= PMUD_FALLBACK_FAR_CALLS, "");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_htab {
	struct bpf_map {
		__u32 value_size;
		__u32 max_entries;
	} map;
	void *elems;
	__u32 elem_size;
};

#pragma clang attribute pop

static __always_inline __u64 address_of_key(struct bpf_htab *table, __u64 index)
{
	__u64 end =
		(__u64)kernel_field(table, elems) + (index + 1) * kernel_field(table, elem_size);

	return end - kernel_field(table, map.value_size) - sizeof(struct pmud_call_key);
}

__noinline int mark_call_with_key_at(__u64 address)
{
	struct exiting *ref = config.returns ? own_storage(&exiting_threads) : NULL;
	struct pmud_call_key key;
	struct pmud_call *call;

	if (!ref || bpf_probe_read_kernel(&key, sizeof(key), (void *)address) ||
	    key.pid != ref->pid)
		return 0;
	call = find_call(&key);
	if (call)
		mark_call(NULL, &key, call, &ref);
	return 0;
}

__noinline int round_of_marks(__u64 table_address, __u32 first)
{
	struct bpf_htab *table = (void *)table_address;
	__u64 address = address_of_key(table, first);
	__u64 step = kernel_field(table, elem_size);
	__u32 count = kernel_field(table, map.max_entries) + SPARE_ELEMENTS;

	for (__u32 i = 0; config.returns && i < KEYS_PER_ROUND; i++) {
		if (first + i >= count)
			break;
		mark_call_with_key_at(address + i * step);
	}
	return first + KEYS_PER_ROUND < count ? LOOP_CONTINUE : LOOP_STOP;
}

static __always_inline void for_each_of_mark_call(void *map, void *context)
{
	struct exiting **ref = context;
	__u64 table_address = as_number(map, &(*ref)->word);

	for (__u32 first = 0; first < MAX_ELEMENTS; first += KEYS_PER_ROUND) {
		if (round_of_marks(table_address, first))
			break;
	}
}

#endif
