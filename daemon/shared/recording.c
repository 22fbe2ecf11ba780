#include "shared/recording.h"

#include <stdarg.h>

uint64_t recording_number(const struct recording *recording, const char *key)
{
	return record_option_number(recording->options, key);
}

const char *recording_string(const struct recording *recording, const char *key)
{
	return json_string_value(json_object_get(recording->options, key));
}

bool recording_flag(const struct recording *recording, const char *key)
{
	return json_is_true(json_object_get(recording->options, key));
}

bool recording_wants(const struct recording *recording, const char *event)
{
	return events_include(json_object_get(recording->options, "events"), event);
}

const struct source_spec *recording_source(const struct recording *recording, size_t index)
{
	const json_t *event = json_array_get(json_object_get(recording->options, "events"), index);
	return event ? source_find(json_string_value(event)) : NULL;
}

struct tracer_error *recording_warn(const struct recording *recording, const char *fmt, ...)
{
	char text[256];
	va_list args;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	return message_post(recording->control_fd, "warning", json_pack("{ss}", "text", text));
}
