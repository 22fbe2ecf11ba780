/* tracectl dump: hands each event to its printer. */
#include "dump/dump.h"

#include "common/terminal.h"
#include "query/walk.h"
#include "text/suggest.h"

static const struct option_spec dump_options[] = {
	{ "json", 0, OPTION_FLAG, .help = "print one JSON object a line" },
	{ "frames", 0, OPTION_FLAG, .help = "the same, with each frame's file, line and runtime" },
	{ "kind", 'k', OPTION_LIST, "LIST", "only these kinds, such as syscall,sample" },
	{ "limit", 'n', OPTION_NUMBER, "N", "stop after N events" },
	{ 0 },
};

struct active_printer {
	const struct dump_printer *printer;
	void *state;
};

struct dumper {
	struct dump dump;
	VEC(struct active_printer) active;
	kind_set generic_kinds;
};

static void dumper_deinit(struct dumper *dumper)
{
	vec_for_each(&dumper->active, active) {
		if (active->printer->deinit)
			active->printer->deinit(active->state);
		free(active->state);
	}
	vec_deinit(&dumper->active);
	buf_deinit(&dumper->dump.line);
	buf_deinit(&dumper->dump.below);
	tracer_error_destroy(dumper->dump.error);
}

static struct tracer_error *kind_check(const char *name)
{
	struct suggestion suggestion = { .typed = name };
	registry_for_each(dump_printers, printer)
		suggestion_offer(&suggestion, printer->name);
	for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++)
		if (event_kinds[kind].name)
			suggestion_offer(&suggestion, event_kinds[kind].name);
	if (suggestion.best && !strcmp(suggestion.best, name))
		return NULL;
	return suggestion_error(&suggestion, "kind");
}

/* Adds the names of the kinds to print to an object. None means all. */
static struct tracer_error *kinds_choose(const json_t *options, json_t *names)
{
	const json_t *given = json_object_get(options, "kind");
	for (size_t i = 0; i < json_array_size(given); i++) {
		const char *name = json_string_value(json_array_get(given, i));
		TRY(kind_check(name));
		if (json_object_set_new(names, name, json_true()))
			return tracer_error_nomem();
	}
	if (given)
		return NULL;
	registry_for_each(dump_printers, printer)
		for (const char *const *key = printer->selecting; key && *key; key++)
			if (option_given(options, *key) &&
			    json_object_set_new(names, printer->name, json_true()))
				return tracer_error_nomem();
	return NULL;
}

static bool is_chosen(const json_t *names, const char *name)
{
	return name && (!json_object_size(names) || json_object_get(names, name));
}

static struct tracer_error *dumper_activate(struct dumper *dumper,
					    const struct dump_printer *printer)
{
	void *state = calloc(1, printer->state_size ?: 1);
	if (!state || !vec_push(&dumper->active, (struct active_printer){ printer, state })) {
		free(state);
		return tracer_error_nomem();
	}
	return printer->start ? printer->start(&dumper->dump, state) : NULL;
}

static struct tracer_error *dumper_start(struct dumper *dumper, const json_t *names)
{
	for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++)
		if (is_chosen(names, event_kinds[kind].name))
			dumper->generic_kinds |= KIND_BIT(kind);
	registry_for_each(dump_printers, printer) {
		if (!is_chosen(names, printer->name))
			continue;
		dumper->generic_kinds &= ~printer->kinds;
		TRY(dumper_activate(dumper, printer));
	}
	return NULL;
}

static struct tracer_error *dumper_print(struct dumper *dumper, const struct tracer_event *event)
{
	vec_for_each(&dumper->active, active)
		if (active->printer->precede)
			TRY(active->printer->precede(&dumper->dump, active->state, event));
	if (!reader_selects_event(dumper->dump.reader, event))
		return NULL;

	if (dumper->generic_kinds & KIND_BIT(event->kind)) {
		dump_begin(&dumper->dump, event, event_kinds[event->kind].name);
		dump_fields(&dumper->dump, event, 0);
		dump_end(&dumper->dump);
	}
	vec_for_each(&dumper->active, active) {
		const struct dump_printer *printer = active->printer;
		if (printer->print &&
		    ((printer->kinds | printer->observes) & KIND_BIT(event->kind)))
			TRY(printer->print(&dumper->dump, active->state, event));
	}
	return NULL;
}

static struct tracer_error *dumper_read(struct dumper *dumper)
{
	struct active_printer *first = dumper->active.items;
	if (dumper->active.count == 1 && !dumper->generic_kinds && first->printer->run)
		return first->printer->run(&dumper->dump, first->state);

	kind_set kinds = dumper->generic_kinds;
	vec_for_each(&dumper->active, active)
		kinds |= active->printer->kinds | active->printer->observes;
	reader_want(dumper->dump.reader, kinds);
	while (!dumper->dump.done) {
		const struct tracer_event *event;
		TRY(reader_next_unfiltered(dumper->dump.reader, &event));
		if (!event || event->time > reader_to_ns(dumper->dump.reader))
			break;
		TRY(dumper_print(dumper, event));
	}
	return NULL;
}

static struct tracer_error *dump_input(struct input *input, const json_t *names)
{
	scoped(dumper_deinit) struct dumper dumper = { 0 };
	dumper.dump = (struct dump){
		.reader = input->reader,
		.options = input->options,
		.json = option_given(input->options, "json") ||
			option_given(input->options, "frames"),
		.frames = option_given(input->options, "frames"),
		.lines_left = option_number(input->options, "limit", 0) ?: UINT64_MAX,
	};
	TRY(dumper_start(&dumper, names));
	TRY(dumper_read(&dumper));
	vec_for_each(&dumper.active, active)
		if (active->printer->finish)
			TRY(active->printer->finish(&dumper.dump, active->state));
	return take_ptr(dumper.dump.error);
}

static struct tracer_error *dump_with(const json_t *options)
{
	TRY(input_refuse_arguments(options, 0));
	scoped_json *names = json_object();
	TRY(kinds_choose(options, names));

	scoped_input input = { .flushes_stdout = true };
	TRY(input_open(&input, options, NULL, INPUT_ONE_PASS));
	if (!reader_is_stream(input.reader) && !option_given(options, "json"))
		pager_start();
	TRY(dump_input(&input, names));
	pager_wait();
	input_warn(&input);
	return NULL;
}

static int dump_main(int argc, char **argv)
{
	const struct option_spec *common[] = { input_options, dump_options, filter_options };
	size_t count = ARRAY_SIZE(common);
	scoped_free const struct option_spec **tables =
		calloc(count + registry_size(dump_printers) + 1, sizeof(*tables));
	if (!tables)
		return cli_fail(tracer_error_nomem());
	memcpy(tables, common, sizeof(common));
	registry_for_each(dump_printers, printer)
		if (printer->options)
			tables[count++] = printer->options;

	struct usage usage = {
		"dump",
		"[OPTION...]",
		"Prints the events of a trace in time order.",
		"  tracectl dump --kind syscall --tid 1234\n"
		"  tracectl dump --json --from 1s --to 1.01s\n"
		"  tracectl record -p 1234 -o - | tracectl dump -i -\n",
		tables,
	};
	int status;
	scoped_json *options = options_parse(&usage, argc, argv, NULL, &status);
	return options ? cli_status("dump", dump_with(options)) : status;
}

static const struct command dump_command = { "dump", "print the events of a trace", dump_main };
REGISTER(commands, dump_command);
