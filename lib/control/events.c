/* A recording's list of events. */
#include "control/sources.h"
#include "sys/counters.h"
#include "text/suggest.h"

static const char *event_at(const json_t *events, size_t index)
{
	return json_string_value(json_array_get(events, index)) ?: "";
}

bool events_include(const json_t *events, const char *name)
{
	for (size_t i = 0; i < json_array_size(events); i++)
		if (!strcmp(event_at(events, i), name))
			return true;
	return false;
}

struct tracer_error *events_add(json_t *events, const char *name)
{
	if (!*name)
		return tracer_error_create(-EINVAL, "an event's name is empty");
	json_auto_t *string = json_string(name);
	if (!string)
		return tracer_error_create(-EINVAL, "an event's name is not UTF-8");
	if (!events_include(events, name) && json_array_append(events, string))
		return tracer_error_nomem();
	return NULL;
}

void events_remove(json_t *events, const char *name)
{
	for (size_t i = json_array_size(events); i--;)
		if (!strcmp(event_at(events, i), name))
			json_array_remove(events, i);
}

/* A tracepoint's name stays as it was typed: the kernel has some with capitals. */
static const char *event_spelling(const char *name)
{
	for (const struct source_spec *source = source_specs; source->name; source++)
		if (!strcasecmp(name, source->name))
			return source->name;
	return counter_spelling(name) ?: name;
}

/* An item can be several names with spaces between. */
static struct tracer_error *events_add_item(json_t *events, const char *item)
{
	scoped_free char *copy = strdup(item);
	if (!copy)
		return tracer_error_nomem();
	char *rest = NULL;
	for (char *name = strtok_r(copy, " \t", &rest); name; name = strtok_r(NULL, " \t", &rest))
		TRY(events_add(events, event_spelling(name + (*name == '+'))));
	return NULL;
}

struct tracer_error *events_resolve(json_t *options)
{
	const json_t *given = json_object_get(options, "events");
	json_auto_t *events = json_array();
	if (!given || *event_at(given, 0) == '+')
		for (const struct source_spec *source = source_specs; source->name; source++)
			if (source->is_default)
				TRY(events_add(events, source->name));
	for (size_t i = 0; i < json_array_size(given); i++)
		TRY(events_add_item(events, event_at(given, i)));
	return option_set(options, "events", json_incref(events));
}

struct tracer_error *events_check(const json_t *events)
{
	for (size_t i = 0; i < json_array_size(events); i++) {
		struct suggestion suggestion = { .typed = event_at(events, i) };
		if (source_find(suggestion.typed))
			continue;
		for (const struct source_spec *source = source_specs; source->name; source++)
			if (!source->matches)
				suggestion_offer(&suggestion, source->name);
		if (suggestion.best)
			return suggestion_error(&suggestion, "event is called");
		return tracer_error_create(
			-EINVAL, "no event is called '%.64s': `tracectl events` lists them",
			suggestion.typed);
	}
	return NULL;
}
