/*
 * --watch: a hardware breakpoint for every word. It is set in each target thread, whose offspring
 * inherit it, so no other program traps at that address or goes short of debug registers. Only a
 * recording of the whole system or of a cgroup sets it on the CPUs.
 */
#include <bpf/libbpf.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "base/map.h"
#include "collector/collector.h"
#include "collector/perf_ring.h"
#include "shared/watches.h"
#include "sys/procfs.h"
#include "tracer.skel.h"

#define ARM_ATTEMPTS 20

struct watch_source {
	struct watches watches;
	bool on_cpus, warned;
	int program_fd;
	struct map processes; /* The first targets' pids. */
	VEC(int) events;
	uint64_t armed_time; /* 0 until they all have their breakpoints. */
};

static struct tracer_error *watch_prepare(struct collector *collector, void *state, bool *active)
{
	struct watch_source *source = state;
	const struct recording *recording = collector_recording(collector);
	TRY(watches_parse(recording, &source->watches));
	*active = source->watches.count > 0;
	source->on_cpus = recording->all || recording->cgroup_fd >= 0;
	/* A command has no thread event until its exec. */
	vec_for_each(&recording->pids, pid)
		if (*active && !source->on_cpus && !map_insert(&source->processes, *pid))
			return tracer_error_nomem();
	bpf_program__set_autoload(collector_bpf(collector)->progs.take_watch_hit, *active);
	return NULL;
}

static struct perf_event_attr watch_attr(const struct watch *watch)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = watch->addr,
		.bp_len = watch->size,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_ADDR,
	};
}

static struct tracer_error *failure_explain(struct tracer_error *err, const struct watch *watch)
{
	if (!err || tracer_error_errno(err) != ENOSPC)
		return err;
	tracer_error_destroy(err);
	return tracer_error_create(-ENOSPC,
				   "no debug register is free for --watch %s; end another "
				   "recording or debugger that uses them",
				   watch->name);
}

static struct tracer_error *watch_start(struct collector *collector, void *state)
{
	struct watch_source *source = state;
	source->program_fd = bpf_program__fd(collector_bpf(collector)->progs.take_watch_hit);
	for (size_t i = 0; source->on_cpus && i < source->watches.count; i++) {
		const struct watch *watch = &source->watches.all[i];
		const struct perf_group_spec spec = {
			.name = "watch",
			.attr = watch_attr(watch),
			.program_fd = source->program_fd,
		};
		TRY(failure_explain(collector_open_perf(collector, &spec), watch));
	}
	return NULL;
}

static void gap_warn(struct collector *collector, struct watch_source *source, uint32_t pid)
{
	if (!source->warned)
		collector_warn(collector,
			       "a thread of process %u began while --watch was being set, and its "
			       "writes may be missed or doubled; record again",
			       pid);
	source->warned = true;
}

static void watch_observe(struct collector *collector, void *state,
			  const struct tracer_event *event)
{
	struct watch_source *source = state;
	if (source->on_cpus || (event->kind != EVENT_thread && event->kind != EVENT_fork))
		return;
	bool missed = source->armed_time ? event->time < source->armed_time &&
						   !map_find(&source->processes, event->pid)
					 : !map_insert(&source->processes, event->pid);
	if (missed)
		gap_warn(collector, source, event->pid);
}

static struct tracer_error *event_open(struct watch_source *source, const struct watch *watch,
				       uint32_t tid, int cpu)
{
	struct perf_event_attr attr = watch_attr(watch);
	attr.inherit = true;
	scoped_fd fd = perf_open(&attr, (pid_t)tid, cpu, -1);
	if (fd < 0 && errno == ESRCH)
		return NULL;
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, source->program_fd) < 0)
		return failure_explain(
			tracer_error_create(errno, "watch %s in thread %u", watch->name, tid),
			watch);
	if (!vec_reserve(&source->events, source->events.count + 1))
		return tracer_error_nomem();
	source->events.items[source->events.count++] = take_fd(fd);
	return NULL;
}

static struct tracer_error *thread_arm(struct collector *collector, struct watch_source *source,
				       uint32_t tid)
{
	bool anywhere = true;
	for (uint32_t cpu = 0; cpu < collector_cpu_count(collector); cpu++)
		anywhere &= collector_uses_cpu(collector, cpu);
	for (size_t i = 0; i < source->watches.count; i++) {
		if (anywhere)
			TRY(event_open(source, &source->watches.all[i], tid, -1));
		for (uint32_t cpu = 0; !anywhere && cpu < collector_cpu_count(collector); cpu++)
			if (collector_uses_cpu(collector, cpu) &&
			    collector_cpu_is_online(collector, cpu))
				TRY(event_open(source, &source->watches.all[i], tid, (int)cpu));
	}
	return NULL;
}

static void events_close_from(struct watch_source *source, size_t first)
{
	while (source->events.count > first)
		close(source->events.items[--source->events.count]);
}

/* A thread that is born meanwhile may or may not have inherited, and so clears *steady. */
static struct tracer_error *process_arm(struct collector *collector, struct watch_source *source,
					uint32_t pid, bool *steady)
{
	scoped(map_deinit) struct map armed = { 0 };
	struct id_list before = { 0 }, after = { 0 };
	struct tracer_error *err = procfs_threads(pid, &before);
	vec_for_each(&before.ids, tid)
		if (!err)
			err = map_insert(&armed, *tid) ? thread_arm(collector, source, *tid)
						       : tracer_error_nomem();
	err = err ?: procfs_threads(pid, &after);
	*steady = true;
	vec_for_each(&after.ids, tid)
		*steady &= map_find(&armed, *tid) != NULL;
	vec_deinit(&before.ids);
	vec_deinit(&after.ids);
	return err;
}

static struct tracer_error *watch_attached(struct collector *collector, void *state)
{
	struct watch_source *source = state;
	map_for_each(&source->processes, process) {
		size_t first = source->events.count;
		bool steady = false;
		for (int attempt = 0; !steady && attempt < ARM_ATTEMPTS; attempt++) {
			events_close_from(source, first);
			TRY(process_arm(collector, source, (uint32_t)process->key, &steady));
		}
		if (!steady)
			gap_warn(collector, source, (uint32_t)process->key);
	}
	source->armed_time = now_ns();
	return NULL;
}

static void watch_disarm(struct collector *collector, void *state)
{
	events_close_from(state, 0);
}

static void watch_deinit(struct collector *collector, void *state)
{
	struct watch_source *source = state;
	events_close_from(source, 0);
	vec_deinit(&source->events);
	map_deinit(&source->processes);
}

static const struct source_ops watch_source = {
	.name = "watch",
	.state_size = sizeof(struct watch_source),
	.prepare = watch_prepare,
	.start = watch_start,
	.observe = watch_observe,
	.attached = watch_attached,
	.stop = watch_disarm,
	.deinit = watch_deinit,
};
REGISTER(sources, watch_source);
