/* Context switches and wake-ups. */
#include "collector.h"
#include "tracer.skel.h"

static bool sched_claims(const char *event)
{
	return !strcmp(event, "sched");
}

static struct tracer_error *sched_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	*active = recording_wants(collector_recording(collector), "sched");
	bpf_program__set_autoload(bpf->progs.on_switch, *active);
	bpf_program__set_autoload(bpf->progs.on_waking, *active);
	return NULL;
}

static const struct source_ops sched_source = {
	.name = "sched",
	.claims = sched_claims,
	.prepare = sched_prepare,
};
REGISTER(sources, sched_source);
