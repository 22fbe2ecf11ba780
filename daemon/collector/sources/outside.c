/* Causes outside the process, which come with -e sched. A kernel may be built without a hook. */
#include "collector/collector.h"
#include "tracer.skel.h"

static struct tracer_error *outside_prepare(struct collector *collector, void *state, bool *active)
{
	if (!(*active = recording_wants(collector_recording(collector), "sched")))
		return NULL;
	struct tracer_bpf *bpf = collector_bpf(collector);
	struct bpf_program *programs[] = {
		bpf->progs.on_reclaim_begin,	    bpf->progs.on_reclaim_end,
		bpf->progs.on_cgroup_reclaim_begin, bpf->progs.on_cgroup_reclaim_end,
		bpf->progs.on_victim_exit,	    bpf->progs.on_flock,
		bpf->progs.on_range_lock,	    bpf->progs.on_retransmit,
		bpf->progs.on_connection_state,
	};
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		const char *hook = strchr(bpf_program__section_name(programs[i]), '/') + 1;
		bpf_program__set_autoload(programs[i], collector_has_tracepoint(collector, hook));
	}
	bpf->rodata->accepts_are_checked = true;
	return NULL;
}

static const struct source_ops outside_source = {
	.name = "outside",
	.prepare = outside_prepare,
};
REGISTER(sources, outside_source);
