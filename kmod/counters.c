/*
 * Gives a program a core's physical counters, on arm64 and RISC-V.
 *
 * The counters are taken from perf, as pinned events of the whole CPU. So the module and perf never
 * overwrite each other's, and perf keeps the PMU running. But perf reloads a register before it
 * wraps, and may move an event to another register. So each counter has a struct pmu_view, which
 * the program maps, and which says where the counter is and what to add to it.
 */
#include "module.h"

#include <linux/cpu.h>
#include <linux/mm.h>
#include <linux/nospec.h>
#include <linux/uaccess.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

struct counter {
	struct file *owner;
	u64 code;
	bool is_running;
	/* What its earlier events counted. */
	u64 base;
	/* Null while it is stopped or its CPU is offline. Changed only on that CPU. */
	struct perf_event *event;
};

/* If the CPU hotplug lock is needed too, it is taken first. */
static DEFINE_MUTEX(lock);
static struct counter *counters;
static struct pmu_view *views;

/* The index of a counter in `counters` and in `views`. */
static unsigned int index_of(unsigned int cpu, unsigned int id)
{
	return cpu * PMU_DEVICE_COUNTERS + id;
}

/* Brings a counter's view up to date. It must run on that counter's CPU. */
static void publish(unsigned int index)
{
	struct perf_event *event = counters[index].event;
	struct pmu_view *view = &views[index];

	view->sequence++;
	view->index = 0;
	if (!event || event->hw.idx < 0 || event->hw.state & PERF_HES_STOPPED)
		return;
	locate_counter(event, view);
	view->base = counters[index].base + local64_read(&event->count);
	view->previous = local64_read(&event->hw.prev_count);
}

void publish_counters(void)
{
	unsigned int first = index_of(smp_processor_id(), 0);
	unsigned int index;

	for (index = first; index < first + PMU_DEVICE_COUNTERS; index++) {
		if (counters[index].event)
			publish(index);
	}
}

struct change {
	unsigned int index;
	struct perf_event *event;
};

static void apply_change(void *argument)
{
	const struct change *change = argument;

	counters[change->index].event = change->event;
	publish(change->index);
}

static void set_event(unsigned int index, struct perf_event *event)
{
	struct change change = {index, event};

	smp_call_function_single(index / PMU_DEVICE_COUNTERS, apply_change, &change, true);
}

static u64 count_of(struct perf_event *event)
{
	u64 enabled;
	u64 running;

	return event ? perf_event_read_value(event, &enabled, &running) : 0;
}

static int start(unsigned int index)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .pinned = 1, .exclude_kernel = 1, .exclude_hv = 1};
	struct perf_event *event;

	if (counters[index].event)
		return 0;
	describe_event(counters[index].code, &attr);
	event = perf_event_create_kernel_counter(&attr, index / PMU_DEVICE_COUNTERS, NULL, NULL,
						 NULL);
	if (IS_ERR(event))
		return PTR_ERR(event);
	if (event->state != PERF_EVENT_STATE_ACTIVE) {
		perf_event_release_kernel(event);
		return -ENOSPC;
	}
	set_event(index, event);
	return 0;
}

static void stop(unsigned int index)
{
	struct perf_event *event = counters[index].event;

	if (!event)
		return;
	set_event(index, NULL);
	counters[index].base += count_of(event);
	perf_event_release_kernel(event);
}

void resume_counters(unsigned int cpu)
{
	unsigned int index;

	mutex_lock(&lock);
	for (index = index_of(cpu, 0); index < index_of(cpu + 1, 0); index++) {
		/* If this fails, later reads report it. */
		if (counters[index].is_running)
			start(index);
	}
	mutex_unlock(&lock);
}

void suspend_counters(unsigned int cpu)
{
	unsigned int index;

	mutex_lock(&lock);
	for (index = index_of(cpu, 0); index < index_of(cpu + 1, 0); index++)
		stop(index);
	mutex_unlock(&lock);
}

static int handle_request(struct file *file, unsigned int command, struct pmu_request *request)
{
	unsigned int index = index_of(request->cpu, request->id);
	struct counter *counter = &counters[index];
	int error = 0;

	/* Only the owner may use a counter, and programming a free one takes it. */
	if (counter->owner != file && (counter->owner || command != PMU_IOCTL_PROGRAM))
		return counter->owner ? -EBUSY : -ENODATA;
	if (command == PMU_IOCTL_READ) {
		request->value = counter->base + count_of(counter->event);
		if (!counter->is_running || !cpu_online(request->cpu))
			return 0;
		if (!counter->event || counter->event->state != PERF_EVENT_STATE_ACTIVE)
			return -ENOSPC;
		return 0;
	}
	if (!cpu_online(request->cpu))
		return -ENXIO;
	/* PROGRAM stops the old event and starts the new one. RUN does one of the two. */
	if (command == PMU_IOCTL_PROGRAM || !request->value)
		stop(index);
	if (command == PMU_IOCTL_PROGRAM)
		counter->code = request->value;
	if (command == PMU_IOCTL_PROGRAM || request->value)
		error = start(index);
	counter->is_running = counter->event;
	if (command == PMU_IOCTL_PROGRAM)
		counter->owner = error ? NULL : file;
	if (!counter->owner)
		counter->base = 0;
	return error;
}

long counters_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *user = (void __user *)argument;
	struct pmu_request request;
	int error;

	if (command != PMU_IOCTL_PROGRAM && command != PMU_IOCTL_RUN && command != PMU_IOCTL_READ)
		return -ENOTTY;
	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	if (request.cpu >= nr_cpu_ids || request.id >= PMU_DEVICE_COUNTERS)
		return -EINVAL;
	request.cpu = array_index_nospec(request.cpu, nr_cpu_ids);
	request.id = array_index_nospec(request.id, PMU_DEVICE_COUNTERS);
	cpus_read_lock();
	mutex_lock(&lock);
	error = handle_request(file, command, &request);
	mutex_unlock(&lock);
	cpus_read_unlock();
	if (!error && command == PMU_IOCTL_READ && copy_to_user(user, &request, sizeof(request)))
		return -EFAULT;
	return error;
}

int counters_mmap(struct file *file, struct vm_area_struct *area)
{
	if (area->vm_flags & VM_WRITE)
		return -EPERM;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_clear(area, VM_MAYWRITE);
#else
	area->vm_flags &= ~VM_MAYWRITE;
#endif
	return remap_vmalloc_range(area, views, area->vm_pgoff);
}

int counters_release(struct inode *inode, struct file *file)
{
	unsigned int index;

	cpus_read_lock();
	mutex_lock(&lock);
	for (index = 0; index < index_of(nr_cpu_ids, 0); index++) {
		if (counters[index].owner != file)
			continue;
		stop(index);
		counters[index] = (struct counter){};
	}
	mutex_unlock(&lock);
	cpus_read_unlock();
	return 0;
}

int make_counters(void)
{
	counters = vzalloc(index_of(nr_cpu_ids, 0) * sizeof(*counters));
	views = vmalloc_user(index_of(nr_cpu_ids, 0) * sizeof(*views));
	if (counters && views)
		return 0;
	free_counters();
	return -ENOMEM;
}

void free_counters(void)
{
	vfree(counters);
	vfree(views);
}
