/* Listens for tracer_start(), tracer_stop() and tracer_mark(), in every recording. */
#include "collector/collector.h"
#include "tracer.skel.h"

static struct tracer_error *control_prepare(struct collector *collector, void *state, bool *active)
{
	*active = true;
	bpf_program__set_autoload(collector_bpf(collector)->progs.on_control_call, true);
	return NULL;
}

static struct tracer_error *control_start(struct collector *collector, void *state)
{
	collector_bpf(collector)->bss->recording_paused =
		recording_flag(collector_recording(collector), "paused");
	return NULL;
}

static const struct source_ops control_source = {
	.name = "control",
	.prepare = control_prepare,
	.start = control_start,
};
REGISTER(sources, control_source);
