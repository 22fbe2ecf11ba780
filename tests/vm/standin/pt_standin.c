// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * For tests only: a PMU named intel_pt on a machine without one. What a task writes to
 * /dev/pt_standin is what its CPU "traces" at that moment, and goes through the kernel's own AUX
 * code. write() returns how many of the bytes reached a buffer, so a test knows the truth.
 */
#include <linux/kprobes.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#define CFG_PT BIT_ULL(0)
#define CFG_CYC BIT_ULL(1)
#define CFG_MTC BIT_ULL(9)
#define CFG_TSC BIT_ULL(10)
#define CFG_NORETCOMP BIT_ULL(11)
#define CFG_BRANCH BIT_ULL(13)
#define CFG_MTC_PERIOD GENMASK_ULL(17, 14)
#define CFG_PSB_PERIOD GENMASK_ULL(27, 24)
#define FILTER_COUNT 2

static uint mtc_periods = 0x249, psb_periods = 0x3f;
module_param(mtc_periods, uint, 0644);
MODULE_PARM_DESC(mtc_periods, "Bitmap of the MTC periods on offer; 0 for no MTC");
module_param(psb_periods, uint, 0644);
MODULE_PARM_DESC(psb_periods, "Bitmap of the PSB periods on offer; 0 for a fixed one");

static bool holes;
module_param(holes, bool, 0644);
MODULE_PARM_DESC(holes, "Flag chunks as partial, as the driver does while VMX is on");

static bool patient;
module_param(patient, bool, 0644);
MODULE_PARM_DESC(patient, "Refuse a write that would nearly fill the buffer, so none is lost");

static u64 last_config;
static bool last_user, last_kernel;
module_param(last_config, ullong, 0444);
module_param(last_user, bool, 0444);
module_param(last_kernel, bool, 0444);

struct buffer {
	u8 *data;
	size_t size;
	bool overwrite;
};

struct unit {
	struct perf_output_handle handle; /* Its event is set while a chunk is open. */
	struct perf_event *event;
	size_t filled; /* Bytes in the open chunk. */
};

static DEFINE_PER_CPU(struct unit, units);
static struct pmu standin_pmu;
static typeof(perf_output_copy_aux) *copy_aux;

static bool period_offered(u64 config, u64 mask, uint offered)
{
	return offered & BIT((config & mask) >> __ffs(mask));
}

static bool config_valid(u64 config)
{
	u64 known = CFG_PT | CFG_TSC | CFG_NORETCOMP | CFG_BRANCH;

	if (mtc_periods)
		known |= CFG_MTC | CFG_MTC_PERIOD;
	if (psb_periods)
		known |= CFG_CYC | CFG_PSB_PERIOD;
	if (config & ~known || (config & CFG_BRANCH && !(config & CFG_PT)))
		return false;
	if (config & (CFG_MTC | CFG_MTC_PERIOD) &&
	    !period_offered(config, CFG_MTC_PERIOD, mtc_periods))
		return false;
	return !(config & CFG_PSB_PERIOD) || period_offered(config, CFG_PSB_PERIOD, psb_periods);
}

static int standin_event_init(struct perf_event *event)
{
	if (event->attr.type != standin_pmu.type)
		return -ENOENT;
	if (!config_valid(event->attr.config))
		return -EINVAL;
	last_config = event->attr.config;
	last_user = !event->attr.exclude_user;
	last_kernel = !event->attr.exclude_kernel;
	return 0;
}

static void *standin_setup_aux(struct perf_event *event, void **pages, int count, bool overwrite)
{
	struct page **list = kvmalloc_array(count, sizeof(*list), GFP_KERNEL);
	struct buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);

	if (list && buffer) {
		for (int i = 0; i < count; i++)
			list[i] = virt_to_page(pages[i]);
		buffer->data = vmap(list, count, VM_MAP, PAGE_KERNEL);
		buffer->size = (size_t)count << PAGE_SHIFT;
		buffer->overwrite = overwrite;
	}
	kvfree(list);
	if (buffer && buffer->data)
		return buffer;
	kfree(buffer);
	return NULL;
}

static void standin_free_aux(void *aux)
{
	struct buffer *buffer = aux;

	vunmap(buffer->data);
	kfree(buffer);
}

static size_t unit_position(struct unit *unit, const struct buffer *buffer)
{
	return (unit->handle.head + unit->filled) & (buffer->size - 1);
}

static void chunk_begin(struct unit *unit)
{
	unit->filled = 0;
	unit->event->hw.state =
		perf_aux_output_begin(&unit->handle, unit->event) ? 0 : PERF_HES_STOPPED;
}

