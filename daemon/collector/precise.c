#include "collector/precise.h"

#include "base/cursor.h"
#include "collector/perf_ring.h"
#include "format/data_source.h"
#include "sys/pmu.h"

#define SAMPLE_FIELDS                                                                             \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |                 \
	 PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_PHYS_ADDR | \
	 PERF_SAMPLE_DATA_PAGE_SIZE)

/* Tries it once on each kind of core that the recording uses. */
static bool event_opens(const struct collector *collector, struct precise_event event)
{
	const char *tried = NULL;
	event.attr.disabled = true;
	for (uint32_t cpu = 0; cpu < collector_cpu_count(collector); cpu++) {
		if (!collector_uses_cpu(collector, cpu) || !collector_cpu_is_online(collector, cpu))
			continue;
		const char *pmu = pmu_of_cpu(PMU_DIRECTORY, cpu);
		if (pmu == tried)
			continue;
		tried = pmu;
		scoped_fd leader = -1;
		scoped_fd fd = perf_open_on_cpu(event.attr, event.listed, cpu, &leader);
		if (fd < 0)
			return false;
	}
	return tried;
}

size_t precise_events_find(const struct collector *collector,
			   const struct perf_event_attr *sampling,
			   struct precise_event ret[PRECISE_EVENT_LIMIT])
{
	struct perf_event_attr pebs = *sampling, ibs = *sampling;
	pebs.sample_type = ibs.sample_type = SAMPLE_FIELDS;
	pebs.precise_ip = 2;
	ret[0] = (struct precise_event){ pebs, "mem-loads" };
	ret[1] = (struct precise_event){ pebs, "mem-stores" };
	/* Loads without stores would make every variable look read-only. */
	if (event_opens(collector, ret[0]) && event_opens(collector, ret[1]))
		return 2;

	ibs.type = pmu_type(PMU_DIRECTORY, "ibs_op");
	ibs.config = 0;
	ibs.exclude_kernel = ibs.exclude_hv = false; /* IBS cannot. */
	ret[0] = (struct precise_event){ ibs };
	return ibs.type && event_opens(collector, ret[0]);
}

bool precise_record_take(struct collector *collector, void *arg, uint32_t cpu,
			 const struct perf_event_header *header, struct bytes body)
{
	struct cursor cur = cursor_of(body);
	struct event_access access = { .stack = cursor_u64(&cur) };
	uint32_t pid = cursor_u32(&cur), tid = cursor_u32(&cur);
	uint64_t time = cursor_u64(&cur);
	access.addr = cursor_u64(&cur);
	access.period = cursor_u64(&cur);
	access.latency = (uint32_t)cursor_u64(&cur);
	access_set_data_source(&access, cursor_u64(&cur));
	access.phys = cursor_u64(&cur);
	access.page_size = cursor_u64(&cur);
	if (header->type != PERF_RECORD_SAMPLE || cur.failed ||
	    (int64_t)(access.stack | access.addr) < 0)
		return true;
	if (collector_recording(collector)->restricted)
		access.phys = access.page_size = 0;

	struct record *record = collector_reserve(collector, EVENT_access, sizeof(access));
	if (!record)
		return false;
	record->time = time;
	record->pid = pid;
	record->tid = tid;
	record->cpu = (uint16_t)cpu;
	memcpy(record + 1, &access, sizeof(access));
	return true;
}
