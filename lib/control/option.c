/* Names of options, and the check of their values. option_parse.c reads them from text. */
#include "control/option.h"

#include <inttypes.h>
#include <string.h>

struct option_text option_key(const struct option_spec *spec)
{
	struct option_text key;
	snprintf(key.text, sizeof(key.text), "%s", spec->name);
	for (char *dash = key.text; (dash = strchr(dash, '-'));)
		*dash = '_';
	return key;
}

struct option_text option_label(const struct option_spec *spec, enum option_place place)
{
	struct option_text label = option_key(spec);
	if (place == IN_COMMAND_LINE)
		snprintf(label.text, sizeof(label.text), "--%s", spec->name);
	else if (place == IN_REQUEST)
		snprintf(label.text, sizeof(label.text), "\"%.60s\"", option_key(spec).text);
	return label;
}

struct option_text option_format(const struct option_spec *spec, uint64_t number)
{
	static const struct unit {
		enum option_type type;
		uint64_t size;
		const char *suffix;
	} units[] = {
		{ OPTION_SIZE, 1024 * GIB, "T" }, { OPTION_SIZE, GIB, "G" },
		{ OPTION_SIZE, MIB, "M" },	  { OPTION_SIZE, KIB, "K" },
		{ OPTION_DURATION, SEC, "s" },	  { OPTION_DURATION, MSEC, "ms" },
		{ OPTION_DURATION, USEC, "us" },  { OPTION_DURATION, 1, "ns" },
	};
	struct unit unit = { .size = 1, .suffix = "" };
	for (size_t i = ARRAY_SIZE(units); number && i--;)
		if (units[i].type == spec->type && number % units[i].size == 0)
			unit = units[i];
	struct option_text shown;
	snprintf(shown.text, sizeof(shown.text), "%" PRIu64 "%s", number / unit.size, unit.suffix);
	return shown;
}

bool option_belongs(const struct option_spec *spec, enum option_place place)
{
	return (spec->places ?: IN_COMMAND_LINE | IN_REQUEST) & place;
}

const struct option_spec *option_find(const struct option_spec *table, const char *key)
{
	for (; table->name; table++) {
		size_t i = 0;
		while (key[i] && key[i] == (table->name[i] == '-' ? '_' : table->name[i]))
			i++;
		if (!key[i] && !table->name[i])
			return table;
	}
	return NULL;
}

static struct tracer_error *number_check(const struct option_spec *spec, const json_t *value,
					 const char *label)
{
	json_int_t number = json_integer_value(value);
	if (number >= (json_int_t)spec->min && (!spec->max || (uint64_t)number <= spec->max))
		return NULL;
	if (spec->max)
		return tracer_error_create(-EINVAL, "%s must be from %s to %s", label,
					   option_format(spec, spec->min).text,
					   option_format(spec, spec->max).text);
	if (spec->min == 1)
		return tracer_error_create(-EINVAL, "%s must be above 0", label);
	return tracer_error_create(-EINVAL, "%s must be at least %s%s", label,
				   option_format(spec, spec->min).text,
				   spec->type == OPTION_SIZE ? "; give a unit, as in 64M" : "");
}

static bool is_choice(const char *choices, const char *word)
{
	for (size_t size; *choices; choices += size + !!choices[size]) {
		size = strcspn(choices, "|");
		if (size == strlen(word) && !strncmp(choices, word, size))
			return true;
	}
	return false;
}

static struct tracer_error *wrong_type(const char *label, const char *wanted)
{
	return tracer_error_create(-EINVAL, "%s must be %s", label, wanted);
}

static struct tracer_error *array_check(const struct option_spec *spec, const json_t *array,
					const char *label)
{
	bool numbers = spec->type == OPTION_NUMBERS;
	const char *wanted = numbers ? "a list of integers" : "a list of names";
	if (!json_is_array(array))
		return wrong_type(label, wanted);
	if (spec->max_items && json_array_size(array) > spec->max_items)
		return tracer_error_create(-EINVAL, "%s has too many items: the limit is %zu",
					   label, spec->max_items);
	for (size_t i = 0; !spec->structured && i < json_array_size(array); i++) {
		const json_t *item = json_array_get(array, i);
		if (numbers ? !json_is_integer(item) : !json_is_string(item))
			return wrong_type(label, wanted);
		if (numbers)
			TRY(number_check(spec, item, label));
	}
	return NULL;
}

struct tracer_error *option_check(const struct option_spec *spec, const json_t *value,
				  const char *label)
{
	const char *text = json_string_value(value);
	switch (spec->type) {
	case OPTION_FLAG:
		return json_is_boolean(value) ? NULL : wrong_type(label, "true or false");
	case OPTION_STRING:
		if (!text)
			return wrong_type(label, "a string");
		return spec->check ? spec->check(text) : NULL;
	case OPTION_CHOICE:
		if (text && is_choice(spec->argument, text))
			return NULL;
		return tracer_error_create(-EINVAL, "%s takes one of %s", label, spec->argument);
	case OPTION_NUMBER:
	case OPTION_SIZE:
	case OPTION_DURATION:
		return json_is_integer(value) ? number_check(spec, value, label)
					      : wrong_type(label, "an integer");
	default:
		return array_check(spec, value, label);
	}
}
