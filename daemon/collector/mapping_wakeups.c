/*
 * Perf cannot filter mappings, so each program that starts anywhere wakes the collector several
 * times, which can cost more than all of a recording's events. While the targets map no code, it
 * therefore reads mappings only in its usual rounds. A target's fork or exec wakes it at once, and
 * so does its new code where mmap is hooked. Only a ring does without that.
 */
#include <sys/epoll.h>
#include <sys/mman.h>

#include "collector/state.h"
#include "tracer.skel.h"

#define QUIET_TIME SEC

struct mapping_wakeups {
	uint64_t last_activity;
};

static struct tracer_error *wakeups_prepare(struct collector *collector, void *state, bool *active)
{
	const struct recording *recording = collector_recording(collector);
	/* These have to hear of a library before it runs. */
	bool urgent = json_array_size(json_object_get(recording->options, "call")) ||
		      json_array_size(json_object_get(recording->options, "watch")) ||
		      recording_wants(recording, "heap") || recording_wants(recording, "pt");
	bool sees_mmap = recording_wants(recording, "mmap") &&
			 !recording_flag(recording, "paused") &&
			 !json_array_size(json_object_get(recording->options, "cpus"));
	*active = (sees_mmap || recording_number(recording, "ring")) && !urgent;
	((struct mapping_wakeups *)state)->last_activity = now_ns();
	return NULL;
}

/* If a ring cannot be watched again, the rounds still read it. */
static void wakeups_set(struct collector *collector, bool off)
{
	__u32 *flag = &collector->bpf->bss->mapping_wakeups_off;
	if (*flag == off)
		return;
	__atomic_store_n(flag, off, __ATOMIC_SEQ_CST);
	vec_for_each(&collector->perf_groups, group) {
		if (!group->spec.attr.mmap || group->spec.attr.wakeup_watermark != 1)
			continue;
		for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++) {
			int fd = group->members[cpu].ring.fd;
			if (fd >= 0 && off)
				epoll_ctl(collector->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
			else if (fd >= 0)
				tracer_error_destroy(collector_watch(collector, fd));
		}
	}
}

static void wakeups_observe(struct collector *collector, void *state,
			    const struct tracer_event *event)
{
	if (event->kind == EVENT_exec || (event->kind == EVENT_fork && event->pid == event->tid) ||
	    (event->kind == EVENT_mapping && event->mapping.prot & PROT_EXEC))
		((struct mapping_wakeups *)state)->last_activity = now_ns();
}

static struct tracer_error *wakeups_drain(struct collector *collector, void *state)
{
	wakeups_set(collector,
		    now_ns() - ((struct mapping_wakeups *)state)->last_activity > QUIET_TIME);
	return NULL;
}

static const struct source_ops wakeups_source = {
	.name = "mapping wakeups",
	.state_size = sizeof(struct mapping_wakeups),
	.prepare = wakeups_prepare,
	.observe = wakeups_observe,
	.drain = wakeups_drain,
};
REGISTER(sources, wakeups_source);
