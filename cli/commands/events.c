/* tracectl events: what -e accepts. */
#include <fnmatch.h>
#include <tracefs/tracefs.h>

#include "common/command.h"
#include "control/sources.h"
#include "print/json.h"
#include "print/table.h"
#include "probes/usdt.h"
#include "symbols/finder.h"
#include "sys/counters.h"
#include "sys/tracefs.h"
#include "text/units.h"

#define PT_DEVICE "/sys/bus/event_source/devices/intel_pt"

static const struct column columns[] = {
	{ "name", "Event", CELL_TEXT },	    { "type", "Type", CELL_TEXT },
	{ "available", "Here", CELL_FLAG }, { "about", "What it records", CELL_TEXT },
	{ "kinds", NULL, CELL_TEXT },	    { 0 },
};

struct listing {
	struct rows rows;
	const char *pattern; /* A glob or a part of a name; NULL for all. */
};

static void list(struct listing *listing, const char *name, const char *type, bool available,
		 const char *about)
{
	const char *pattern = listing->pattern, *colon = strchr(name, ':');
	if (!pattern || strstr(name, pattern) || !fnmatch(pattern, name, 0) ||
	    (colon && !fnmatch(pattern, colon + 1, 0)))
		rows_add(&listing->rows, cell_text(name), cell_text(type), cell_number(available),
			 cell_text(about), cell_text(source_find(name)->kinds));
}

static int name_compare(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static char **sorted(char **names)
{
	if (names)
		qsort(names, (size_t)tracefs_list_size(names), sizeof(*names), name_compare);
	return names;
}

static void list_tracepoints(struct listing *listing)
{
	scoped_fd fd = -1;
	struct tracer_error *err = tracefs_open(&fd);
	if (err) {
		rows_note(&listing->rows, "Tracepoints are not listed: %s.",
			  tracer_error_message(err));
		tracer_error_destroy(err);
		return;
	}
	char root[32], name[2 * NAME_MAX + 2];
	snprintf(root, sizeof(root), "/proc/self/fd/%d", fd);
	char **groups = sorted(tracefs_event_systems(root));
	for (char **group = groups; group && *group; group++) {
		char **names = sorted(tracefs_system_events(root, *group));
		for (size_t i = 0; names && names[i]; i++) {
			snprintf(name, sizeof(name), "%s:%s", *group, names[i]);
			list(listing, name, "tracepoint", true, "");
		}
		tracefs_list_free(names);
	}
	tracefs_list_free(groups);
}

static int site_compare(const void *left, const void *right)
{
	return strcmp(((const struct usdt_site *)left)->name,
		      ((const struct usdt_site *)right)->name);
}

static struct tracer_error *list_file_probes(struct listing *listing, int fd, const char *path)
{
	scoped_vec usdt_sites sites = { 0 };
	TRY(usdt_sites_read(fd, &sites));
	vec_sort(&sites, site_compare);
	vec_for_each(&sites, site) {
		if (site > sites.items && !site_compare(site - 1, site))
			continue;
		char about[NAME_MAX + 32];
		snprintf(about, sizeof(about), "%u argument%s, in %.255s", site->argument_count,
			 plural(site->argument_count, "s"), basename(path));
		list(listing, site->name, "usdt", true, about);
	}
	return NULL;
}

static struct tracer_error *list_static_probes(struct listing *listing, uint64_t pid)
{
	char path[PATH_MAX], last[PATH_MAX] = "";
	snprintf(path, sizeof(path), "/proc/%ju/maps", (uintmax_t)pid);
	scoped_file *maps = fopen(path, "re");
	if (!maps)
		return tracer_error_create(errno == ENOENT ? ESRCH : errno, "look at pid %ju",
					   (uintmax_t)pid);
	scoped_free char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
		char *name = strchr(line, '/');
		*strchrnul(line, '\n') = 0;
		if (!name || !strstr(line, "xp ") || !strcmp(name, last))
			continue;
		snprintf(last, sizeof(last), "%s", name);
		snprintf(path, sizeof(path), "/proc/%ju/root%s", (uintmax_t)pid, name);
		scoped_fd fd = open_regular(path);
		if (fd >= 0)
			TRY(list_file_probes(listing, fd, name));
	}
	rows_note(&listing->rows, listing->rows.count ? "Add /str0 to a name to record the string "
							"that its first argument points to."
						      : "The process has no such static probes.");
	return NULL;
}

static void list_machine(struct listing *listing)
{
	for (const struct source_spec *source = source_specs; source->name; source++)
		if (!source->matches)
			list(listing, source->name, source->is_default ? "default" : "source",
			     (!source->needs_x86 || machine_is_x86()) &&
				     (strcmp(source->name, "pt") != 0 || !access(PT_DEVICE, F_OK)),
			     source->about);
	for (const struct counter *counter = counters; counter < counters + counter_count;
	     counter++)
		list(listing, counter->name, "counter", counter_is_supported(counter),
		     counter->about);
	list_tracepoints(listing);
	if (!listing->pattern)
		rows_note(&listing->rows, "rNNN is a raw hardware counter, in hexadecimal. "
					  "-e +NAME adds to the default.");
}

static struct tracer_error *print_listing(const struct rows *rows, bool json)
{
	TRY(rows_error(rows));
	scoped(buf_deinit) struct buf text = { 0 };
	if (json) {
		buf_printf(&text, "{");
		TRY(json_print_rows(&text, NULL, rows, SIZE_MAX));
		buf_printf(&text, "}\n");
	} else {
		table_put_all(&text, NULL, rows, &(struct table_style){ .limit = SIZE_MAX });
	}
	if (text.failed)
		return tracer_error_nomem();
	fwrite(text.data, 1, text.size, stdout);
	return NULL;
}

static const struct option_spec options[] = {
	{ "pid", 'p', OPTION_NUMBER, "PID", "list this process's static probes instead", .min = 1 },
	{ "json", 0, OPTION_FLAG, NULL, "print one JSON object" },
	{ 0 },
};

static const struct usage usage = {
	.command = "events",
	.synopsis = "[-p PID] [--json] [PATTERN]",
	.about = "Lists what `tracectl record -e` accepts, and what this machine has of it.",
	.examples = "  tracectl events\n  tracectl events 'block:*'\n",
	.tables = (const struct option_spec *const[]){ options, NULL },
};

static int events_run(int argc, char **argv)
{
	int status;
	scoped_json *given = options_parse(&usage, argc, argv, NULL, &status);
	if (!given)
		return status;
	json_t *arguments = json_object_get(given, "arguments");
	if (json_array_size(arguments) > 1)
		return cli_usage_error("events",
				       tracer_error_create(-EINVAL, "one pattern at most"));

	struct listing listing = { .pattern = json_string_value(json_array_get(arguments, 0)) };
	rows_init(&listing.rows, columns);
	uint64_t pid = option_number(given, "pid", 0);
	struct tracer_error *err = pid ? list_static_probes(&listing, pid) : NULL;
	if (!pid)
		list_machine(&listing);
	err = err ?: print_listing(&listing.rows, option_given(given, "json"));
	rows_deinit(&listing.rows);
	return err ? cli_fail(err) : EXIT_SUCCESS;
}

static const struct command events_command = {
	.name = "events",
	.summary = "list what record -e accepts",
	.run = events_run,
};
REGISTER(commands, events_command);
