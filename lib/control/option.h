/* An option as a row of a table: how its value is typed, stored in JSON, and checked. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/util.h"

enum option_type {
	OPTION_FLAG,	 /* A boolean. */
	OPTION_STRING,	 /* A string. */
	OPTION_CHOICE,	 /* One of the argument's words, as in "a|b". The first is the default. */
	OPTION_NUMBER,	 /* An integer. */
	OPTION_SIZE,	 /* Bytes. */
	OPTION_DURATION, /* Nanoseconds. */
	OPTION_NUMBERS,	 /* 1,3-5: an array of integers. Repeating the option appends. */
	OPTION_LIST,	 /* a,b: an array of strings. Repeating the option appends. */
	OPTION_REPEATED, /* An array with one string each time that the option is given. */
};

/* Where options come from. */
enum option_place {
	IN_COMMAND_LINE = 1,
	IN_REQUEST = 2,
	IN_CONFIG = 4,
	IN_ALL = IN_COMMAND_LINE | IN_REQUEST | IN_CONFIG,
};

/* What a client needs for an option or a source. One that states nothing is root's. */
enum right {
	RIGHT_ROOT,
	RIGHT_ATTACH, /* ptrace's attach right on each target: for probes, and to read memory. */
	RIGHT_READ,   /* ptrace's read right on each target: to observe it. */
};

/* Tables of these end with a zeroed row. Only the first five members are common. */
struct option_spec {
	const char *name; /* The long form. With _ for -, also the key of its value. */
	char letter;	  /* The short form, or 0. */
	enum option_type type;
	const char *argument; /* Its name in --help. */
	const char *help;
	const char *implied; /* If set, the argument is optional (--name=X) and this by default. */

	uint64_t fallback; /* A number's default, which --help shows unless it is 0. */
	uint64_t min, max; /* Of a number, or of each in an array. A max of 0 is none. */
	size_t max_items;  /* Of an array; 0 is none. */
	/* Checks a string further. */
	struct tracer_error *(*check)(const char *text);
	/* tracectl replaces the items with structures, which their reader checks. */
	bool structured;

	/* For recordings. */
	unsigned places; /* enum option_place; 0 is the command line and the request. */
	enum right right;
	const char *adds_event;	  /* Giving the option adds this to -e. */
	const char *needs_event;  /* It is refused without this in -e, */
	const char *needs_option; /* or without this key, */
	const char *excludes[2];  /* or with one of these. */
};

struct option_text {
	char text[64];
};

struct option_text option_key(const struct option_spec *spec);
/* What the option is called there: --max-size, "max_size" or max_size. */
struct option_text option_label(const struct option_spec *spec, enum option_place place);
/* A number as one would type it for this option: 512K, 10s. */
struct option_text option_format(const struct option_spec *spec, uint64_t number);
bool option_belongs(const struct option_spec *spec, enum option_place place);
/* NULL if the table has no such key. */
const struct option_spec *option_find(const struct option_spec *table, const char *key);

/* Parses text, which is NULL for a bare flag, into options. The error does not name the option. */
struct tracer_error *option_store(json_t *options, const struct option_spec *spec,
				  const char *text);
/* Checks the type and the bounds. The error starts with the label. */
struct tracer_error *option_check(const struct option_spec *spec, const json_t *value,
				  const char *label);

/* An option's value by its key. A string is as it was typed, and need not be valid UTF-8. */
static inline const char *option_string(const json_t *options, const char *key, const char *absent)
{
	return json_string_value(json_object_get(options, key)) ?: absent;
}

static inline uint64_t option_number(const json_t *options, const char *key, uint64_t absent)
{
	const json_t *value = json_object_get(options, key);
	return value ? (uint64_t)json_integer_value(value) : absent;
}

/* A flag that is false counts as absent. */
static inline bool option_given(const json_t *options, const char *key)
{
	const json_t *value = json_object_get(options, key);
	return value && !json_is_false(value);
}

/* Consumes value, which is NULL if it could not be allocated. */
static inline struct tracer_error *option_set(json_t *options, const char *key, json_t *value)
{
	return json_object_set_new(options, key, value) ? tracer_error_nomem() : NULL;
}
