/*
 * The memory of each thread, without the task storage of Linux 5.13. Include session.h, and not
 * this. It has the names of bpf/storage.h.
 *
 * Before Linux 6.1 a tracing program cannot allocate safely, so every table has its memory from the
 * start. What must last is small, and is in a table with the task's address as its key. Working
 * memory is large, but before Linux 6.0 a uprobe's program cannot be preempted, so it can belong to
 * the CPU. A kernel that can preempt those programs has task storage, and there that is used.
 */
#ifndef PMUD_BPF_FALLBACK_STORAGE_H
#define PMUD_BPF_FALLBACK_STORAGE_H

#define LASTING_STORAGE(name, value_type)                                                          \
	_Static_assert(sizeof(value_type) <= sizeof(empty_storage), "");                           \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_HASH);                                                   \
		__uint(max_entries, 1); /* set by the daemon */                                    \
		__type(key, __u64);                                                                \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

/* With config.works_per_cpu, the daemon makes each of these a per-CPU array. */
#define WORKING_STORAGE(name, value_type)                                                          \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_TASK_STORAGE);                                           \
		__uint(map_flags, BPF_F_NO_PREALLOC);                                              \
		__type(key, int);                                                                  \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

static const struct thread empty_storage;
/* It is not on the stack, where it would push some frames over their limit. */
static const __u32 only_key;

static __always_inline void *lasting_storage(void *map, __u64 flags)
{
	__u64 task = bpf_get_current_task();
	void *storage = bpf_map_lookup_elem(map, &task);

	if (storage || !(flags & BPF_LOCAL_STORAGE_GET_F_CREATE))
		return storage;
	if (bpf_map_update_elem(map, &task, &empty_storage, BPF_NOEXIST))
		atomic_add(state.refused_storages, 1);
	return bpf_map_lookup_elem(map, &task);
}

static __always_inline void *working_storage(void *map)
{
	if (config.works_per_cpu)
		return bpf_map_lookup_elem(map, &only_key);
	return bpf_task_storage_get(map, typed_current_task(), NULL,
				    BPF_LOCAL_STORAGE_GET_F_CREATE);
}

#define is_lasting(map) (sizeof(*(map)->key) == sizeof(__u64))
#define own_storage(map)                                                                           \
	(is_lasting(map) ? lasting_storage(map, BPF_LOCAL_STORAGE_GET_F_CREATE)                    \
			 : working_storage(map))
/* The code calls this only for lasting storage, and for the current thread. */
#define bpf_task_storage_get(map, task, value, flags) lasting_storage(map, flags)

static __always_inline void forget_storage(void *map)
{
	__u64 task = bpf_get_current_task();

	bpf_map_delete_elem(map, &task);
}

/*
 * A thread cannot reserve numbers without an atomic that returns a value, so it counts on from a
 * random one of 62 bits. Two serials then collide about as rarely as the hashes of two stacks.
 */
static __always_inline __u64 reserve_serials(void)
{
	return ((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) >> 2;
}

#endif
