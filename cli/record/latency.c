/* The options of `record` that choose syscalls, and what is kept of them and of waits. */
#include "control/request.h"
#include "probes/trigger.h"
#include "record/plugin.h"
#include "syscall/selection.h"
#include "wire/syscall_rules.h"

static const struct option_spec latency_options[] = {
	{ "syscalls", 0, OPTION_LIST, "LIST",
	  "only these syscalls: openat,'send*',%network,'!futex'", NULL },
	{ "data", 0, OPTION_SIZE, "BYTES", "keep the start of what is read and written", "64" },
	{ "stacks", 0, OPTION_FLAG, .help = "keep the stack of every syscall and traced call" },
	{ "wait-threshold", 0, OPTION_DURATION, "DURATION",
	  "waits this long get stacks, and shorter ones are sampled (1ms)", NULL },
	{ "no-wait-stacks", 0, OPTION_FLAG, .help = "take no stacks of waits and wakers" },
	{ 0 },
};

static struct tracer_error *syscalls_want(const json_t *options)
{
	json_t *events = json_object_get(options, "events");
	if (!events_include(events, "syscalls") &&
	    json_array_append_new(events, json_string("syscalls")))
		return tracer_error_nomem();
	return NULL;
}

/* A trigger sees only the syscalls that are recorded. */
static struct tracer_error *triggers_want(const json_t *options)
{
	const json_t *rules = json_object_get(options, "trigger");
	json_t *list = json_object_get(options, "syscalls");
	for (size_t i = 0; i < json_array_size(rules); i++) {
		struct trigger_rule rule;
		TRY(trigger_parse(json_string_value(json_array_get(rules, i)), &rule));
		if (rule.subject != TRIGGER_SYSCALL)
			continue;
		TRY(syscalls_want(options));
		if (list && json_array_append_new(list, json_string_nocheck(rule.name)))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *latency_prepare(struct record_session *session, void *state,
					    bool *active)
{
	const json_t *options = session->options, *list = json_object_get(options, "syscalls");
	TRY(syscall_select_listed(&(struct syscall_selection){ 0 }, list));
	if (option_number(options, "data", 0) > SYSCALL_TEXT_LIMIT)
		return tracer_error_create(-EINVAL, "--data keeps at most %d bytes of a buffer",
					   SYSCALL_TEXT_LIMIT);
	if (option_given(options, "stacks") && option_given(options, "no_stacks"))
		return tracer_error_create(-EINVAL,
					   "--stacks and --no-stacks contradict each other");
	if (list || option_given(options, "data"))
		TRY(syscalls_want(options));
	return triggers_want(options);
}

static const struct record_plugin latency_plugin = {
	.name = "latency",
	.options = latency_options,
	.prepare = latency_prepare,
};
REGISTER(record_plugins, latency_plugin);
