/*
 * Keeps user mode's access to the counters open on arm64 and RISC-V.
 *
 * A register of each CPU grants that access, and perf clears it again and again. So the module has
 * a kprobe on each kernel function that does, and sets the register again before user mode runs.
 */
#include "module.h"

#include <linux/cpuhotplug.h>
#include <linux/kprobes.h>

#define MAX_FTRACE_BYTES 8

struct access {
	bool is_open;
	unsigned long saved;
};

static DEFINE_PER_CPU(struct access, accesses);
/* A hook that is not ON_RETURN uses only the kprobe within its kretprobe. */
static struct kretprobe hooks[MAX_HOOKS];
static bool is_hooked[MAX_HOOKS];
static int hotplug_state;

static int at_entry(struct kprobe *probe, struct pt_regs *regs)
{
	unsigned long flags;

	local_irq_save(flags);
	if (this_cpu_ptr(&accesses)->is_open) {
		allow_access();
		publish_counters();
	}
	local_irq_restore(flags);
	return 0;
}

static int at_return(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	return at_entry(NULL, regs);
}

/* Skips the probed function. It has not yet touched the stack, and returns nothing. */
static int in_its_place(struct kprobe *probe, struct pt_regs *regs)
{
#ifdef CONFIG_RISCV
	instruction_pointer_set(regs, regs->ra);
#else
	instruction_pointer_set(regs, procedure_link_pointer(regs));
#endif
	return 1;
}

/*
 * These two run in a kernel thread on that CPU. So no program's own perf events are on it, and perf
 * will open access for those when the program runs again.
 */
static int on_cpu_online(unsigned int cpu)
{
	local_irq_disable();
	*this_cpu_ptr(&accesses) = (struct access){true, default_access()};
	allow_access();
	local_irq_enable();
	resume_counters(cpu);
	return 0;
}

static int on_cpu_offline(unsigned int cpu)
{
	suspend_counters(cpu);
	local_irq_disable();
	this_cpu_ptr(&accesses)->is_open = false;
	restore_access(this_cpu_ptr(&accesses)->saved);
	local_irq_enable();
	return 0;
}

static int add_hook(const struct hook_site *site, struct kretprobe *hook)
{
	int error = -EINVAL;
	unsigned int offset;

	if (site->when == ON_RETURN) {
		hook->kp.symbol_name = site->name;
		hook->handler = at_return;
		/* An interrupt may call the function again before it has returned. */
		hook->maxactive = 4 * num_possible_cpus();
		return register_kretprobe(hook);
	}
	/* Probe the first instruction that ftrace does not own. */
	for (offset = 0; error == -EINVAL && offset <= MAX_FTRACE_BYTES; offset += 4) {
		hook->kp = (struct kprobe){.symbol_name = site->name, .offset = offset};
		hook->kp.pre_handler = site->when == ON_ENTRY ? at_entry : in_its_place;
		error = register_kprobe(&hook->kp);
	}
	return error;
}

static int add_hooks(void)
{
	int i;

	for (i = 0; i < MAX_HOOKS && hook_sites[i].name; i++) {
		int error = add_hook(&hook_sites[i], &hooks[i]);

		is_hooked[i] = !error;
		if (error && hook_sites[i].is_required) {
			pr_err("cannot probe %s (%d). The kernel needs CONFIG_KPROBES and perf\n",
			       hook_sites[i].name, error);
			return error;
		}
	}
	return 0;
}

void close_access(void)
{
	int i;

	if (hotplug_state > 0)
		cpuhp_remove_state(hotplug_state);
	for (i = 0; i < MAX_HOOKS; i++) {
		if (is_hooked[i] && hook_sites[i].when == ON_RETURN)
			unregister_kretprobe(&hooks[i]);
		else if (is_hooked[i])
			unregister_kprobe(&hooks[i].kp);
	}
	free_counters();
}

int open_access(void)
{
	int error = make_counters();

	if (error)
		return error;
	if (!find_pmu()) {
		pr_warn("this machine has no PMU, so there is nothing to read\n");
		return 0;
	}
	error = add_hooks();
	if (!error) {
		hotplug_state = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "pmu_utils:online",
						  on_cpu_online, on_cpu_offline);
		error = min(hotplug_state, 0);
	}
	if (error)
		close_access();
	return error;
}
