/*
 * What /dev/pmu_utils offers on arm64 and RISC-V. A counter belongs to the open file that
 * programmed it, and is given back when that is closed and unmapped.
 */
#ifndef PMU_DEVICE_H
#define PMU_DEVICE_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PMU_DEVICE_COUNTERS 32

struct pmu_request {
	__u32 cpu;
	__u32 id;
	__u64 value;
};

/* Starts counting the event whose code is the value, in user mode. The count is not reset. */
#define PMU_IOCTL_PROGRAM _IOW('p', 0xa0, struct pmu_request)
/* Stops the counter if the value is 0, and else starts it. */
#define PMU_IOCTL_RUN _IOW('p', 0xa1, struct pmu_request)
#define PMU_IOCTL_READ _IOWR('p', 0xa2, struct pmu_request)

/*
 * The device maps, read-only, as an array of these: PMU_DEVICE_COUNTERS for each CPU. On that CPU,
 * the count is base + ((the register - previous) & mask), unless the sequence changed meanwhile.
 */
struct pmu_view {
	__u32 sequence;
	/* As in perf's page: 1 + the register's number, or 0 if it cannot be read now. */
	__u32 index;
	__u64 base;
	__u64 previous;
	__u64 mask;
};

#endif
