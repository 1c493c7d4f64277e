/*
 * PMUSERENR_EL0 decides what user mode may do. perf writes it whenever it starts the PMU.
 */
#include "module.h"

#include <asm/sysreg.h>
#include <linux/version.h>

/* These bits allow only reading, so user mode cannot program anything. */
#define READ_CYCLES BIT(2)
#define READ_EVENTS BIT(3)
#define CYCLE_COUNTER 31

const struct hook_site hook_sites[MAX_HOOKS] = {
	{"armv8pmu_start", ON_RETURN, true},
	/* armv8pmu_start may be inlined into this one. */
	{"armv8pmu_handle_irq", ON_RETURN, true},
	{"armv8pmu_reset", ON_RETURN},
	{"armv8pmu_disable_user_access_ipi", ON_RETURN},
};

bool find_pmu(void)
{
	unsigned int version = read_sysreg(id_aa64dfr0_el1) >> 8 & 0xf;

	return version != 0 && version != 0xf;
}

unsigned long default_access(void)
{
	return 0;
}

void allow_access(void)
{
	write_sysreg(read_sysreg(pmuserenr_el0) | READ_CYCLES | READ_EVENTS, pmuserenr_el0);
}

void restore_access(unsigned long saved)
{
	write_sysreg(saved, pmuserenr_el0);
}

void describe_event(u64 code, struct perf_event_attr *attr)
{
	attr->type = PERF_TYPE_RAW;
	attr->config = code;
}

void locate_counter(struct perf_event *event, struct pmu_view *view)
{
	/* Before 6.12, perf numbered the cycle counter 0, and the others from 1. */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
	view->index = event->hw.idx + 1;
#else
	view->index = event->hw.idx ?: CYCLE_COUNTER + 1;
#endif
	view->mask = U32_MAX;
}
