#include "server/config_value.h"

#include <ctype.h>
#include <grp.h>
#include <sched.h>
#include <string.h>

#include "base/parse.h"
#include "control/request.h"
#include "shared/buffer_size.h"
#include "sys/counters.h"

#define CPU_LIMIT 8192
#define FILE_MIN_SIZE (16 * KIB)

struct tracer_error *value_flag(const char *text, json_t **ret)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text, words[i])) {
			*ret = json_boolean(i % 2);
			return NULL;
		}
	}
	return tracer_error_create(-EINVAL, "\"%s\" is neither yes nor no", text);
}

struct tracer_error *value_string(const char *text, json_t **ret)
{
	json_t *string = json_string(text);
	if (!string)
		return tracer_error_create(-EINVAL,
					   "the value is not UTF-8; save the file as such");
	*ret = string;
	return NULL;
}

static struct tracer_error *value_positive(struct tracer_error *(*parse)(const char *, uint64_t *),
					   const char *text, json_t **ret)
{
	uint64_t n;
	TRY(parse(text, &n));
	if (!n || n > INT64_MAX)
		return tracer_error_create(-EINVAL, "\"%s\" is too %s", text,
					   n ? "large" : "small");
	*ret = json_integer((json_int_t)n);
	return NULL;
}

struct tracer_error *value_count(const char *text, json_t **ret)
{
	return value_positive(parse_number, text, ret);
}

struct tracer_error *value_size(const char *text, json_t **ret)
{
	return value_positive(parse_size, text, ret);
}

struct tracer_error *value_duration(const char *text, json_t **ret)
{
	return value_positive(parse_duration, text, ret);
}

struct tracer_error *value_ring(const char *text, json_t **ret)
{
	uint64_t size;
	TRY(parse_size(text, &size));
	TRY(ring_size_check(size));
	return value_size(text, ret);
}

struct tracer_error *value_buffer(const char *text, json_t **ret)
{
	uint64_t size;
	TRY(parse_size(text, &size));
	if (size > BUFFER_SIZE_MAX)
		return tracer_error_create(-EINVAL, "it is for each CPU, and at most %dM",
					   (int)(BUFFER_SIZE_MAX / MIB));
	return value_size(text, ret);
}

struct tracer_error *value_file_size(const char *text, json_t **ret)
{
	uint64_t size;
	TRY(parse_size(text, &size));
	if (size < FILE_MIN_SIZE)
		return tracer_error_create(-EINVAL, "\"%s\" is under %dK; give a unit, as in 64M",
					   text, (int)(FILE_MIN_SIZE / KIB));
	return value_size(text, ret);
}

static struct tracer_error *add_cpu(void *cpus, uint32_t cpu)
{
	if (cpu >= CPU_LIMIT || json_array_size(cpus) == CPU_LIMIT)
		return tracer_error_create(-EINVAL, "CPUs are numbered below %d", CPU_LIMIT);
	return json_array_append_new(cpus, json_integer(cpu)) ? tracer_error_nomem() : NULL;
}

struct tracer_error *value_cpus(const char *text, json_t **ret)
{
	json_auto_t *cpus = json_array();
	TRY(parse_ranges(text, add_cpu, cpus));
	*ret = take_ptr(cpus);
	return NULL;
}

static void event_fix_case(char *name)
{
	/* A tracepoint's name keeps its case: the kernel has some with capitals. */
	if (strchr(name, ':'))
		return;
	for (char *c = name; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	for (size_t i = 0; i < counter_count; i++)
		if (!strcasecmp(name, counters[i].name))
			memcpy(name, counters[i].name, strlen(name) + 1);
}

struct tracer_error *value_events(const char *text, json_t **ret)
{
	json_auto_t *events = json_array();
	scoped_free char *copy = strdup(text);
	char *rest = copy;
	for (char *name; (name = strsep(&rest, ", \t"));) {
		event_fix_case(name + (*name == '+'));
		json_t *event = NULL;
		if (*name)
			TRY(value_string(name, &event));
		if (event && json_array_append_new(events, event))
			return tracer_error_nomem();
	}
	if (!json_array_size(events))
		return tracer_error_create(-EINVAL, "no event is named");
	*ret = take_ptr(events);
	return NULL;
}

struct tracer_error *value_group(const char *text, json_t **ret)
{
	const struct group *group = getgrnam(text);
	if (group) {
		*ret = json_integer(group->gr_gid);
		return NULL;
	}
	char *end;
	unsigned long number = strtoul(text, &end, 10);
	if (*end || number >= UINT32_MAX)
		return tracer_error_create(-EINVAL, "there is no group \"%s\"", text);
	*ret = json_integer((json_int_t)number);
	return NULL;
}
