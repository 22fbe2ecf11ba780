/* Static probes in the writer: says where they go, and makes tracepoint events of their hits. */
#include "probes/usdt.h"

#include <fnmatch.h>

#include "writer/services/planner.h"
#include "writer/writer.h"

struct choice {
	struct usdt_pattern pattern;
	bool matched, warned;
};

struct usdt {
	struct writer *writer;
	struct planner planner;
	VEC(struct choice) choices;
	usdt_sites sites; /* By the number in a cookie, less one. */
	struct buf fields;
};

/* In the planner's process. */
static struct tracer_error *file_read(void *unused, const struct message *files,
				      struct cursor *question, struct buf *answer)
{
	scoped_vec usdt_sites sites = { 0 };
	TRY(usdt_sites_read(message_fd(files, "file", 0), &sites));
	buf_put(answer, sites.items, sites.count * sizeof(*sites.items));
	return NULL;
}

static bool argument_is_known(const struct usdt_site *site, unsigned number)
{
	return number < site->argument_count && site->arguments[number].size - 1U < 8;
}

static struct tracer_error *site_plan(struct usdt *usdt, struct choice *choice,
				      const struct usdt_site *site, probe_plan *plan)
{
	if (usdt->sites.count == USDT_SITE_LIMIT)
		return tracer_error_create(-E2BIG, "more than %d static probes match",
					   USDT_SITE_LIMIT);
	if (!vec_push(&usdt->sites, *site) ||
	    !vec_reserve(plan, plan->count + 1 + site->argument_count))
		return tracer_error_nomem();
	union usdt_cookie cookie = { 0 };
	cookie.site = (uint16_t)usdt->sites.count;
	cookie.argument_count = (uint8_t)site->argument_count;
	bool whole = true;
	for (unsigned i = 0; i < choice->pattern.string_count; i++) {
		uint8_t string = choice->pattern.strings[i];
		bool known = argument_is_known(site, string & 15) &&
			     (!(string >> 4) || argument_is_known(site, (string >> 4) - 1U));
		if (known)
			cookie.strings[cookie.string_count++] = string;
		whole &= known;
	}
	for (unsigned i = 0; i < site->argument_count; i++) {
		whole &= argument_is_known(site, i);
		plan->items[plan->count++] = (struct probe_site){
			.offset = usdt_key(cookie.site, i),
			.cookie = site->arguments[i].place.word,
			.program = PROBE_CONSTANT,
		};
	}
	plan->items[plan->count++] = (struct probe_site){ .offset = site->offset,
							  .cookie = cookie.word,
							  .semaphore = site->semaphore };
	if (!whole && !choice->warned)
		writer_warn(usdt->writer, "an argument of %s is missing or cannot be read",
			    site->name);
	choice->warned |= !whole;
	return NULL;
}

static struct tracer_error *file_plan(void *arg, int fd, const char *path, probe_plan *plan)
{
	struct usdt *usdt = arg;
	scoped_message files = { 0 };
	TRY(message_init(&files, "plan", NULL));
	TRY(message_add_fd(&files, "file", fd));
	struct cursor answer = { 0 };
	TRY(planner_ask(&usdt->planner, &files, &(struct buf){ 0 }, &answer));
	for (struct usdt_site site; cursor_left(&answer) >= sizeof(site);) {
		cursor_read(&answer, sizeof(site), &site);
		site.name[sizeof(site.name) - 1] = 0;
		site.argument_count = MIN(site.argument_count, USDT_ARGUMENT_LIMIT);
		struct choice *last = NULL;
		vec_for_each(&usdt->choices, choice) {
			if (fnmatch(choice->pattern.glob, site.name, 0))
				continue;
			choice->matched = true;
			last = choice;
		}
		if (last)
			TRY(site_plan(usdt, last, &site, plan));
	}
	return NULL;
}

