#include "otlp/environment.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

/* In place, without the spaces around it. NULL if it has a control character. */
static char *word_decode(char *word)
{
	word += strspn(word, " \t");
	char *end = word + strlen(word), *to = word;
	while (end > word && isblank((unsigned char)end[-1]))
		*--end = 0;
	for (const char *from = word; from < end; to++) {
		bool escaped = *from == '%' && isxdigit((unsigned char)from[1]) &&
			       isxdigit((unsigned char)from[2]);
		*to = escaped ? (char)strtoul((char[]){ from[1], from[2], 0 }, NULL, 16) : *from;
		from += escaped ? 3 : 1;
		if (iscntrl((unsigned char)*to))
			return NULL;
	}
	*to = 0;
	return word;
}

struct tracer_error *environment_read_pairs(const char *variable, json_t *object)
{
	scoped_free char *copy = strdup(getenv(variable) ?: "");
	if (!copy)
		return tracer_error_nomem();
	unsigned position = 0;
	for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
		position++;
		if (!value[strspn(value, " \t")])
			continue;
		const char *key = word_decode(strsep(&value, "="));
		/* The text is not repeated in the error, since it may be a secret. */
		if (!key || !*key || !value || !(value = word_decode(value)) ||
		    json_object_set_new(object, key, json_string(value)))
			return tracer_error_create(
				-EINVAL, "item %u of %s is not KEY=VALUE in printable UTF-8",
				position, variable);
	}
	return NULL;
}
