/* The options of `record` that say how much of a stack is taken. */
#include "record/plugin.h"
#include "wire/stack_limits.h"

static const struct option_spec stacks_options[] = {
	{ .name = "no-stacks",
	  .help = "record only the function that is running, not its callers" },
	{ .name = "stack-size",
	  .type = OPTION_SIZE,
	  .argument = "SIZE",
	  .help = "how much of a user stack to read for its callers (512K)" },
	{ 0 },
};

static struct tracer_error *stacks_prepare(struct record_session *session, void *state,
					   bool *active)
{
	uint64_t size = option_number(session->options, "stack_size", STACK_COPY_DEFAULT);
	if (size < STACK_COPY_MIN || size > STACK_SPAN_LIMIT)
		return tracer_error_create(-EINVAL, "--stack-size must be between %dK and %dM",
					   STACK_COPY_MIN >> 10, STACK_SPAN_LIMIT >> 20);
	if (option_given(session->options, "stack_size") &&
	    option_given(session->options, "no_stacks"))
		return tracer_error_create(-EINVAL,
					   "--stack-size and --no-stacks exclude each other");
	return NULL;
}

static const struct record_plugin stacks_plugin = {
	.name = "stacks",
	.options = stacks_options,
	.prepare = stacks_prepare,
};
REGISTER(record_plugins, stacks_plugin);
