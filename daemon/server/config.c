#include "server/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <grp.h>
#include <ini.h>

#include "base/io.h"
#include "control/request.h"

#define CONFIG_SIZE_LIMIT (256 * KIB)
#define LINE_LIMIT 4096
#define DECLARED_LIMIT 32
#define DEFAULT_BUDGET GIB
#define DEFAULT_ROTATE_SIZE (64 * MIB)
/* inih reports keys only. This one is fed to it after each header, to learn of the section. */
#define SECTION_MARK "\x01"

/* By name or by number; NO_GROUP if there is none. */
static gid_t group_find(const char *text)
{
	const struct group *group = getgrnam(text);
	if (group)
		return group->gr_gid;
	char *end;
	unsigned long number = strtoul(text, &end, 10);
	return *end || number >= UINT32_MAX ? NO_GROUP : (gid_t)number;
}

static struct tracer_error *group_check(const char *text)
{
	if (group_find(text) != NO_GROUP)
		return NULL;
	return tracer_error_create(-EINVAL, "there is no group \"%s\"", text);
}

#define LIMIT(name, type, value)                                                  \
	{                                                                         \
		name, 0, type, .places = IN_CONFIG, .fallback = (value), .min = 1 \
	}

static const struct option_spec daemon_keys[] = {
	{ "system-wide-group", 0, OPTION_STRING, .places = IN_CONFIG, .check = group_check },
	LIMIT("connections-per-user", OPTION_NUMBER, 32),
	LIMIT("recordings-per-user", OPTION_NUMBER, 8),
	LIMIT("memory-per-user", OPTION_SIZE, GIB),
	LIMIT("request-timeout", OPTION_DURATION, 5 * SEC),
	LIMIT("stop-timeout", OPTION_DURATION, 30 * SEC),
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
	const struct option_spec *keys;
	char name[RECORDING_NAME_LIMIT + 1];
	int section_line;
};

static struct tracer_error *declared_set_sizes(json_t *options)
{
	uint64_t ring = option_number(options, "ring", 0);
	uint64_t size = option_number(options, "rotate_size", 0);
	if (ring && (size || json_object_get(options, "rotate_time")))
		return tracer_error_create(-EINVAL, "a ring stays in memory and does not rotate; "
						    "remove ring, or rotate_size and rotate_time");
	uint64_t budget = option_number(options, "budget", MAX(DEFAULT_BUDGET, MAX(ring, size)));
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
	TRY(record_options_settle(options, IN_CONFIG));
	return declared_set_sizes(options);
}

static struct tracer_error *section_end(struct parser *parser)
{
	if (parser->keys != record_options)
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
	parser->keys = record_options;
	parser->section_line = parser->line;
	bytes_to_string(bytes_of_string(name), parser->name, sizeof(parser->name));
	return NULL;
}

static struct tracer_error *unknown_key(const struct option_spec *keys)
{
	scoped(buf_deinit) struct buf known = { 0 };
	for (const struct option_spec *key = keys; key->name; key++)
		if (option_belongs(key, IN_CONFIG))
			buf_printf(&known, "%s%s", known.size ? ", " : "", option_key(key).text);
	if (known.failed)
		return tracer_error_nomem();
	return tracer_error_create(-EINVAL, "unknown key; this section takes %s", known.data);
}

static struct tracer_error *key_set(struct parser *parser, const char *name, const char *text)
{
	if (!parser->keys)
		return tracer_error_create(-EINVAL, "put it under [daemon] or [recording NAME]");
	struct option_text key = option_key(&(struct option_spec){ name });
	for (char *c = key.text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	const struct option_spec *spec = option_find(parser->keys, key.text);
	if (!spec || !option_belongs(spec, IN_CONFIG))
		return unknown_key(parser->keys);
	if (json_object_get(parser->section, key.text))
		return tracer_error_create(-EINVAL, "set twice; remove one");

	size_t size = strlen(text);
	bool quoted = size > 1 && strchr("\"'", *text) && text[size - 1] == *text;
	scoped_free char *bare = quoted ? strndup(text + 1, size - 2) : strdup(text);
	if (!bare)
		return tracer_error_nomem();
	if (!*bare)
		return tracer_error_create(-EINVAL, "no value; give one or remove the line");
	json_auto_t *valid = json_string(bare);
	if (!valid)
		return tracer_error_create(-EINVAL,
					   "the value is not UTF-8; save the file as such");
	TRY(option_store(parser->section, spec, bare));
	return option_check(spec, json_object_get(parser->section, key.text), "it");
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

static uint64_t limit_of(const json_t *daemon, const char *key)
{
	return option_number(daemon, key, option_find(daemon_keys, key)->fallback);
}

static struct config config_from(const json_t *daemon)
{
	const char *group = option_string(daemon, "system_wide_group", NULL);
	return (struct config){
		.system_wide_group = group ? group_find(group) : NO_GROUP,
		.connections_per_user = limit_of(daemon, "connections_per_user"),
		.recordings_per_user = limit_of(daemon, "recordings_per_user"),
		.memory_per_user = limit_of(daemon, "memory_per_user"),
		.request_timeout = limit_of(daemon, "request_timeout"),
		.stop_timeout = limit_of(daemon, "stop_timeout"),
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
