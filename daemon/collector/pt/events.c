/* Opens and controls the perf events of one CPU. They keep perf's own clock, as PT requires. */
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include "collector/pt/capture.h"
#include "pt/events.h"
#include "shared/pt_options.h"

#define SWITCH_RING_SIZE (512 * KIB)
#define CLOCK_READINGS 3

static const struct recording *recording_of(const struct pt_lane *lane)
{
	return collector_recording(lane->capture->collector);
}

static size_t ring_size(const struct pt_capture *capture)
{
	/* A sample takes up to 64 KiB. */
	return capture->mode == PT_MODE_SAMPLE
		       ? MAX(collector_buffer_size(capture->collector), 256 * KIB)
		       : SWITCH_RING_SIZE;
}

static struct perf_event_attr common_attr(const struct pt_lane *lane)
{
	const struct recording *recording = recording_of(lane);
	bool children = !recording_flag(recording, "no_children");
	bool inherit = !lane->capture->cpu_wide && (children || recording->pids.count);
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_LOST,
		.disabled = 1,
		.inherit = inherit,
		.inherit_thread = inherit && !children,
		.enable_on_exec = lane->capture->awaits_exec,
		.sample_id_all = 1,
		.watermark = 1,
		.wakeup_watermark = (uint32_t)(ring_size(lane->capture) / 4),
	};
}

static int event_open(const struct pt_lane *lane, struct perf_event_attr *attr, uint32_t tid,
		      int leader)
{
	int cgroup_fd = recording_of(lane)->cgroup_fd;
	attr->size = sizeof(*attr);
	if (cgroup_fd >= 0)
		return (int)syscall(SYS_perf_event_open, attr, cgroup_fd, lane->cpu, leader,
				    PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
	return perf_open(attr, lane->capture->cpu_wide ? -1 : (pid_t)tid, (int)lane->cpu, leader);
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

static int tracer_open(const struct pt_lane *lane, uint32_t tid)
{
	const struct pt_capture *capture = lane->capture;
	struct perf_event_attr attr = common_attr(lane);
	attr.type = capture->pmu.type;
	attr.config = capture->pmu.config;
	attr.exclude_user = !pt_traces(recording_of(lane), "user");
	attr.exclude_kernel = attr.exclude_hv = !pt_traces(recording_of(lane), "kernel");
	attr.aux_watermark = (uint32_t)MAX(capture->aux_size / 4, (uint64_t)getpagesize());
	return event_open(lane, &attr, tid, -1);
}

/* Apart from the tracer, so that switches are still reported while that is disabled. */
static int switches_open(const struct pt_lane *lane, uint32_t tid)
{
	struct perf_event_attr attr = common_attr(lane);
	attr.config = PERF_COUNT_SW_DUMMY;
	attr.context_switch = 1;
	return event_open(lane, &attr, tid, -1);
}

static int sampler_open(const struct pt_lane *lane, uint32_t tid, int tracer)
{
	struct perf_event_attr attr = common_attr(lane);
	pt_sample_describe(lane->capture, &attr);
	/* It counts whenever its leader does. */
	attr.disabled = attr.enable_on_exec = 0;
	const struct perf_event_attr *cpu = &lane->capture->sampled;
	attr.type = cpu->type;
	attr.config = cpu->config;
	attr.freq = cpu->freq;
	attr.sample_period = cpu->sample_period;
	attr.exclude_idle = cpu->type == PERF_TYPE_SOFTWARE;
	return event_open(lane, &attr, tid, tracer);
}

static struct tracer_error *lane_map(struct pt_lane *lane, int tracer)
{
	struct pt_capture *capture = lane->capture;
	lane->ring.fd = dup(tracer);
	lane->next_flags = PT_DATA_GAP;
	TRY(perf_ring_map(&lane->ring, ring_size(capture)));
	TRY(aux_map(&lane->aux, tracer, lane->ring.page, capture->aux_size,
		    capture->mode != PT_MODE_FULL));
	return pt_clock_update(lane);
}

static struct tracer_error *output_share(struct pt_lane *lane, int fd)
{
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, lane->ring.fd) < 0)
		return tracer_error_create(errno, "share Intel PT's buffer on CPU %u", lane->cpu);
	return NULL;
}

