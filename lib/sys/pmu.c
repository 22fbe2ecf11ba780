#include "sys/pmu.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>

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

uint32_t pmu_type(const char *directory, const char *pmu)
{
	scoped(buf_deinit) struct buf text = { 0 };
	return (uint32_t)strtoul(pmu_read(directory, pmu, "type", &text), NULL, 10);
}

/* NULL if all cores are alike. */
static const char *hybrid_pmu(const char *directory, uint32_t cpu)
{
	static const char *const pmus[] = { "cpu_core", "cpu_atom", "cpu_lowpower" };
	scoped(buf_deinit) struct buf text = { 0 };
	struct cpu_search search = { cpu, false };
	for (size_t i = 0; i < ARRAY_SIZE(pmus); i++) {
		const char *cpus = pmu_read(directory, pmus[i], "cpus", &text);
		tracer_error_destroy(parse_ranges(cpus, cpu_compare, &search));
		if (search.found)
			return pmus[i];
	}
	return NULL;
}

const char *pmu_of_cpu(const char *directory, uint32_t cpu)
{
	return hybrid_pmu(directory, cpu) ?: "cpu";
}

void counter_fit_cpu(const char *directory, uint32_t cpu, struct perf_event_attr *attr)
{
	bool generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
	const char *pmu =
		generic || attr->type == PERF_TYPE_RAW ? hybrid_pmu(directory, cpu) : NULL;
	if (pmu && generic)
		attr->config |= (uint64_t)pmu_type(directory, pmu) << PERF_PMU_TYPE_SHIFT;
	else if (pmu)
		attr->type = pmu_type(directory, pmu) ?: PERF_TYPE_RAW;
}

/* Of a description such as "event=0xcd,umask=0x1,ldlat=3"; 0 if it lacks the key. */
static uint64_t term_value(const char *description, const char *key)
{
	const char *found = strstr(description, key);
	return found ? strtoull(found + strlen(key), NULL, 0) : 0;
}

bool pmu_event_find(const char *directory, uint32_t cpu, const char *name,
		    struct perf_event_attr *attr)
{
	char file[NAME_MAX];
	snprintf(file, sizeof(file), "events/%s", name);
	scoped(buf_deinit) struct buf text = { 0 };
	const char *pmu = pmu_of_cpu(directory, cpu);
	const char *description = pmu_read(directory, pmu, file, &text);
	if (!*description)
		return false;
	attr->type = pmu_type(directory, pmu);
	attr->config = term_value(description, "event=") | term_value(description, "umask=") << 8;
	attr->config1 = term_value(description, "ldlat=");
	return true;
}
