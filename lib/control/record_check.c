/* The rules between a recording's options, wherever they come from. */
#include <assert.h>

#include "control/request.h"
#include "control/sources.h"
#include "text/suggest.h"

static struct tracer_error *unknown_option(const char *key)
{
	struct suggestion suggestion = { .typed = key };
	for (const struct option_spec *spec = record_options; spec->name; spec++)
		suggestion_offer(&suggestion, spec->name);
	if (!suggestion.best)
		return tracer_error_create(-EINVAL, "there is no option \"%.64s\"", key);
	return tracer_error_create(-EINVAL, "there is no option \"%.64s\"; did you mean \"%s\"?",
				   key, option_key(&(struct option_spec){ suggestion.best }).text);
}

static struct option_text label_of(const char *key, enum option_place place)
{
	return option_label(option_find(record_options, key), place);
}

static struct tracer_error *relations_check(const json_t *options, const struct option_spec *spec,
					    enum option_place place)
{
	struct option_text label = option_label(spec, place);
	if (spec->needs_event &&
	    !events_include(json_object_get(options, "events"), spec->needs_event))
		return tracer_error_create(-EINVAL, "%s needs %s %s", label.text,
					   place == IN_COMMAND_LINE ? "-e" : "the event",
					   spec->needs_event);
	if (spec->needs_option && !option_given(options, spec->needs_option))
		return tracer_error_create(-EINVAL, "%s needs %s", label.text,
					   label_of(spec->needs_option, place).text);
	for (size_t i = 0; i < ARRAY_SIZE(spec->excludes); i++)
		if (spec->excludes[i] && option_given(options, spec->excludes[i]))
			return tracer_error_create(-EINVAL, "choose one of %s and %s", label.text,
						   label_of(spec->excludes[i], place).text);
	return NULL;
}

static struct tracer_error *values_check(json_t *options, enum option_place place)
{
	const char *key;
	json_t *value;
	json_object_foreach(options, key, value) {
		const struct option_spec *spec = option_find(record_options, key);
		if (!spec)
			return unknown_option(key);
		if (!option_belongs(spec, place))
			return tracer_error_create(-EINVAL, "the option \"%s\" is only for %s", key,
						   spec->places == IN_CONFIG ? "tracer.conf"
									     : "requests");
		TRY(option_check(spec, value, option_label(spec, place).text));
	}
	return NULL;
}

static struct tracer_error *machine_check(const json_t *options, enum option_place place)
{
	if (machine_is_x86())
		return NULL;
	/* arm64 stops a thread before its write, when the value is not yet there. */
	if (option_given(options, "watch"))
		return tracer_error_create(-ENOTSUP, "%s works only on x86-64",
					   label_of("watch", place).text);
	for (const struct source_spec *source = source_specs; source->name; source++)
		if (source->needs_x86 &&
		    events_include(json_object_get(options, "events"), source->name))
			return tracer_error_create(-ENOTSUP, "%s %s works only on x86-64",
						   place == IN_COMMAND_LINE ? "-e" : "the event",
						   source->name);
	return NULL;
}

/* Everything after this knows only the frequency. */
static struct tracer_error *interval_convert(json_t *options)
{
	uint64_t interval = option_number(options, "interval", 0);
	if (!interval)
		return NULL;
	json_object_del(options, "interval");
	return option_set(options, "frequency",
			  json_integer((json_int_t)((SEC + interval / 2) / interval)));
}

struct tracer_error *record_options_settle(json_t *options, enum option_place place)
{
	if (place == IN_REQUEST && !json_object_get(options, "events"))
		return tracer_error_create(-EINVAL, "the options lack \"events\", a list of names");
	TRY(values_check(options, place));
	if (place != IN_REQUEST)
		TRY(events_resolve(options));
	for (const struct option_spec *spec = record_options; spec->name; spec++)
		if (place != IN_REQUEST && spec->adds_event &&
		    option_given(options, option_key(spec).text))
			TRY(events_add(json_object_get(options, "events"), spec->adds_event));
	for (const struct option_spec *spec = record_options; spec->name; spec++)
		if (option_given(options, option_key(spec).text))
			TRY(relations_check(options, spec, place));
	TRY(machine_check(options, place));
	return interval_convert(options);
}

uint64_t record_option_number(const json_t *options, const char *key)
{
	const struct option_spec *spec = option_find(record_options, key);
	assert(spec);
	return option_number(options, key, spec->fallback);
}
