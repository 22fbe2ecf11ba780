/* Causes outside the process, which come with -e sched. A kernel may be built without a hook. */
#include "collector/collector.h"
#include "tracer.skel.h"

struct outside {
	uint64_t missed_retransmits; /* Counted so far. */
};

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
	bpf->rodata->tcp_is_checked = true;
	return NULL;
}

static struct tracer_error *outside_drain(struct collector *collector, void *state)
{
	struct outside *outside = state;
	uint64_t missed = collector_bpf(collector)->bss->missed_retransmits;
	if (missed > outside->missed_retransmits)
		collector_lost(collector, "tcp_retry", "TCP counted a retransmit that no hook saw",
			       missed - outside->missed_retransmits);
	outside->missed_retransmits = missed;
	return NULL;
}

static const struct source_ops outside_source = {
	.name = "outside",
	.state_size = sizeof(struct outside),
	.prepare = outside_prepare,
	.drain = outside_drain,
};
REGISTER(sources, outside_source);
