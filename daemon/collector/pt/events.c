/* Opens and controls the perf events of one CPU. They keep perf's own clock, as PT requires. */
#include "bare.h"
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "collector/pt/capture.h"
#include "insn/pt/events.h"
#include "shared/pt_options.h"

#define SWITCH_RING_SIZE (512 * KIB)
#define CLOCK_READINGS 3

static const struct recording *recording_of(const struct pt_buffer *buffer)
{
	return collector_recording(buffer->capture->collector);
}

static size_t ring_size(const struct pt_capture *capture)
{
	/* A sample takes up to 64 KiB. */
	return capture->mode == PT_MODE_SAMPLE
		       ? MAX(collector_buffer_size(capture->collector), 256 * KIB)
		       : SWITCH_RING_SIZE;
}

static struct perf_event_attr common_attr(const struct pt_buffer *buffer)
{
	const struct recording *recording = recording_of(buffer);
	bool children = !recording_flag(recording, "no_children");
	bool inherit = !buffer->capture->cpu_wide && (children || recording->pids.count);
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_LOST,
		.disabled = 1,
		.inherit = inherit,
		.inherit_thread = inherit && !children,
		.enable_on_exec = buffer->capture->awaits_exec,
		.sample_id_all = 1,
		.watermark = 1,
		.wakeup_watermark = (uint32_t)(ring_size(buffer->capture) / 4),
	};
}

static int event_open(const struct pt_buffer *buffer, struct perf_event_attr *attr, uint32_t tid,
		      int leader)
{
	int cgroup_fd = recording_of(buffer)->cgroup_fd;
	attr->size = sizeof(*attr);
	if (cgroup_fd >= 0)
		return (int)syscall(SYS_perf_event_open, attr, cgroup_fd, buffer->cpu, leader,
				    PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
	return perf_open(attr, buffer->capture->cpu_wide ? -1 : (pid_t)tid, (int)buffer->cpu,
			 leader);
}

static struct tracer_error *open_error(const char *what, uint32_t cpu)
{
	if (errno == EBUSY)
		return tracer_error_create(-EBUSY,
					   "another tool or recording holds Intel PT or the "
					   "branch records; end it, or use -e insn or -e cpu");
	if (errno == EMFILE)
		return tracer_error_create(-EMFILE,
					   "Intel PT needs descriptors for each thread on "
					   "each CPU, and has run out; use -C, -t or --cgroup");
	return tracer_error_create(errno, "open %s on CPU %u", what, cpu);
}

static int tracer_open(const struct pt_buffer *buffer, uint32_t tid)
{
	const struct pt_capture *capture = buffer->capture;
	struct perf_event_attr attr = common_attr(buffer);
	attr.type = capture->pmu.type;
	attr.config = capture->pmu.config;
	attr.exclude_user = !pt_traces(recording_of(buffer), "user");
	attr.exclude_kernel = attr.exclude_hv = !pt_traces(recording_of(buffer), "kernel");
	attr.aux_watermark = (uint32_t)MAX(capture->aux_size / 4, (uint64_t)getpagesize());
	return event_open(buffer, &attr, tid, -1);
}

/* Apart from the tracer, so that switches are still reported while that is disabled. */
static int switches_open(const struct pt_buffer *buffer, uint32_t tid)
{
	struct perf_event_attr attr = common_attr(buffer);
	attr.config = PERF_COUNT_SW_DUMMY;
	attr.context_switch = 1;
	return event_open(buffer, &attr, tid, -1);
}

static int sampler_open(const struct pt_buffer *buffer, uint32_t tid, int tracer)
{
	struct perf_event_attr attr = common_attr(buffer);
	pt_sample_describe(buffer->capture, &attr);
	/* It counts whenever its leader does. */
	attr.disabled = attr.enable_on_exec = 0;
	const struct perf_event_attr *cpu = &buffer->capture->sampled;
	attr.type = cpu->type;
	attr.config = cpu->config;
	attr.freq = cpu->freq;
	attr.sample_period = cpu->sample_period;
	attr.exclude_idle = cpu->type == PERF_TYPE_SOFTWARE;
	return event_open(buffer, &attr, tid, tracer);
}

static struct tracer_error *buffer_map(struct pt_buffer *buffer, int tracer)
{
	struct pt_capture *capture = buffer->capture;
	buffer->ring.fd = dup(tracer);
	buffer->next_flags = PT_DATA_GAP;
	TRY(perf_ring_map(&buffer->ring, ring_size(capture)));
	TRY(aux_map(&buffer->aux, tracer, buffer->ring.page, capture->aux_size,
		    capture->mode != PT_MODE_FULL));
	return pt_clock_update(buffer);
}

static struct tracer_error *output_share(struct pt_buffer *buffer, int fd)
{
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, buffer->ring.fd) < 0)
		return tracer_error_create(errno, "share Intel PT's buffer on CPU %u", buffer->cpu);
	return NULL;
}

