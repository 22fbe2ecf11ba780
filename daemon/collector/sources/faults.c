/* Page faults, with the virtual and the physical address; with -e cpu, a few have stacks. */
#include "base/cursor.h"
#include "collector/collector.h"
#include "tracer.skel.h"

#define KERNEL_START (1ULL << 63)

static struct tracer_error *faults_prepare(struct collector *collector, void *state, bool *active)
{
	*active = recording_wants(collector_recording(collector), "faults");
	return NULL;
}

static bool take_fault(struct collector *collector, void *major, uint32_t cpu,
		       const struct perf_event_header *header, struct bytes body)
{
	if (header->type != PERF_RECORD_SAMPLE)
		return true;
	struct tracer_event event = { .kind = EVENT_fault, .cpu = cpu };
	struct cursor cur = cursor_of(body);
	event.fault.ip = cursor_u64(&cur);
	event.pid = cursor_u32(&cur);
	event.tid = cursor_u32(&cur);
	event.time = cursor_u64(&cur);
	event.fault.addr = cursor_u64(&cur);
	if (!collector_recording(collector)->restricted)
		event.fault.phys = cursor_u64(&cur);
	else if (event.fault.ip >= KERNEL_START)
		event.fault.ip = 0;
	event.fault.page_size = cursor_u64(&cur);
	event.fault.major = major != NULL;
	return collector_emit(collector, &event, false);
}

static struct tracer_error *faults_start(struct collector *collector, void *state)
{
	/* These two fire after the fault, when the page is there; PAGE_FAULTS fires before. */
	struct perf_group_spec spec = {
		.name = "fault",
		.attr = {
			.type = PERF_TYPE_SOFTWARE,
			.config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
			.sample_period = 1,
			.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE,
		},
		.program_fd = bpf_program__fd(collector_bpf(collector)->progs.keep_targets),
		.ring_size = MAX(collector_buffer_size(collector) / 4, (size_t)getpagesize()),
		.on_record = take_fault,
	};
	if (!collector_recording(collector)->restricted)
		spec.attr.sample_type |= PERF_SAMPLE_PHYS_ADDR;
	struct perf_group_spec minor = spec;
	if (recording_wants(collector_recording(collector), "cpu") &&
	    !recording_flag(collector_recording(collector), "no_stacks")) {
		minor.program_fd = bpf_program__fd(collector_bpf(collector)->progs.take_sample);
		minor.cookie = FAULTS_COOKIE;
	}
	TRY(collector_open_perf(collector, &minor));
	spec.attr.config = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
	spec.ring_size = MAX(spec.ring_size / 8, (size_t)getpagesize());
	spec.arg = collector;
	return collector_open_perf(collector, &spec);
}

static const struct source_ops faults_source = {
	.name = "faults",
	.prepare = faults_prepare,
	.start = faults_start,
};
REGISTER(sources, faults_source);
