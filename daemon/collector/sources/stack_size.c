/* Tells every program that captures stacks how much to copy. */
#include "collector/collector.h"
#include "tracer.skel.h"

static struct tracer_error *stack_size_prepare(struct collector *collector, void *state,
					       bool *active)
{
	const struct recording *recording = collector_recording(collector);
	uint64_t size = recording_number(recording, "stack_size");
	collector_bpf(collector)->rodata->stack_copy_limit =
		recording_flag(recording, "no_stacks") ? 0 : (uint32_t)size;
	return NULL;
}

static const struct source_ops stack_size_source = {
	.name = "stack-size",
	.prepare = stack_size_prepare,
};
REGISTER(sources, stack_size_source);
