#include "server/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>

#include "base/io.h"
#include "control/request.h"
#include "server/config_value.h"

#define CONFIG_SIZE_LIMIT (256 * KIB)
#define LINE_LIMIT 4096
#define DECLARED_LIMIT 32
#define DEFAULT_BUDGET GIB
#define DEFAULT_ROTATE_SIZE (64 * MIB)
/* inih reports keys only. This one is fed to it after each header, to learn of the section. */
#define SECTION_MARK "\x01"

struct key {
	const char *name;
	value_parser_fn *parse;
};

static const struct key daemon_keys[] = {
	{ "system_wide_group", value_group },
	{ "connections_per_user", value_count },
	{ "recordings_per_user", value_count },
	{ "memory_per_user", value_size },
	{ "request_timeout", value_duration },
	{ "stop_timeout", value_duration },
	{ 0 },
};

static const struct key recording_keys[] = {
	{ "all", value_flag },
	{ "cgroup", value_string },
	{ "unit", value_string },
	{ "events", value_events },
	{ "frequency", value_count },
	{ "period", value_count },
	{ "cpus", value_cpus },
	{ "buffer", value_buffer },
	{ "ring", value_ring },
	{ "rotate_time", value_duration },
	{ "rotate_size", value_file_size },
	{ "budget", value_file_size },
	{ 0 },
};

struct parser {
	const char *path;
	const char *next; /* The text that inih has not seen. */
	int line;
	bool after_header;
	struct tracer_error *error;

	json_t *daemon, *recordings;
	json_t *section; /* Borrowed from one of them. */
	const struct key *keys;
	char name[RECORDING_NAME_LIMIT + 1];
	int section_line;
};

static uint64_t number_or(const json_t *object, const char *key, uint64_t fallback)
{
	const json_t *value = json_object_get(object, key);
	return value ? (uint64_t)json_integer_value(value) : fallback;
}

static struct tracer_error *declared_set_sizes(json_t *options)
{
	uint64_t ring = number_or(options, "ring", 0);
	uint64_t size = number_or(options, "rotate_size", 0);
	if (ring && (size || json_object_get(options, "rotate_time")))
		return tracer_error_create(-EINVAL, "a ring stays in memory and does not rotate; "
						    "remove ring, or rotate_size and rotate_time");
	uint64_t budget = number_or(options, "budget", MAX(DEFAULT_BUDGET, MAX(ring, size)));
	if (budget < MAX(ring, size))
		return tracer_error_create(-EINVAL, "budget is less than %s; raise it",
					   ring ? "ring" : "rotate_size");
	size = size ?: MIN(DEFAULT_ROTATE_SIZE, budget / 4);
	if (json_object_set_new(options, "budget", json_integer((json_int_t)budget)) ||
	    (!ring && json_object_set_new(options, "rotate_size", json_integer((json_int_t)size))))
		return tracer_error_nomem();
	return NULL;
}

static struct tracer_error *declared_complete(json_t *options)
{
	int targets = json_is_true(json_object_get(options, "all")) +
		      !!json_object_get(options, "cgroup") + !!json_object_get(options, "unit");
	if (targets != 1)
		return tracer_error_create(
			-EINVAL, "give exactly one of all = yes, cgroup = PATH and unit = NAME");
	if (json_object_get(options, "frequency") && json_object_get(options, "period"))
		return tracer_error_create(-EINVAL, "choose one of frequency and period");
	TRY(declared_set_sizes(options));
	return events_resolve(options);
}

static struct tracer_error *section_end(struct parser *parser)
{
	if (parser->keys != recording_keys)
		return NULL;
	struct tracer_error *err = declared_complete(parser->section);
	return err ? tracer_error_wrap(err, "%s:%d: [recording %s]", parser->path,
				       parser->section_line, parser->name)
		   : NULL;
}

static struct tracer_error *section_begin(struct parser *parser, const char *header)
{
	char kind[64] = "", name[64] = "", extra;
	int words = sscanf(header, "%63s %63s %c", kind, name, &extra);
	if (words == 1 && !strcasecmp(kind, "daemon")) {
		parser->section = parser->daemon;
		parser->keys = daemon_keys;
		return NULL;
	}
	if (words != 2 || strcasecmp(kind, "recording") != 0)
		return tracer_error_create(-EINVAL, "expected [daemon] or [recording NAME]");
	TRY(recording_name_check(name));
	if (json_object_get(parser->recordings, name))
		return tracer_error_create(-EINVAL, "this name is declared twice");
	if (json_object_size(parser->recordings) == DECLARED_LIMIT)
		return tracer_error_create(-EINVAL, "the limit is %d recordings", DECLARED_LIMIT);
	parser->section = json_object();
	if (json_object_set_new(parser->recordings, name, parser->section))
		return tracer_error_nomem();
	parser->keys = recording_keys;
	parser->section_line = parser->line;
	bytes_to_string(bytes_of_string(name), parser->name, sizeof(parser->name));
	return NULL;
}

static bool key_matches(const char *typed, const char *name)
{
	for (; *typed && *name; typed++, name++)
		if (tolower((unsigned char)*typed) != *name && !(*typed == '-' && *name == '_'))
			return false;
	return !*typed && !*name;
}

static struct tracer_error *unknown_key(const struct key *keys)
{
	scoped(buf_deinit) struct buf known = { 0 };
	for (const struct key *key = keys; key->name; key++)
		buf_printf(&known, "%s%s", key == keys ? "" : ", ", key->name);
	if (known.failed)
		return tracer_error_nomem();
	return tracer_error_create(-EINVAL, "unknown key; this section takes %s", known.data);
}

