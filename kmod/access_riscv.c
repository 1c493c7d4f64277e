/*
 * scounteren decides which counters user mode may read. perf clears a counter's bit when it is done
 * with it. Counters stand still until the firmware starts them, which perf has it do.
 */
#include "module.h"

#include <asm/csr.h>
#include <asm/sbi.h>

#define MAX_COUNTERS 64
#define CSR_OF(info) ((info)&0xfff)
#define TOP_BIT_OF(info) ((info) >> 12 & 0x3f)
#define IS_FIRMWARE(info) ((info) >> 63)

/* ftrace owns a function's first instructions, so there are no return probes here. */
const struct hook_site hook_sites[MAX_HOOKS] = {
	/* The driver calls it last, whenever it starts, reloads or removes a counter. */
	{"perf_event_update_userpage", ON_ENTRY, true},
	{"pmu_sbi_reset_scounteren", IN_ITS_PLACE},
};

/* The firmware's description of each counter, by its own numbers, which perf uses too. */
static unsigned long infos[MAX_COUNTERS];

bool find_pmu(void)
{
	int i;

	if (sbi_probe_extension(SBI_EXT_PMU) <= 0)
		return false;
	for (i = 0; i < MAX_COUNTERS; i++) {
		struct sbiret info =
			sbi_ecall(SBI_EXT_PMU, SBI_EXT_PMU_COUNTER_GET_INFO, i, 0, 0, 0, 0, 0);

		infos[i] = info.error || IS_FIRMWARE(info.value) ? 0 : info.value;
	}
	return true;
}

unsigned long default_access(void)
{
	return csr_read(CSR_SCOUNTEREN);
}

void allow_access(void)
{
	csr_write(CSR_SCOUNTEREN, U32_MAX);
}

void restore_access(unsigned long saved)
{
	csr_write(CSR_SCOUNTEREN, saved);
}

void describe_event(u64 code, struct perf_event_attr *attr)
{
	bool is_general = code == SBI_PMU_HW_CPU_CYCLES || code == SBI_PMU_HW_INSTRUCTIONS;

	attr->type = is_general ? PERF_TYPE_HARDWARE : PERF_TYPE_RAW;
	attr->config = is_general ? code - SBI_PMU_HW_CPU_CYCLES : code;
}

void locate_counter(struct perf_event *event, struct pmu_view *view)
{
	unsigned long info = event->hw.idx < MAX_COUNTERS ? infos[event->hw.idx] : 0;

	view->index = info ? CSR_OF(info) - CSR_CYCLE + 1 : 0;
	view->mask = GENMASK_ULL(TOP_BIT_OF(info), 0);
}
