/* From what people type, on a command line or in tracer.conf, to an option's value. */
#include <ctype.h>
#include <string.h>

#include "base/parse.h"
#include "control/option.h"

static struct tracer_error *array_append(json_t *array, json_t *value)
{
	return json_array_append_new(array, value) ? tracer_error_nomem() : NULL;
}

static struct tracer_error *array_append_number(void *array, uint32_t number)
{
	return array_append(array, json_integer(number));
}

static struct tracer_error *array_append_words(json_t *array, const char *text)
{
	size_t before = json_array_size(array);
	while (*(text += strspn(text, ", \t"))) {
		size_t span = strcspn(text, ","), size = span;
		while (strchr(" \t", text[size - 1]))
			size--;
		TRY(array_append(array, json_stringn_nocheck(text, size)));
		text += span;
	}
	return json_array_size(array) > before ? NULL
					       : tracer_error_create(-EINVAL, "the list is empty");
}

static struct tracer_error *array_option_store(json_t *options, const char *key,
					       enum option_type type, const char *text)
{
	if (!json_object_get(options, key) && json_object_set_new(options, key, json_array()))
		return tracer_error_nomem();
	json_t *array = json_object_get(options, key);
	if (type == OPTION_NUMBERS)
		return parse_ranges(text, array_append_number, array);
	if (type == OPTION_LIST)
		return array_append_words(array, text);
	return array_append(array, json_string_nocheck(text));
}

static struct tracer_error *quantity_parse(enum option_type type, const char *text, json_t **ret)
{
	uint64_t number = 0;
	if (type == OPTION_SIZE)
		TRY(parse_size(text, &number));
	else if (type == OPTION_DURATION)
		TRY(parse_duration(text, &number));
	else
		TRY(parse_number(text, &number));
	if (number > INT64_MAX)
		return tracer_error_create(-ERANGE, "'%s' is too large", text);
	*ret = json_integer((json_int_t)number);
	return NULL;
}

static struct tracer_error *flag_parse(const char *text, json_t **ret)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text, words[i])) {
			*ret = json_boolean(i % 2);
			return NULL;
		}
	}
	return tracer_error_create(-EINVAL, "'%s' is neither yes nor no", text);
}

static json_t *lower_case(const char *text)
{
	scoped_free char *copy = strdup(text);
	for (char *c = copy; c && *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return json_string_nocheck(copy);
}

struct tracer_error *option_store(json_t *options, const struct option_spec *spec, const char *text)
{
	json_t *value = NULL;
	switch (spec->type) {
	case OPTION_FLAG:
		TRY(flag_parse(text ?: "yes", &value));
		break;
	case OPTION_STRING:
		value = json_string_nocheck(text);
		break;
	case OPTION_CHOICE:
		value = lower_case(text);
		break;
	case OPTION_NUMBER:
	case OPTION_SIZE:
	case OPTION_DURATION:
		TRY(quantity_parse(spec->type, text, &value));
		break;
	default:
		return array_option_store(options, option_key(spec).text, spec->type, text);
	}
	return option_set(options, option_key(spec).text, value);
}