static void chunk_end(struct unit *unit)
{
	struct buffer *buffer = perf_get_aux(&unit->handle);

	if (!buffer)
		return;
	if (holes && unit->filled)
		perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_PARTIAL);
	/* Like the hardware, a snapshot buffer knows its position but not how often it wrapped. */
	if (buffer->overwrite)
		unit->handle.head = unit_position(unit, buffer);
	perf_aux_output_end(&unit->handle, buffer->overwrite ? buffer->size : unit->filled);
}

static void standin_start(struct perf_event *event, int flags)
{
	perf_event_addr_filters_sync(event);
	chunk_begin(this_cpu_ptr(&units));
	/* What perf_event_itrace_started() does, which is not exported. */
	event->attach_state |= PERF_ATTACH_ITRACE;
}

static void standin_stop(struct perf_event *event, int flags)
{
	if (event->hw.state == PERF_HES_STOPPED)
		return;
	event->hw.state = PERF_HES_STOPPED;
	chunk_end(this_cpu_ptr(&units));
}

static int standin_add(struct perf_event *event, int flags)
{
	struct unit *unit = this_cpu_ptr(&units);

	if (unit->event)
		return -EBUSY;
	unit->event = event;
	event->hw.state = PERF_HES_STOPPED;
	if (!(flags & PERF_EF_START))
		return 0;
	standin_start(event, 0);
	if (event->hw.state != PERF_HES_STOPPED)
		return 0;
	unit->event = NULL;
	return -EINVAL;
}

static void standin_del(struct perf_event *event, int flags)
{
	standin_stop(event, PERF_EF_UPDATE);
	this_cpu_ptr(&units)->event = NULL;
}

static void standin_ignore(struct perf_event *event)
{
}

static long standin_snapshot_aux(struct perf_event *event, struct perf_output_handle *out,
				 unsigned long size)
{
	struct unit *unit = this_cpu_ptr(&units);
	struct buffer *buffer = perf_get_aux(&unit->handle);
	size_t to;

	if (!buffer || !buffer->overwrite)
		return 0;
	to = unit_position(unit, buffer);
	return copy_aux(&unit->handle, out, (to - size) & (buffer->size - 1), to);
}

static int standin_validate_filters(struct list_head *filters)
{
	struct perf_addr_filter *filter;
	int count = 0;

	list_for_each_entry(filter, filters,
			    entry) if (!filter->size ||
				       filter->action == PERF_ADDR_FILTER_ACTION_START ||
				       ++count > FILTER_COUNT) return -EOPNOTSUPP;
	return 0;
}

/* The traced instruction is taken to be the one that called write(). */
static bool filters_pass(struct perf_event *event)
{
	struct list_head *filters = &perf_event_addr_filters(event)->list;
	const struct perf_addr_filter_range *range = event->addr_filter_ranges;
	unsigned long ip = task_pt_regs(current)->ip;
	struct perf_addr_filter *filter;

	if (event->attr.exclude_user)
		return false;
	list_for_each_entry(filter, filters, entry)
	{
		if (range->start && ip - range->start < range->size)
			return true;
		range++;
	}
	return list_empty(filters);
}

/* The interrupt at the watermark, or at the end of the free space. */
static void unit_interrupt(struct unit *unit)
{
	bool full = unit->filled == unit->handle.size;

	if (full)
		perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
	chunk_end(unit);
	if (full)
		unit->event->hw.state = PERF_HES_STOPPED;
	else
		chunk_begin(unit);
}

static size_t unit_trace(struct unit *unit, const u8 *bytes, size_t size)
{
	struct buffer *buffer;
	size_t done = 0;

	if (!unit->event || !filters_pass(unit->event))
		return 0;
	if (patient && perf_get_aux(&unit->handle) && unit->filled + 2 * size > unit->handle.size) {
		/* Only a new chunk learns of the space that the reader has freed. */
		chunk_end(unit);
		chunk_begin(unit);
		return 0;
	}
	while (done < size && (buffer = perf_get_aux(&unit->handle))) {
		size_t at = unit_position(unit, buffer);
		size_t step = min(size - done, buffer->size - at);
		size_t limit = min(unit->handle.size, unit->handle.wakeup - unit->handle.head);

		if (!buffer->overwrite)
			step = min(step, limit - unit->filled);
		memcpy(buffer->data + at, bytes + done, step);
		unit->filled += step;
		done += step;
		if (!buffer->overwrite && unit->filled == limit)
			unit_interrupt(unit);
	}
	return done;
}

