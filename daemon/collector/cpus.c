/* Which CPUs there are, which are online, and which -C chose. */
#include <fcntl.h>

#include "base/io.h"
#include "base/parse.h"
#include "collector/state.h"
#include "shared/buffer_size.h"
#include "tracer.skel.h"

#define HOTPLUG_SETTLE_TIME (50 * MSEC)

static struct tracer_error *add_cpu(void *set, uint32_t cpu)
{
	if (cpu >= CPU_LIMIT)
		return tracer_error_create(-ERANGE, "more than %d CPUs", CPU_LIMIT);
	((bool *)set)[cpu] = true;
	return NULL;
}

static struct tracer_error *read_online(struct collector *collector)
{
	scoped(buf_deinit) struct buf text = { 0 };
	TRY(read_file_at(AT_FDCWD, "/sys/devices/system/cpu/online", MIB, &text));
	memset(collector->online, 0, sizeof(collector->online));
	return parse_ranges((char *)text.data, add_cpu, collector->online);
}

struct tracer_error *cpus_init(struct collector *collector)
{
	int count = libbpf_num_possible_cpus();
	if (count < 0 || count > CPU_LIMIT)
		return tracer_error_create(count < 0 ? -count : ERANGE, "count the CPUs");
	collector->cpu_count = (uint32_t)count;
	TRY(read_online(collector));

	json_t *chosen = json_object_get(collector->recording->options, "cpus"), *item;
	size_t index;
	memset(collector->chosen, !json_array_size(chosen), sizeof(collector->chosen));
	json_array_foreach(chosen, index, item) {
		json_int_t cpu = json_integer_value(item);
		if (cpu < 0 || cpu >= count)
			return tracer_error_create(-EINVAL,
						   "-C: there is no CPU %lld; the last is %d", cpu,
						   count - 1);
		collector->chosen[cpu] = true;
	}
	collector->buffer_size = buffer_size_choose(collector->recording);
	return NULL;
}

void cpus_follow_hotplug(struct collector *collector, uint64_t now)
{
	struct tracer_bpf__bss *shared = collector->bpf->bss;
	uint64_t steps = __atomic_load_n(&shared->replug_steps, __ATOMIC_RELAXED);
	if (steps != collector->replug_steps) {
		collector->replug_steps = steps;
		collector->replug_time = now;
	}
	if (!collector->replug_time || now - collector->replug_time < HOTPLUG_SETTLE_TIME)
		return;
	collector->replug_time = 0;
	tracer_error_destroy(read_online(collector));
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++) {
		if (!__atomic_exchange_n(&shared->cpu_replugged[cpu], 0, __ATOMIC_RELAXED) ||
		    !collector->online[cpu])
			continue;
		perf_groups_reopen(collector, cpu);
		for_each_active_source(collector, source)
			if (source->ops->cpu_online)
				source->ops->cpu_online(collector, source->state, cpu);
		collector_warn(collector,
			       "CPU %u came online; its first moments have no samples or faults",
			       cpu);
	}
}

bool collector_uses_cpu(const struct collector *collector, uint32_t cpu)
{
	return collector->chosen[cpu];
}

bool collector_cpu_is_online(const struct collector *collector, uint32_t cpu)
{
	return collector->online[cpu];
}

uint32_t collector_cpu_count(const struct collector *collector)
{
	return collector->cpu_count;
}

size_t collector_buffer_size(const struct collector *collector)
{
	return collector->buffer_size;
}
