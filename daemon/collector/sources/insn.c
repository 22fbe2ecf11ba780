/* -e insn. The engines run as the client, and the writer reads their ring at this pace. */
#include "collector/collector.h"

/* The Valgrind tool fills its shard of the ring in about 20 ms. */
#define ROUND_INTERVAL (4 * MSEC)

static struct tracer_error *insn_prepare(struct collector *collector, void *state, bool *active)
{
	*active = recording_wants(collector_recording(collector), "insn");
	if (*active && recording_flag(collector_recording(collector), "insn_hosted"))
		collector_hasten(collector, ROUND_INTERVAL);
	return NULL;
}

static const struct source_ops insn_source = {
	.name = "insn",
	.prepare = insn_prepare,
};
REGISTER(sources, insn_source);
