#include "sys/hybrid.h"

#include <fcntl.h>
#include <limits.h>

#include "base/io.h"
#include "base/parse.h"
#include "base/util.h"

struct cpu_search {
	uint32_t cpu;
	bool found;
};

static struct tracer_error *cpu_compare(void *arg, uint32_t cpu)
{
	struct cpu_search *search = arg;
	search->found |= cpu == search->cpu;
	return NULL;
}

/* "" if there is no such file. */
static const char *pmu_read(const char *directory, const char *pmu, const char *name,
			    struct buf *text)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s/%s", directory, pmu, name);
	text->size = 0;
	struct tracer_error *err = read_file_at(AT_FDCWD, path, MIB, text);
	tracer_error_destroy(err);
	return err ? "" : (const char *)text->data;
}

/* 0 if all cores are alike. */
static uint32_t pmu_type_of(const char *directory, uint32_t cpu)
{
	static const char *const pmus[] = { "cpu_core", "cpu_atom", "cpu_lowpower" };
	scoped(buf_deinit) struct buf text = { 0 };
	struct cpu_search search = { cpu, false };
	for (size_t i = 0; i < ARRAY_SIZE(pmus); i++) {
		const char *cpus = pmu_read(directory, pmus[i], "cpus", &text);
		tracer_error_destroy(parse_ranges(cpus, cpu_compare, &search));
		if (search.found)
			return (uint32_t)strtoul(pmu_read(directory, pmus[i], "type", &text), NULL,
						 10);
	}
	return 0;
}

void counter_fit_cpu(const char *directory, uint32_t cpu, struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_RAW)
		attr->type = pmu_type_of(directory, cpu) ?: PERF_TYPE_RAW;
	else if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE)
		attr->config |= (uint64_t)pmu_type_of(directory, cpu) << PERF_PMU_TYPE_SHIFT;
}
