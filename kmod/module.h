/*
 * pmu_utils.ko lets user mode read the counters, on every CPU, for as long as it is loaded. Only
 * the raw mode of libpmu needs it.
 *
 * On x86 it changes one setting (access_x86.c). On arm64 and RISC-V it has to keep perf from taking
 * the access away (hooks.c), and it also hands out counters through its device (counters.c).
 */
#ifndef PMU_UTILS_KMOD_H
#define PMU_UTILS_KMOD_H

#define pr_fmt(format) "pmu_utils: " format

#include <linux/fs.h>
#include <linux/perf_event.h>

#include "pmu_device.h"

/* These are in access_x86.c or in hooks.c. Without a PMU, open_access warns and succeeds. */
int open_access(void);
void close_access(void);

#ifndef CONFIG_X86

/* access_arm64.c and access_riscv.c each define the following. */

/* A kernel function to probe. By then perf may have closed access, or changed a counter. */
struct hook_site {
	const char *name;
	enum {
		ON_RETURN,
		ON_ENTRY,
		IN_ITS_PLACE
	} when;
	bool is_required;
};

#define MAX_HOOKS 4
extern const struct hook_site hook_sites[MAX_HOOKS];

bool find_pmu(void);
/* These act on this CPU, with interrupts off. */
unsigned long default_access(void);
void allow_access(void);
void restore_access(unsigned long saved);

void describe_event(u64 code, struct perf_event_attr *attr);
/* Sets the index and the mask, for an event that is counting. */
void locate_counter(struct perf_event *event, struct pmu_view *view);

/* counters.c defines the rest. */

int make_counters(void);
void free_counters(void);
/* Updates the views of this CPU's counters. Interrupts must be off. */
void publish_counters(void);
/* These run on a CPU that has just come online, or is about to go offline. */
void resume_counters(unsigned int cpu);
void suspend_counters(unsigned int cpu);

long counters_ioctl(struct file *file, unsigned int command, unsigned long argument);
int counters_mmap(struct file *file, struct vm_area_struct *area);
int counters_release(struct inode *inode, struct file *file);

#endif

#endif
