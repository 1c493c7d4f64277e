/*
 * Gives a program a core's physical counters, on arm64 and RISC-V.
 *
 * They are taken from perf, as pinned events of the whole CPU. So neither overwrites the other's,
 * and perf keeps the PMU running. perf reloads a register before it wraps, and may move an event to
 * another, so each counter has a view that says where it is and what to add.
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

/* Taken after the hotplug lock. */
static DEFINE_MUTEX(lock);
static struct counter *counters;
static struct pmu_view *views;

static unsigned int place_of(unsigned int cpu, unsigned int id)
{
	return cpu * PMU_DEVICE_COUNTERS + id;
}

static void publish(unsigned int place)
{
	struct perf_event *event = counters[place].event;
	struct pmu_view *view = &views[place];

	view->sequence++;
	view->index = 0;
	if (!event || event->hw.idx < 0 || event->hw.state & PERF_HES_STOPPED)
		return;
	locate_counter(event, view);
	view->base = counters[place].base + local64_read(&event->count);
	view->previous = local64_read(&event->hw.prev_count);
}

void publish_counters(void)
{
	unsigned int first = place_of(smp_processor_id(), 0);
	unsigned int place;

	for (place = first; place < first + PMU_DEVICE_COUNTERS; place++) {
		if (counters[place].event)
			publish(place);
	}
}

struct change {
	unsigned int place;
	struct perf_event *event;
};

static void apply_change(void *argument)
{
	const struct change *change = argument;

	counters[change->place].event = change->event;
	publish(change->place);
}

static void set_event(unsigned int place, struct perf_event *event)
{
	struct change change = {place, event};

	smp_call_function_single(place / PMU_DEVICE_COUNTERS, apply_change, &change, true);
}

static u64 count_of(struct perf_event *event)
{
	u64 enabled;
	u64 running;

	return event ? perf_event_read_value(event, &enabled, &running) : 0;
}

static int start(unsigned int place)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .pinned = 1, .exclude_kernel = 1, .exclude_hv = 1};
	struct perf_event *event;

	if (counters[place].event)
		return 0;
	describe_event(counters[place].code, &attr);
	event = perf_event_create_kernel_counter(&attr, place / PMU_DEVICE_COUNTERS, NULL, NULL,
						 NULL);
	if (IS_ERR(event))
		return PTR_ERR(event);
	if (event->state != PERF_EVENT_STATE_ACTIVE) {
		perf_event_release_kernel(event);
		return -ENOSPC;
	}
	set_event(place, event);
	return 0;
}

static void stop(unsigned int place)
{
	struct perf_event *event = counters[place].event;

	if (!event)
		return;
	set_event(place, NULL);
	counters[place].base += count_of(event);
	perf_event_release_kernel(event);
}

void resume_counters(unsigned int cpu)
{
	unsigned int place;

	mutex_lock(&lock);
	for (place = place_of(cpu, 0); place < place_of(cpu + 1, 0); place++) {
		/* If it fails, so do reads. */
		if (counters[place].is_running)
			start(place);
	}
	mutex_unlock(&lock);
}

void suspend_counters(unsigned int cpu)
{
	unsigned int place;

	mutex_lock(&lock);
	for (place = place_of(cpu, 0); place < place_of(cpu + 1, 0); place++)
		stop(place);
	mutex_unlock(&lock);
}

static int obey(struct file *file, unsigned int command, struct pmu_request *request)
{
	unsigned int place = place_of(request->cpu, request->id);
	struct counter *counter = &counters[place];
	int error = 0;

	if (counter->owner != file && (counter->owner || command != PMU_IOCTL_PROGRAM))
		return counter->owner ? -EBUSY : -ENODATA;
	if (command == PMU_IOCTL_READ) {
		request->value = counter->base + count_of(counter->event);
		if (!counter->is_running || !cpu_online(request->cpu))
			return 0;
		return counter->event && counter->event->state == PERF_EVENT_STATE_ACTIVE ? 0
											  : -ENOSPC;
	}
	if (!cpu_online(request->cpu))
		return -ENXIO;
	if (command == PMU_IOCTL_PROGRAM || !request->value)
		stop(place);
	if (command == PMU_IOCTL_PROGRAM)
		counter->code = request->value;
	if (command == PMU_IOCTL_PROGRAM || request->value)
		error = start(place);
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
	error = obey(file, command, &request);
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
	unsigned int place;

	cpus_read_lock();
	mutex_lock(&lock);
	for (place = 0; place < place_of(nr_cpu_ids, 0); place++) {
		if (counters[place].owner != file)
			continue;
		stop(place);
		counters[place] = (struct counter){};
	}
	mutex_unlock(&lock);
	cpus_read_unlock();
	return 0;
}

int make_counters(void)
{
	counters = vzalloc(place_of(nr_cpu_ids, 0) * sizeof(*counters));
	views = vmalloc_user(place_of(nr_cpu_ids, 0) * sizeof(*views));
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
