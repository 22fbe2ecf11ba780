/*
 * Checks a restricted client's rights a second time. A target could run a setuid program between
 * the first check and its marking; from the marking on, BPF sees every change of credentials.
 * Nothing reaches the output before this has passed.
 */
#include "shared/access.h"
#include "collector/collector.h"

static struct tracer_error *access_prepare(struct collector *collector, void *state, bool *active)
{
	*active = collector_recording(collector)->restricted;
	return NULL;
}

static struct tracer_error *access_attached(struct collector *collector, void *state)
{
	return access_check_targets(collector_recording(collector));
}

static const struct source_ops access_source = {
	.name = "access",
	.prepare = access_prepare,
	.attached = access_attached,
};
REGISTER(sources, access_source);
