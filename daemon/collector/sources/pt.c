/*
 * -e pt: Intel PT, with a buffer for each CPU. BPF cannot filter what the hardware writes, so the
 * events belong to the targets' threads and are inherited; only -a and cgroups are CPU-wide.
 */
#include <fcntl.h>
#include <sys/epoll.h>

#include "collector/pt/capture.h"
#include "collector/pt/kernel_code.h"
#include "collector/sources/samples.h"
#include "shared/pt_options.h"
#include "symbols/finder.h"

/* A thread is announced this long, at most, after it copied its parent's events. */
#define BIRTH_SLACK (200 * MSEC)

struct pt_source {
	struct pt_capture capture;
	int channel;
	struct map threads;	 /* The targets' tids, each with the time of its birth. */
	VEC(uint32_t) newcomers; /* Those that may lack events. */
	uint64_t first_open, last_open;
	uint64_t clock_time; /* When the last pt_clock was sent. */
	uint64_t snapshots_asked, snapshots_answered;
};

/* The kernel looks the paths up, so they lead to the client's own descriptors. */
static struct tracer_error *filter_build(struct pt_capture *capture,
					 const struct recording *recording)
{
	const json_t *ranges = json_object_get(recording->options, "pt_ranges");
	if (json_array_size(ranges) > capture->pmu.filter_count)
		return tracer_error_create(
			-ENOTSUP,
			"--pt-filter gives %zu address ranges, and this CPU takes "
			"%u; name fewer functions, or a whole @OBJECT",
			json_array_size(ranges), capture->pmu.filter_count);
	for (size_t i = 0; i < json_array_size(ranges); i++) {
		json_int_t offset, size;
		int fd = message_fd(&recording->request, "pt_range", i);
		if (fd < 0 || json_unpack(json_array_get(ranges, i), "[II]", &offset, &size))
			return tracer_error_create(-EINVAL,
						   "the request's pt_ranges are malformed");
		buf_printf(&capture->filter, "%sfilter %#llx/%#llx@/proc/self/fd/%d", i ? "," : "",
			   offset, size, fd);
	}
	return capture->filter.failed ? tracer_error_nomem() : NULL;
}

static struct tracer_error *mode_choose(struct pt_capture *capture,
					const struct recording *recording)
{
	uint64_t ring = recording_number(recording, "ring"), buffers = 0;
	uint64_t sample = recording_number(recording, "aux_sample");
	capture->mode = sample ? PT_MODE_SAMPLE : ring ? PT_MODE_SNAPSHOT : PT_MODE_FULL;
	capture->aux_sample_size = ALIGN_UP(sample, 8);
	/* The driver needs two pages at least, and a sample a buffer that is larger than itself. */
	uint64_t least = 2 * (uint64_t)getpagesize();
	capture->aux_size =
		sample ? 128 * KIB : MAX(collector_buffer_size(capture->collector), least);
	for (uint32_t cpu = 0; cpu < capture->buffer_count; cpu++)
		buffers += collector_uses_cpu(capture->collector, cpu) &&
			   collector_cpu_is_online(capture->collector, cpu);
	/* A snapshot must not push its own start, or its switches, out of the ring. */
	while (capture->mode == PT_MODE_SNAPSHOT && capture->aux_size > least &&
	       capture->aux_size * buffers > ring / 2)
		capture->aux_size /= 2;
	return sample ? samples_describe_cpu(recording, &capture->sampled, &capture->sampled_name)
		      : NULL;
}

static struct tracer_error *kernel_code_send(int channel)
{
	scoped(buf_deinit) struct buf code = { 0 };
	struct tracer_error *err = kernel_code_pack(&code);
	if (err)
		return tracer_error_wrap(err,
					 "copy the kernel's code (--pt-level user needs none)");
	scoped_fd fd = open_bytes(buf_bytes(&code));
	if (fd < 0)
		return tracer_error_create(-fd, "copy the kernel's code");
	scoped_message message = { 0 };
	TRY(message_init(&message, "kernel_code", NULL));
	TRY(message_add_fd(&message, "code", fd));
	return message_send(channel, &message);
}