static struct tracer_error *tracer_set_up(struct pt_lane *lane, int tracer)
{
	const struct pt_capture *capture = lane->capture;
	if (!lane->ring.page) {
		struct tracer_error *err = lane_map(lane, tracer);
		if (err) {
			pt_lane_close(lane);
			return err;
		}
	} else {
		TRY(output_share(lane, tracer));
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

struct tracer_error *pt_lane_open(struct pt_lane *lane, uint32_t tid)
{
	/* First, so that a new thread which inherits the tracer has inherited this as well. */
	scoped_fd switches = switches_open(lane, tid);
	if (switches < 0)
		return open_error("switch records", lane->cpu);
	scoped_fd tracer = tracer_open(lane, tid);
	if (tracer < 0)
		return open_error("Intel PT", lane->cpu);
	TRY(tracer_set_up(lane, tracer));
	TRY(output_share(lane, switches));
	scoped_fd sampler = -1;
	if (lane->capture->mode == PT_MODE_SAMPLE) {
		if ((sampler = sampler_open(lane, tid, tracer)) < 0)
			return open_error("CPU samples", lane->cpu);
		TRY(output_share(lane, sampler));
	}
	if (!vec_reserve(&lane->tracers, lane->tracers.count + 1) ||
	    !vec_reserve(&lane->companions, lane->companions.count + 2))
		return tracer_error_nomem();
	if (!lane->capture->awaits_exec && (ioctl(switches, PERF_EVENT_IOC_ENABLE, 0) < 0 ||
					    ioctl(tracer, PERF_EVENT_IOC_ENABLE, 0) < 0))
		return tracer_error_create(errno, "enable Intel PT on CPU %u", lane->cpu);
	lane->tracers.items[lane->tracers.count++] = take_fd(tracer);
	lane->companions.items[lane->companions.count++] = take_fd(switches);
	if (sampler >= 0)
		lane->companions.items[lane->companions.count++] = take_fd(sampler);
	return NULL;
}

void pt_lane_close(struct pt_lane *lane)
{
	vec_for_each(&lane->companions, fd)
		close(*fd);
	vec_for_each(&lane->tracers, fd)
		close(*fd);
	aux_unmap(&lane->aux);
	perf_ring_close(&lane->ring);
	vec_deinit(&lane->companions);
	vec_deinit(&lane->tracers);
	lane->lost_records = 0;
	lane->stalled = lane->foreign = false;
}

void pt_lane_enable(struct pt_lane *lane, bool on)
{
	vec_for_each(&lane->tracers, fd)
		ioctl(*fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void pt_lane_stop(struct pt_lane *lane)
{
	pt_lane_enable(lane, false);
	vec_for_each(&lane->companions, fd)
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
	pt_lane_count_losses(lane);
}

void pt_lane_count_losses(struct pt_lane *lane)
{
	uint64_t total = 0, values[2];
	vec_for_each(&lane->companions, fd)
		if (read(*fd, values, sizeof(values)) == sizeof(values))
			total += values[1];
	if (total <= lane->lost_records)
		return;
	collector_lost(lane->capture->collector,
		       lane->capture->mode == PT_MODE_SAMPLE ? "sample" : "pt_switch",
		       "a buffer was full: raise --buffer, or trace fewer threads",
		       total - lane->lost_records);
	lane->lost_records = total;
}

struct tracer_error *pt_clock_update(struct pt_lane *lane)
{
	const volatile struct perf_event_mmap_page *page = lane->ring.page;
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
	struct pt_capture *capture = lane->capture;
	uint64_t best = UINT64_MAX;
	for (int i = 0; i < CLOCK_READINGS; i++) {
		uint64_t before = __rdtsc(), now = now_ns(), span = __rdtsc() - before;
		if (span < best)
			capture->clock_offset = now - pt_clock_time(&perf, before + span / 2);
		best = MIN(best, span);
	}
	capture->clock = perf;
	capture->clock.zero += capture->clock_offset;
	return NULL;
}
