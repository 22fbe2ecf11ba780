/*
 * What people type, and text on its way to them. The input's first byte says what the rest is: c
 * for tracer.conf, w for a command line's words, each ending in a newline, s for a trigger or
 * a set of syscalls, else any other value.
 */
#include <grp.h>

#include "base/parse.h"
#include "control/request.h"
#include "dump/dump.h"
#include "fuzz.h"
#include "probes/pattern.h"
#include "probes/trigger.h"
#include "server/config.h"
#include "sys/counters.h"
#include "syscall/selection.h"
#include "text/safe.h"
#include "text/suggest.h"
#include "views/view.h"

/* Keeps random names from the machine's name service. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(getgrnam) __wrap_getgrnam;
struct group *__wrap_getgrnam(const char *name)
{
	static struct group group = { .gr_gid = 7 };
	return strcmp(name, "tracer") ? NULL : &group;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void config_try(struct bytes text)
{
	scoped_fd fd = fuzz_file(text);
	struct config config;
	if (fuzz_may(config_load(fuzz_path(fd).text, &config)))
		config_deinit(&config);
}

static void words_try(char *text)
{
	scoped_vec VEC(const struct option_spec *) tables = { 0 };
	scoped_vec VEC(char *) words = { 0 };
	bool ok = vec_push(&tables, filter_options) && vec_push(&words, "fuzz");
	ok &= vec_push(&tables, (const struct option_spec *)record_options);
	registry_for_each(views, view)
		ok &= !view->options || vec_push(&tables, view->options);
	registry_for_each(dump_printers, printer)
		ok &= !printer->options || vec_push(&tables, printer->options);
	while (text)
		ok &= vec_push(&words, strsep(&text, "\n"));
	fuzz_require(ok && vec_push(&tables, NULL) && vec_push(&words, NULL));

	int count = (int)words.count - 1, status;
	char **rest;
	struct usage usage = { "fuzz", .about = "", .tables = tables.items };
	options_first_argument(tables.items, count, words.items);
	json_decref(options_parse(&usage, count, words.items, count % 2 ? &rest : NULL, &status));
}

static struct tracer_error *number_ignore(void *arg, uint32_t number)
{
	return NULL;
}

static void value_try(const char *text)
{
	uint64_t number;
	double percent;
	struct call_pattern pattern;
	struct perf_event_attr attr;
	fuzz_may(parse_number(text, &number));
	fuzz_may(parse_size(text, &number));
	fuzz_may(parse_duration(text, &number));
	fuzz_may(parse_ranges(text, number_ignore, NULL));
	fuzz_may(recording_name_check(text));
	if (fuzz_may(call_pattern_parse(text, &pattern)))
		call_pattern_covers(&pattern, "/lib/libc.so.6");
	counter_find(text, &attr);

	scoped_json *options = json_pack("{so s[o]}", "value", json_string_nocheck(text), "events",
					 json_string_nocheck(text));
	fuzz_may(option_percent(options, "value", &percent));
	fuzz_may(events_resolve(options));
	struct suggestion suggestion = { .typed = text };
	suggestion_offer(&suggestion, "syscalls");
	fuzz_may(suggestion_error(&suggestion, "view"));
}

/* Apart, since a search of all syscalls' names takes a hundred times as long as the rest. */
static void syscall_try(const char *text)
{
	struct trigger_rule rule;
	fuzz_may(trigger_parse(text, &rule));
	fuzz_may(syscall_select(&(struct syscall_selection){ 0 }, text));
}

/* Whatever the bytes, they stay text: by the eye of jansson, and of a search. */
static void escapes_try(struct bytes text)
{
	scoped(buf_deinit) struct buf json = { 0 }, shown = { 0 };
	text_put_json(&json, text);
	scoped_json *parsed = json_loadb((char *)json.data, json.size, JSON_DECODE_ANY, NULL);
	fuzz_require(json_is_string(parsed) && !strpbrk(text_string(&json), "<\x1b\n"));

	text_put_markup(&shown, text);
	fuzz_require(!strpbrk(text_string(&shown), "<>\""));
	text_put_terminal(&shown, text);
	fuzz_require(text_put_fitted(&shown, text, 12) <= 12);
	for (size_t i = 0; i < shown.size; i++)
		fuzz_require(shown.data[i] >= ' ' && shown.data[i] != 0x7f);
	scoped_json *valid = json_stringn(text_string(&shown), shown.size);
	fuzz_require(valid);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = { .data = data, .size = size };
	unsigned what = cursor_u8(&input);
	struct bytes rest = cursor_take(&input, cursor_left(&input));
	scoped_free char *text = strndup((const char *)rest.data, rest.size);
	fuzz_require(text);
	if (what == 'c') {
		config_try(rest);
	} else if (what == 'w') {
		words_try(text);
	} else if (what == 's') {
		syscall_try(text);
	} else {
		value_try(text);
		escapes_try(rest);
	}
	return 0;
}
