#include "sys/counters.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "sys/vendor_events.h"

#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define CACHE_READS(cache, result) \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16

/*
 * libpfm4 knows these too, but only from name to number. Importing perf.data needs the way back, on
 * any machine, and `tracectl events` needs the spellings that users know from perf.
 */
const struct counter counters[] = {
	/* The events are CPU-wide and filtered, so a task's clock is the CPU's. */
	{ "cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "time on a CPU" },
	{ "task-clock", NULL, SOFTWARE(CPU_CLOCK), "the same" },
	{ "page-faults", NULL, SOFTWARE(PAGE_FAULTS), "page faults" },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "those that needed no disk" },
	{ "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "those that waited for one" },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "leaving a CPU" },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "moving to another CPU" },
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "core cycles" },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "cycles at the nominal frequency" },
	{ "bus-cycles", NULL, HARDWARE(BUS_CYCLES), "bus cycles" },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS), "instructions retired" },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "branches retired" },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES), "mispredicted branches" },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES), "last-level cache accesses" },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES), "last-level cache misses" },
	{ "stalled-cycles-frontend", NULL, HARDWARE(STALLED_CYCLES_FRONTEND), "nothing to issue" },
	{ "stalled-cycles-backend", NULL, HARDWARE(STALLED_CYCLES_BACKEND), "nothing retired" },
	{ "L1-dcache-loads", NULL, CACHE_READS(L1D, ACCESS), "level 1 data cache reads" },
	{ "L1-dcache-load-misses", NULL, CACHE_READS(L1D, MISS), "those that missed" },
	{ "L1-icache-load-misses", NULL, CACHE_READS(L1I, MISS), "instruction cache misses" },
	{ "LLC-loads", NULL, CACHE_READS(LL, ACCESS), "last-level cache reads" },
	{ "LLC-load-misses", NULL, CACHE_READS(LL, MISS), "those that missed" },
	{ "dTLB-loads", NULL, CACHE_READS(DTLB, ACCESS), "data TLB look-ups" },
	{ "dTLB-load-misses", NULL, CACHE_READS(DTLB, MISS), "those that missed" },
	{ "iTLB-load-misses", NULL, CACHE_READS(ITLB, MISS), "instruction TLB misses" },
};

const size_t counter_count = ARRAY_SIZE(counters);

bool counter_find(const char *name, struct perf_event_attr *attr)
{
	for (const struct counter *counter = counters; counter < counters + counter_count;
	     counter++) {
		if (!strcmp(name, counter->name) ||
		    (counter->alias && !strcmp(name, counter->alias))) {
			attr->type = counter->type;
			attr->config = counter->config;
			return true;
		}
	}
	size_t digits =
		*name == 'r' || *name == 'R' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	struct vendor_event raw = { 0 };
	if (digits && digits <= 16 && !name[1 + digits])
		raw.config = strtoull(name + 1, NULL, 16);
	else if (!vendor_event_find(name, &raw))
		return false;
	attr->type = PERF_TYPE_RAW;
	attr->config = raw.config;
	attr->config1 = raw.config1;
	return true;
}

const char *counter_spelling(const char *name)
{
	for (size_t i = 0; i < counter_count; i++) {
		if (!strcasecmp(name, counters[i].name))
			return counters[i].name;
		if (counters[i].alias && !strcasecmp(name, counters[i].alias))
			return counters[i].alias;
	}
	return NULL;
}

bool counter_is_supported(const struct counter *counter)
{
	/* Every kernel has these, and the first event on a task waits for an RCU grace period. */
	if (counter->type == PERF_TYPE_SOFTWARE)
		return true;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = counter->type,
		.config = counter->config,
		.disabled = 1,
		.exclude_kernel = 1,
	};
	scoped_fd fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd >= 0 || errno == EACCES || errno == EPERM;
}
