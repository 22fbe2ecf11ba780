#include "shared/recording.h"

#include "control/request.h"

uint64_t recording_number(const struct recording *recording, const char *key, uint64_t fallback)
{
	const json_t *value = json_object_get(recording->options, key);
	if (!json_is_integer(value) || json_integer_value(value) < 0)
		return fallback;
	return (uint64_t)json_integer_value(value);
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
