#include "collector/precise.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "base/cursor.h"
#include "base/io.h"
#include "format/data_source.h"
#include "sys/hybrid.h"

#define SAMPLE_FIELDS                                                                             \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |                 \
	 PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_PHYS_ADDR | \
	 PERF_SAMPLE_DATA_PAGE_SIZE)

/* The number after `key` in a file of sysfs, or 0. */
static uint64_t sysfs_number(const char *path, const char *key)
{
	scoped(buf_deinit) struct buf text = { 0 };
	struct tracer_error *err = read_file_at(AT_FDCWD, path, 4 * KIB, &text);
	tracer_error_destroy(err);
	const char *found = err ? NULL : strstr((const char *)text.data, key);
	return found ? strtoull(found + strlen(key), NULL, 0) : 0;
}

static bool event_opens(struct perf_event_attr *attr)
{
	struct perf_event_attr trial = *attr;
	trial.size = sizeof(trial);
	trial.disabled = true;
	scoped_fd fd = (int)syscall(SYS_perf_event_open, &trial, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
	return fd >= 0;
}

static bool pebs_find(const char *path, struct perf_event_attr *attr)
{
	attr->type = PERF_TYPE_RAW;
	attr->config = sysfs_number(path, "event=") | sysfs_number(path, "umask=") << 8;
	attr->config1 = sysfs_number(path, "ldlat=");
	attr->precise_ip = 2;
	return attr->config && event_opens(attr);
}

size_t precise_events_find(const struct perf_event_attr *sampling,
			   struct perf_event_attr ret[PRECISE_EVENT_LIMIT])
{
	ret[0] = *sampling;
	ret[0].sample_type = SAMPLE_FIELDS;
	ret[1] = ret[0];
	/* Loads without stores would make every variable look read-only. */
	if (pebs_find(PMU_DIRECTORY "cpu/events/mem-loads", &ret[0]) &&
	    pebs_find(PMU_DIRECTORY "cpu/events/mem-stores", &ret[1]))
		return 2;

	ret[0] = *sampling;
	ret[0].sample_type = SAMPLE_FIELDS;
	ret[0].type = (uint32_t)sysfs_number(PMU_DIRECTORY "ibs_op/type", "");
	ret[0].config = 0;
	ret[0].exclude_kernel = ret[0].exclude_hv = false; /* IBS cannot. */
	return ret[0].type && event_opens(&ret[0]);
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