static ssize_t standin_write(struct file *file, const char __user *from, size_t size, loff_t *pos)
{
	u8 *bytes = vmemdup_user(from, size);
	unsigned long flags;
	size_t done;

	if (IS_ERR(bytes))
		return PTR_ERR(bytes);
	local_irq_save(flags);
	done = unit_trace(this_cpu_ptr(&units), bytes, size);
	local_irq_restore(flags);
	kvfree(bytes);
	return done;
}

#define SHOW(id, file, ...)                                                                     \
	static ssize_t id##_show(struct device *dev, struct device_attribute *attr, char *page) \
	{                                                                                       \
		return sysfs_emit(page, __VA_ARGS__);                                           \
	}                                                                                       \
	static struct device_attribute id = __ATTR(file, 0444, id##_show, NULL)
#define FORMAT(name, bits) SHOW(format_##name, name, "config:" bits "\n")
#define CAP(name, value) SHOW(cap_##name, name, "%x\n", value)

FORMAT(pt, "0");
FORMAT(cyc, "1");
FORMAT(mtc, "9");
FORMAT(tsc, "10");
FORMAT(noretcomp, "11");
FORMAT(branch, "13");
FORMAT(mtc_period, "14-17");
FORMAT(psb_period, "24-27");
CAP(mtc, !!mtc_periods);
CAP(mtc_periods, mtc_periods);
CAP(psb_cyc, !!psb_periods);
CAP(psb_periods, psb_periods);
CAP(ip_filtering, 1);
CAP(num_address_ranges, FILTER_COUNT);
CAP(topa_multiple_entries, 1);
SHOW(nonturbo_ratio, max_nonturbo_ratio, "26\n");
SHOW(art_ratio, tsc_art_ratio, "216:2\n");

static const struct attribute_group format_group = {
	.name = "format",
	.attrs = (struct attribute *[]){ &format_pt.attr, &format_cyc.attr, &format_mtc.attr,
					 &format_tsc.attr, &format_noretcomp.attr,
					 &format_branch.attr, &format_mtc_period.attr,
					 &format_psb_period.attr, NULL },
};

static const struct attribute_group caps_group = {
	.name = "caps",
	.attrs = (struct attribute *[]){ &cap_mtc.attr, &cap_mtc_periods.attr, &cap_psb_cyc.attr,
					 &cap_psb_periods.attr, &cap_ip_filtering.attr,
					 &cap_num_address_ranges.attr,
					 &cap_topa_multiple_entries.attr, NULL },
};

static const struct attribute_group timing_group = {
	.attrs = (struct attribute *[]){ &nonturbo_ratio.attr, &art_ratio.attr, NULL },
};

static const struct attribute_group *groups[] = { &format_group, &caps_group, &timing_group, NULL };

static struct pmu standin_pmu = {
	.module = THIS_MODULE,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.attr_groups = groups,
	.task_ctx_nr = perf_sw_context,
	.event_init = standin_event_init,
	.add = standin_add,
	.del = standin_del,
	.start = standin_start,
	.stop = standin_stop,
	.read = standin_ignore,
	.snapshot_aux = standin_snapshot_aux,
	.setup_aux = standin_setup_aux,
	.free_aux = standin_free_aux,
	.addr_filters_validate = standin_validate_filters,
	.addr_filters_sync = standin_ignore,
	.nr_addr_filters = FILTER_COUNT,
};

static const struct file_operations operations = { .owner = THIS_MODULE, .write = standin_write };

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pt_standin",
	.fops = &operations,
	.mode = 0222,
};

static int __init standin_init(void)
{
	/* The function is not exported, and a kprobe is the way to its address. */
	struct kprobe probe = { .symbol_name = "perf_output_copy_aux" };
	int err = register_kprobe(&probe);

	if (err)
		return err;
	copy_aux = (void *)probe.addr;
	unregister_kprobe(&probe);
	err = perf_pmu_register(&standin_pmu, "intel_pt", -1);
	if (err)
		return err;
	err = misc_register(&device);
	if (err)
		perf_pmu_unregister(&standin_pmu);
	return err;
}

static void __exit standin_exit(void)
{
	misc_deregister(&device);
	perf_pmu_unregister(&standin_pmu);
}

module_init(standin_init);
module_exit(standin_exit);
MODULE_DESCRIPTION("A stand-in for the Intel PT PMU, for tests");
MODULE_LICENSE("GPL");
