/* record --syscalls: checks the names, and adds those that triggers need. */
#include "control/request.h"
#include "probes/trigger.h"
#include "record/plugin.h"
#include "syscall/selection.h"

/* A trigger sees only the syscalls and requests that are recorded. */
static struct tracer_error *triggers_want(const json_t *options)
{
	const json_t *rules = json_object_get(options, "trigger");
	json_t *list = json_object_get(options, "syscalls");
	for (size_t i = 0; i < json_array_size(rules); i++) {
		struct trigger_rule rule;
		TRY(trigger_parse(json_string_value(json_array_get(rules, i)), &rule));
		if (rule.subject == TRIGGER_REQUEST)
			TRY(events_add(json_object_get(options, "events"), "requests"));
		if (rule.subject != TRIGGER_SYSCALL)
			continue;
		TRY(events_add(json_object_get(options, "events"), "syscalls"));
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
	return triggers_want(options);
}

static const struct record_plugin latency_plugin = {
	.name = "latency",
	.prepare = latency_prepare,
};
REGISTER(record_plugins, latency_plugin);
