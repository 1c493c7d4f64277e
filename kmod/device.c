/*
 * Loads and unloads the module, and registers /dev/pmu_utils.
 */
#include "module.h"

#include <linux/miscdevice.h>
#include <linux/module.h>

static const struct file_operations operations = {
	.owner = THIS_MODULE,
#ifndef CONFIG_X86
	.unlocked_ioctl = counters_ioctl,
	.mmap = counters_mmap,
	.release = counters_release,
#endif
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pmu_utils",
	.fops = &operations,
	.mode = 0600,
};

static int __init load(void)
{
	int error = open_access();

	if (error)
		return error;
	error = misc_register(&device);
	if (error)
		close_access();
	return error;
}

static void __exit unload(void)
{
	misc_deregister(&device);
	close_access();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("Lets user mode read the performance counters");
/* The kernel offers probes and counters only to modules that say this. */
MODULE_LICENSE("GPL");