static void number_put(struct buf *out, const struct usdt_argument *argument, uint64_t value)
{
	uint64_t sign = 1ULL << (8 * argument->size - 1);
	value &= 2 * sign - 1;
	buf_put_varint(out, argument->is_signed ? TRACEPOINT_INT : TRACEPOINT_UINT);
	buf_put_varint(out, argument->is_signed ? zigzag_encode((value ^ sign) - sign) : value);
}

/* NULL unless the argument was asked for as a string, and could be read. */
static const struct usdt_string *string_of(const struct raw_usdt *hit, unsigned argument)
{
	union usdt_cookie cookie = { hit->cookie };
	for (unsigned i = 0; i < cookie.string_count; i++)
		if ((cookie.strings[i] & 15U) == argument &&
		    hit->strings[i].size < USDT_STRING_SIZE)
			return &hit->strings[i];
	return NULL;
}

static void hit_handle(struct writer *writer, void *state, const struct record *record)
{
	struct usdt *usdt = state;
	const struct raw_usdt *hit = (const void *)record;
	union usdt_cookie cookie = { hit->cookie };
	if (!cookie.site || cookie.site > usdt->sites.count)
		return;
	const struct usdt_site *site = &usdt->sites.items[cookie.site - 1];
	struct buf *fields = &usdt->fields;
	fields->size = 0;
	for (unsigned i = 0; i < site->argument_count; i++) {
		if (!argument_is_known(site, i))
			continue;
		char name[16];
		snprintf(name, sizeof(name), "arg%u", i);
		buf_put_sized(fields, bytes_of_string(name));
		const struct usdt_string *string = string_of(hit, i);
		if (!string) {
			number_put(fields, &site->arguments[i], hit->arguments[i]);
			continue;
		}
		buf_put_varint(fields, TRACEPOINT_TEXT);
		buf_put_sized(fields, (struct bytes){ (const void *)string->text, string->size });
	}
	if (fields->failed)
		writer_fail(writer, tracer_error_nomem());
	struct tracer_event event = {
		.time = record->time,
		.kind = EVENT_tracepoint,
		.cpu = record->cpu,
		.pid = record->pid,
		.tid = record->tid,
		.heap = fields->data,
		.tracepoint = { encoder_string(writer_encoder(writer), bytes_of_string(site->name)),
				field_span(0, fields->size) },
	};
	writer_emit(writer, &event);
}

static void usdt_poll(struct writer *writer, void *state)
{
	probe_plan_serve(writer, USDT_CHANNEL, file_plan, state);
}

static void usdt_finish(struct writer *writer, void *state, uint64_t time)
{
	vec_for_each(&((struct usdt *)state)->choices, choice)
		if (!choice->matched)
			writer_warn(writer, "no target had a static probe %s",
				    choice->pattern.glob);
}

static struct tracer_error *usdt_init(struct writer *writer, void *state, bool *active)
{
	struct usdt *usdt = state;
	int channel = writer_channel(writer, USDT_CHANNEL);
	if (!(*active = channel >= 0))
		return NULL;
	usdt->writer = writer;
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(writer_recording(writer)->options, "events"), index,
			   item) {
		struct choice choice = { 0 };
		if (!source_has("usdt", json_string_value(item)))
			continue;
		TRY(usdt_pattern_parse(json_string_value(item), &choice.pattern));
		if (!vec_push(&usdt->choices, choice))
			return tracer_error_nomem();
	}
	writer_handle(writer, RAW_USDT, hit_handle, usdt);
	writer_watch(writer, channel);
	return planner_init(&usdt->planner, file_read, NULL);
}

static void usdt_deinit(struct writer *writer, void *state)
{
	struct usdt *usdt = state;
	planner_deinit(&usdt->planner);
	vec_deinit(&usdt->choices);
	vec_deinit(&usdt->sites);
	buf_deinit(&usdt->fields);
}

static const struct module_ops usdt_module = {
	.name = "usdt",
	.state_size = sizeof(struct usdt),
	.init = usdt_init,
	.poll = usdt_poll,
	.finish = usdt_finish,
	.deinit = usdt_deinit,
};
REGISTER(modules, usdt_module);