static struct tracer_error *tracer_set_up(struct pt_buffer *buffer, int tracer)
{
	const struct pt_capture *capture = buffer->capture;
	if (!buffer->ring.page) {
		struct tracer_error *err = buffer_map(buffer, tracer);
		if (err) {
			pt_buffer_close(buffer);
			return err;
		}
	} else {
		TRY(output_share(buffer, tracer));
	}
	if (capture->filter.size &&
	    ioctl(tracer, PERF_EVENT_IOC_SET_FILTER, capture->filter.data) < 0)
		return tracer_error_create(errno, "set Intel PT's address filter");
	/* By edge, because the event of a thread that has exited polls ready for ever. */
	struct epoll_event wake = { .events = EPOLLIN | EPOLLET };
	if (epoll_ctl(capture->wake_fd, EPOLL_CTL_ADD, tracer, &wake) < 0)
		return tracer_error_create(errno, "watch Intel PT's buffer");
	return NULL;
}

struct tracer_error *pt_buffer_open(struct pt_buffer *buffer, uint32_t tid)
{
	/* First, so that a new thread which inherits the tracer has inherited this as well. */
	scoped_fd switches = switches_open(buffer, tid);
	if (switches < 0)
		return open_error("switch records", buffer->cpu);
	scoped_fd tracer = tracer_open(buffer, tid);
	if (tracer < 0)
		return open_error("Intel PT", buffer->cpu);
	TRY(tracer_set_up(buffer, tracer));
	TRY(output_share(buffer, switches));
	scoped_fd sampler = -1;
	if (buffer->capture->mode == PT_MODE_SAMPLE) {
		if ((sampler = sampler_open(buffer, tid, tracer)) < 0)
			return open_error("CPU samples", buffer->cpu);
		TRY(output_share(buffer, sampler));
	}
	if (!vec_reserve(&buffer->tracers, buffer->tracers.count + 1) ||
	    !vec_reserve(&buffer->companions, buffer->companions.count + 2))
		return tracer_error_nomem();
	if (!buffer->capture->awaits_exec && (ioctl(switches, PERF_EVENT_IOC_ENABLE, 0) < 0 ||
					      ioctl(tracer, PERF_EVENT_IOC_ENABLE, 0) < 0))
		return tracer_error_create(errno, "enable Intel PT on CPU %u", buffer->cpu);
	buffer->tracers.items[buffer->tracers.count++] = take_fd(tracer);
	buffer->companions.items[buffer->companions.count++] = take_fd(switches);
	if (sampler >= 0)
		buffer->companions.items[buffer->companions.count++] = take_fd(sampler);
	return NULL;
}

void pt_buffer_close(struct pt_buffer *buffer)
{
	vec_for_each(&buffer->companions, fd)
		close(*fd);
	vec_for_each(&buffer->tracers, fd)
		close(*fd);
	aux_unmap(&buffer->aux);
	perf_ring_close(&buffer->ring);
	vec_deinit(&buffer->companions);
	vec_deinit(&buffer->tracers);
	buffer->lost_records = 0;
	buffer->stalled = buffer->foreign = false;
}

void pt_buffer_enable(struct pt_buffer *buffer, bool on)
{
	vec_for_each(&buffer->tracers, fd)
		ioctl(*fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void pt_buffer_stop(struct pt_buffer *buffer)
{
	pt_buffer_enable(buffer, false);
	vec_for_each(&buffer->companions, fd)
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
	pt_buffer_count_losses(buffer);
}

void pt_buffer_count_losses(struct pt_buffer *buffer)
{
	uint64_t total = 0, values[2];
	vec_for_each(&buffer->companions, fd)
		if (read(*fd, values, sizeof(values)) == sizeof(values))
			total += values[1];
	if (total <= buffer->lost_records)
		return;
	collector_lost(buffer->capture->collector,
		       buffer->capture->mode == PT_MODE_SAMPLE ? "sample" : "pt_switch",
		       "a buffer was full: raise --buffer, or trace fewer threads",
		       total - buffer->lost_records);
	buffer->lost_records = total;
}

struct tracer_error *pt_clock_update(struct pt_buffer *buffer)
{
	const volatile struct perf_event_mmap_page *page = buffer->ring.page;
	struct event_pt_clock perf;
	uint32_t lock;
	bool usable;
	do {
		lock = page->lock;
		perf = (struct event_pt_clock){ page->time_zero, page->time_mult,
						page->time_shift };
		usable = page->cap_user_time_zero && perf.mult && perf.shift < 64;
	} while (lock != page->lock || lock & 1);
	if (!usable)
		return tracer_error_create(
			-ENOTSUP, "the kernel's scheduler clock is not the TSC, so Intel PT "
				  "cannot be split by thread; in a virtual machine boot with "
				  "no-kvmclock, or use -e insn");
	/* Of a few readings, the one that was disturbed least. */
	struct pt_capture *capture = buffer->capture;
	uint64_t best = UINT64_MAX;
	for (int i = 0; i < CLOCK_READINGS; i++) {
		uint64_t before = trace_clock(), now = now_ns(), span = trace_clock() - before;
		if (span < best)
			capture->clock_offset = now - pt_clock_time(&perf, before + span / 2);
		best = MIN(best, span);
	}
	capture->clock = perf;
	capture->clock.zero += capture->clock_offset;
	return NULL;
}
