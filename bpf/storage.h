/*
 * The memory that belongs to each thread, which is the kernel's task storage. Include session.h,
 * and not this. fallback/storage.h has the same names for older kernels.
 */
#ifndef PMUD_BPF_STORAGE_H
#define PMUD_BPF_STORAGE_H

/* Declares a map whose value lasts for as long as its thread. */
#define LASTING_STORAGE(name, value_type)                                                          \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_TASK_STORAGE);                                           \
		__uint(map_flags, BPF_F_NO_PREALLOC);                                              \
		__type(key, int);                                                                  \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

/* Declares a map whose value is needed during one hit. What it keeps for longer is only a cache. */
#define WORKING_STORAGE(name, value_type) LASTING_STORAGE(name, value_type)

#define STORAGE_TRIES 8

/*
 * Returns the current thread's value in a task storage map, and creates it if need be.
 *
 * The kernel does not wait for an allocator's lock on a program's behalf, so creating the value
 * fails while another CPU happens to hold one. That lasts only a moment, so this tries again. It
 * can still return NULL.
 */
static __always_inline void *own_storage(void *map)
{
	void *storage = NULL;

	for (int attempt = 0; attempt < STORAGE_TRIES && !storage; attempt++)
		storage = bpf_task_storage_get(map, bpf_get_current_task_btf(), NULL,
					       BPF_LOCAL_STORAGE_GET_F_CREATE);
	return storage;
}

/* Call this as a thread exits. Here the kernel frees the value by itself. */
static __always_inline void forget_storage(void *map)
{
}

/* Returns the number before the first of 2^32 serials that no other thread has. */
static __always_inline __u64 reserve_serials(void)
{
	return (fetch_and_add(state.serials, 1) + 1) << 32;
}

#endif