static struct tracer_error *pt_prepare(struct collector *collector, void *state, bool *active)
{
	const struct recording *recording = collector_recording(collector);
	struct pt_source *source = state;
	struct pt_capture *capture = &source->capture;
	if (!(*active = recording_wants(recording, "pt")))
		return NULL;
	source->channel = capture->wake_fd = -1;
	capture->collector = collector;
	capture->cpu_wide = recording->all || recording->cgroup_fd >= 0;
	capture->awaits_exec = recording_flag(recording, "from_exec");
	capture->buffers = calloc(collector_cpu_count(collector), sizeof(*capture->buffers));
	if (!capture->buffers)
		return tracer_error_nomem();
	capture->buffer_count = collector_cpu_count(collector);
	for (uint32_t cpu = 0; cpu < capture->buffer_count; cpu++)
		capture->buffers[cpu] = (struct pt_buffer){ capture, cpu, .ring.fd = -1 };
	TRY(mode_choose(capture, recording));
	TRY(pt_pmu_discover(capture->mode == PT_MODE_SAMPLE, &capture->pmu));
	TRY(filter_build(capture, recording));
	TRY(collector_channel(collector, PT_CHANNEL, &source->channel));
	fcntl(source->channel, F_SETFL, O_NONBLOCK);
	return pt_traces(recording, "kernel") ? kernel_code_send(source->channel) : NULL;
}

static void pt_observe(struct collector *collector, void *state, const struct tracer_event *event)
{
	struct pt_source *source = state;
	struct pt_capture *capture = &source->capture;
	if (capture->cpu_wide || event->kind == EVENT_mapping)
		return;
	capture->dropped_any |= event->kind == EVENT_drop;
	capture->awaits_exec &= event->kind != EVENT_exec;
	if (event->kind == EVENT_exit || event->kind == EVENT_drop) {
		map_remove(&source->threads, event->tid);
		return;
	}
	if (map_find(&source->threads, event->tid))
		return;
	struct map_entry *thread = map_insert(&source->threads, event->tid);
	if (thread)
		thread->value = event->kind == EVENT_thread ? event->thread.start_ns : event->time;
	/* One born of a thread whose events were not yet open has inherited none. */
	bool may_lack =
		event->kind == EVENT_thread || event->time < source->last_open + BIRTH_SLACK;
	if (recording_flag(collector_recording(collector), "from_exec"))
		may_lack = false;
	if (!thread || (may_lack && !vec_push(&source->newcomers, event->tid)))
		collector_lost(collector, "pt", "the collector ran out of memory", 1);
}

static struct tracer_error *buffer_add(struct pt_source *source, struct pt_buffer *buffer,
				       uint32_t tid)
{
	struct collector *collector = source->capture.collector;
	if (!collector_uses_cpu(collector, buffer->cpu) ||
	    !collector_cpu_is_online(collector, buffer->cpu))
		return NULL;
	struct tracer_error *err = pt_buffer_open(buffer, tid);
	if (!err) {
		source->last_open = now_ns();
		return NULL;
	}
	/* A thread takes one PT event for a CPU, so a young one that is busy has inherited ours. */
	const struct map_entry *thread = map_find(&source->threads, tid);
	bool young = thread && thread->value >= source->first_open && buffer->ring.page;
	int cause = tracer_error_errno(err);
	if (cause != ESRCH && !(cause == EBUSY && young))
		return err;
	tracer_error_destroy(err);
	return NULL;
}

static struct tracer_error *thread_add(struct pt_source *source, uint32_t tid)
{
	for (uint32_t cpu = 0; cpu < source->capture.buffer_count; cpu++)
		TRY(buffer_add(source, &source->capture.buffers[cpu], tid));
	return NULL;
}

static struct tracer_error *newcomers_add(struct pt_source *source)
{
	while (source->newcomers.count)
		TRY(thread_add(source, source->newcomers.items[--source->newcomers.count]));
	return NULL;
}

static void config_send(struct pt_capture *capture, uint64_t time)
{
	const struct recording *recording = collector_recording(capture->collector);
	struct tracer_event event = {
		.time = time,
		.kind = EVENT_pt_config,
		.cpu = TRACER_NO_CPU,
		.heap = capture->filter.data,
		.pt_config = capture->pmu.facts,
	};
	event.pt_config.filter = field_span(0, capture->filter.size);
	event.pt_config.flags = (pt_traces(recording, "user") ? PT_USER : 0) |
				(pt_traces(recording, "kernel") ? PT_KERNEL : 0) |
				(capture->cpu_wide ? PT_CPU_WIDE : 0) |
				(capture->mode == PT_MODE_SNAPSHOT ? PT_SNAPSHOT : 0) |
				(capture->mode == PT_MODE_SAMPLE ? PT_SAMPLED : 0);
	collector_emit(capture->collector, &event, true);
}

/* NTP steers the trace's clock and not perf's, so their distance is measured again and again. */
static void clock_send(struct pt_source *source, uint64_t time)
{
	struct pt_capture *capture = &source->capture;
	for_each_buffer(capture, buffer) {
		tracer_error_destroy(pt_clock_update(buffer));
		struct tracer_event event = { .time = time,
					      .kind = EVENT_pt_clock,
					      .cpu = TRACER_NO_CPU,
					      .pt_clock = capture->clock };
		if (collector_emit(capture->collector, &event, false))
			source->clock_time = time;
		return;
	}
}