static struct tracer_error *key_set(struct parser *parser, const char *name, const char *text)
{
	const struct key *key = parser->keys;
	if (!key)
		return tracer_error_create(-EINVAL, "put it under [daemon] or [recording NAME]");
	while (key->name && !key_matches(name, key->name))
		key++;
	if (!key->name)
		return unknown_key(parser->keys);
	if (json_object_get(parser->section, key->name))
		return tracer_error_create(-EINVAL, "set twice; remove one");

	size_t size = strlen(text);
	bool quoted = size > 1 && strchr("\"'", *text) && text[size - 1] == *text;
	scoped_free char *bare = quoted ? strndup(text + 1, size - 2) : strdup(text);
	if (!bare)
		return tracer_error_nomem();
	if (!*bare)
		return tracer_error_create(-EINVAL, "no value; give one or remove the line");
	json_t *value;
	TRY(key->parse(bare, &value));
	return json_object_set_new(parser->section, key->name, value) ? tracer_error_nomem() : NULL;
}

static struct tracer_error *handle_entry(struct parser *parser, const char *section,
					 const char *name, const char *value)
{
	struct tracer_error *err;
	if (strcmp(name, SECTION_MARK) != 0) {
		err = key_set(parser, name, value ?: "");
		return err ? tracer_error_wrap(err, "%s:%d: %s", parser->path, parser->line, name)
			   : NULL;
	}
	TRY(section_end(parser));
	err = section_begin(parser, section);
	return err ? tracer_error_wrap(err, "%s:%d: [%s]", parser->path, parser->line, section)
		   : NULL;
}

static int on_entry(void *arg, const char *section, const char *name, const char *value)
{
	struct parser *parser = arg;
	parser->error = handle_entry(parser, section, name, value);
	return !parser->error;
}

/* inih would drop it in silence. */
static bool header_has_tail(const char *line)
{
	const char *end = strchr(line, ']');
	return end && !strchr("#;", end[1 + strspn(end + 1, " \t\f\v")]);
}

/* Feeds inih, and counts the lines, which it does not tell its handler. */
static char *next_line(char *line, int capacity, void *arg)
{
	struct parser *parser = arg;
	if (parser->after_header) {
		parser->after_header = false;
		snprintf(line, (size_t)capacity, SECTION_MARK "=");
		return line;
	}
	if (!*parser->next)
		return NULL;
	parser->line++;
	size_t size = strcspn(parser->next, "\r\n");
	if (size > LINE_LIMIT) {
		parser->error = tracer_error_create(-EINVAL, "%s:%d: longer than %d bytes",
						    parser->path, parser->line, LINE_LIMIT);
		return NULL;
	}
	snprintf(line, (size_t)capacity, "%.*s", (int)size, parser->next);
	/* Text pasted from a page has no-break spaces, which look like any other. */
	for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
		space[0] = space[1] = ' ';
	parser->next += size;
	parser->next += *parser->next == '\r';
	parser->next += *parser->next == '\n';
	parser->after_header = line[strspn(line, " \t\f\v\xef\xbb\xbf")] == '[';
	if (parser->after_header && header_has_tail(line)) {
		parser->error = tracer_error_create(
			-EINVAL,
			"%s:%d: text follows the section's name; give it a line of its own",
			parser->path, parser->line);
		return NULL;
	}
	return line;
}

static struct tracer_error *parser_run(struct parser *parser)
{
	ini_allow_multiline = false;
	ini_stop_on_first_error = true;
	ini_inline_comment_prefixes = ";#";
	ini_max_line = LINE_LIMIT + 4;
	int failed = ini_parse_stream(next_line, parser, on_entry, parser);
	if (parser->error)
		return parser->error;
	if (failed)
		return tracer_error_create(-EINVAL, "%s:%d: expected [SECTION] or KEY = VALUE",
					   parser->path, parser->line);
	return section_end(parser);
}

static struct config config_from(const json_t *daemon)
{
	return (struct config){
		.system_wide_group = (gid_t)number_or(daemon, "system_wide_group", NO_GROUP),
		.connections_per_user = number_or(daemon, "connections_per_user", 32),
		.recordings_per_user = number_or(daemon, "recordings_per_user", 8),
		.memory_per_user = number_or(daemon, "memory_per_user", GIB),
		.request_timeout = number_or(daemon, "request_timeout", 5 * SEC),
		.stop_timeout = number_or(daemon, "stop_timeout", 30 * SEC),
	};
}

struct config config_defaults(void)
{
	return config_from(NULL);
}

struct tracer_error *config_load(const char *path, struct config *ret)
{
	if (!path && access(DEFAULT_CONFIG_PATH, F_OK) < 0 && errno == ENOENT) {
		*ret = config_defaults();
		return NULL;
	}
	path = path ?: DEFAULT_CONFIG_PATH;
	scoped(buf_deinit) struct buf text = { 0 };
	TRY(read_file_at(AT_FDCWD, path, CONFIG_SIZE_LIMIT, &text));
	if (memchr(text.data, 0, text.size))
		return tracer_error_create(
			-EINVAL, "%s has NUL bytes, as UTF-16 does; save it as UTF-8", path);

	json_auto_t *daemon = json_object(), *recordings = json_object();
	struct parser parser = {
		.path = path, .next = (char *)text.data, .daemon = daemon, .recordings = recordings
	};
	TRY(parser_run(&parser));
	*ret = config_from(daemon);
	ret->recordings = take_ptr(recordings);
	return NULL;
}

void config_deinit(struct config *config)
{
	json_decref(take_ptr(config->recordings));
}
