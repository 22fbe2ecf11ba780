/*
 * record --call. The daemon probes a file once it sees it mapped, by which time a new program is
 * running. So the files that are known beforehand go with the request, and are probed first.
 */
#include <limits.h>
#include <sys/stat.h>

#include "probes/pattern.h"
#include "probes/trigger.h"
#include "record/call_symbols.h"
#include "record/offer.h"
#include "record/usdt.h"
#include "symbols/finder.h"

/* Mappings name a file by its real path, so that is what the pattern must say. */
static struct tracer_error *pattern_prepare(struct record_session *session, json_t *text)
{
	struct call_pattern pattern;
	char path[PATH_MAX];
	struct stat status;
	TRY(call_pattern_parse(json_string_value(text), &pattern));
	if (!realpath(pattern.object, path) || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return NULL;
	scoped_json *resolved = json_sprintf("%s@%s", pattern.function, path);
	if (resolved && strchr(pattern.object, '/'))
		json_string_set(text, json_string_value(resolved));
	return file_offer(session, "calls", path);
}

static struct tracer_error *triggers_add(const json_t *triggers, json_t *patterns)
{
	for (size_t i = 0; i < json_array_size(triggers); i++) {
		struct trigger_rule rule;
		TRY(trigger_parse(json_string_value(json_array_get(triggers, i)), &rule));
		if (rule.subject == TRIGGER_CALL &&
		    json_array_append_new(patterns, json_string_nocheck(rule.name)))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *calls_prepare(struct record_session *session, void *state, bool *active)
{
	TRY(usdt_prepare(session));
	scoped_json *patterns =
		json_incref(json_object_get(session->options, "call")) ?: json_array();
	TRY(triggers_add(json_object_get(session->options, "trigger"), patterns));
	if (!json_array_size(patterns))
		return NULL;
	if (json_object_set(session->options, "call", patterns))
		return tracer_error_nomem();
	for (size_t i = 0; i < json_array_size(patterns); i++)
		TRY(pattern_prepare(session, json_array_get(patterns, i)));
	return session->argv ? command_offer(session, "calls")
			     : call_symbols_offer_running(session);
}

static const struct record_plugin calls_plugin = {
	.name = "calls",
	.prepare = calls_prepare,
};
REGISTER(record_plugins, calls_plugin);
