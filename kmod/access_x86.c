/*
 * The kernel sets CR4.PCE anew for each process, by its rdpmc setting. So that setting is the one
 * thing to change, and it covers CPUs that come online later too.
 */
#include "module.h"

static struct file *setting;
static char saved;

static int write_setting(char value)
{
	const char text[] = {value, '\n'};
	loff_t at = 0;
	ssize_t written = kernel_write(setting, text, sizeof(text), &at);

	return written < 0 ? written : 0;
}

int open_access(void)
{
	loff_t at = 0;
	int error;

	setting = filp_open("/sys/bus/event_source/devices/cpu/rdpmc", O_RDWR, 0);
	/* A hybrid processor has it here, for both kinds of core. */
	if (setting == ERR_PTR(-ENOENT))
		setting = filp_open("/sys/bus/event_source/devices/cpu_core/rdpmc", O_RDWR, 0);
	if (setting == ERR_PTR(-ENOENT)) {
		pr_warn("this machine has no PMU, so there is nothing to read\n");
		setting = NULL;
		return 0;
	}
	if (IS_ERR(setting))
		return PTR_ERR(setting);
	error = kernel_read(setting, &saved, 1, &at) == 1 ? write_setting('2') : -EIO;
	if (error)
		filp_close(setting, NULL);
	return error;
}

void close_access(void)
{
	if (!setting)
		return;
	if (write_setting(saved))
		pr_warn("could not set rdpmc back to %c\n", saved);
	filp_close(setting, NULL);
}