static struct tracer_error *pt_attached(struct collector *collector, void *state)
{
	const struct recording *recording = collector_recording(collector);
	struct pt_source *source = state;
	struct pt_capture *capture = &source->capture;
	capture->wake_fd = epoll_create1(EPOLL_CLOEXEC);
	if (capture->wake_fd < 0)
		return tracer_error_create(errno, "create an epoll set");
	TRY(collector_watch(collector, capture->wake_fd));
	TRY(collector_watch(collector, source->channel));
	source->first_open = now_ns();
	if (capture->cpu_wide)
		TRY(thread_add(source, 0));
	/* A command is not announced before its exec. */
	if (capture->awaits_exec)
		vec_for_each(&recording->pids, pid)
			TRY(thread_add(source, *pid));
	TRY(newcomers_add(source));
	config_send(capture, collector_start_time(collector));
	clock_send(source, collector_start_time(collector));
	return NULL;
}

static void snapshot_take(struct pt_capture *capture)
{
	if (capture->mode == PT_MODE_SNAPSHOT)
		for_each_buffer(capture, buffer)
			pt_buffer_snapshot(buffer);
}

static void requests_hear(struct pt_source *source)
{
	for (;;) {
		scoped_message request = { 0 };
		tracer_error_destroy(message_receive(source->channel, &request));
		if (!request.body)
			return;
		source->snapshots_asked++;
		snapshot_take(&source->capture);
	}
}

static struct tracer_error *pt_drain(struct collector *collector, void *state)
{
	struct pt_source *source = state;
	struct pt_capture *capture = &source->capture;
	if (capture->wake_fd < 0)
		return NULL;
	struct epoll_event wakes[64];
	while (epoll_wait(capture->wake_fd, wakes, ARRAY_SIZE(wakes), 0) == ARRAY_SIZE(wakes))
		continue;
	if (!capture->stopped)
		TRY(newcomers_add(source));
	requests_hear(source);
	bool emptied = true;
	for_each_buffer(capture, buffer)
		emptied &= pt_buffer_drain(buffer);
	for (; emptied && source->snapshots_answered < source->snapshots_asked;
	     source->snapshots_answered++)
		TRY(message_post(source->channel, "snapshot", NULL));
	if (now_ns() - source->clock_time >= SEC)
		clock_send(source, now_ns());
	return NULL;
}

static void pt_cpu_online(struct collector *collector, void *state, uint32_t cpu)
{
	struct pt_source *source = state;
	struct pt_buffer *buffer = &source->capture.buffers[cpu];
	struct tracer_error *err = NULL;
	if (source->capture.stopped)
		return;
	/* A thread's events outlive a CPU's absence. */
	if (!collector_uses_cpu(collector, cpu) || (!source->capture.cpu_wide && buffer->ring.page))
		return;
	collector_lost(collector, "pt", "a CPU came online, and its first moments were not traced",
		       1);
	if (source->capture.cpu_wide) {
		if (buffer->ring.page && source->capture.mode == PT_MODE_SNAPSHOT)
			pt_buffer_snapshot(buffer);
		if (buffer->ring.page)
			pt_buffer_drain(buffer);
		pt_buffer_close(buffer);
		err = buffer_add(source, buffer, 0);
	} else {
		map_for_each(&source->threads, thread)
			err = err ?: buffer_add(source, buffer, (uint32_t)thread->key);
	}
	if (err)
		collector_warn(collector, "CPU %u: %s", cpu, tracer_error_message(err));
	tracer_error_destroy(err);
}

static void pt_stop(struct collector *collector, void *state)
{
	struct pt_capture *capture = &((struct pt_source *)state)->capture;
	capture->stopped = true;
	for_each_buffer(capture, buffer)
		pt_buffer_stop(buffer);
	snapshot_take(capture);
}

static void pt_deinit(struct collector *collector, void *state)
{
	struct pt_source *source = state;
	for (uint32_t cpu = 0; cpu < source->capture.buffer_count; cpu++) {
		pt_buffer_close(&source->capture.buffers[cpu]);
		buf_deinit(&source->capture.buffers[cpu].snapshot);
	}
	free(source->capture.buffers);
	buf_deinit(&source->capture.filter);
	close_if_open(&source->capture.wake_fd);
	close_if_open(&source->channel);
	map_deinit(&source->threads);
	vec_deinit(&source->newcomers);
}

static const struct source_ops pt_source = {
	.name = "pt",
	.state_size = sizeof(struct pt_source),
	.prepare = pt_prepare,
	.observe = pt_observe,
	.attached = pt_attached,
	.drain = pt_drain,
	.cpu_online = pt_cpu_online,
	.stop = pt_stop,
	.deinit = pt_deinit,
};
REGISTER(sources, pt_source);
