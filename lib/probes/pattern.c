#include "probes/pattern.h"

#include <fnmatch.h>

#include "base/bytes.h"

struct tracer_error *call_pattern_parse(const char *text, struct call_pattern *ret)
{
	size_t size = strcspn(text, "@");
	if (strlen(text) >= CALL_PATTERN_SIZE)
		return tracer_error_create(-EINVAL, "--call takes at most %d bytes; use a glob",
					   CALL_PATTERN_SIZE - 1);
	if (!size || (text[size] && !text[size + 1]))
		return tracer_error_create(
			-EINVAL,
			"--call '%s': expected FUNCTION or FUNCTION@OBJECT, such "
			"as 'SSL_*@libssl'",
			text);
	bytes_to_string((struct bytes){ (const void *)text, size }, ret->function,
			sizeof(ret->function));
	bytes_to_string(bytes_of_string(text[size] ? text + size + 1 : ""), ret->object,
			sizeof(ret->object));
	return NULL;
}

bool call_pattern_covers(const struct call_pattern *pattern, const char *path)
{
	const char *object = pattern->object, *name = basename(path);
	size_t size = strlen(object);
	return !size || !strcmp(object, path) || !fnmatch(object, path, 0) ||
	       !fnmatch(object, name, 0) ||
	       (!strncmp(object, name, size) && strchr(".-", name[size]));
}
