#include "query/digest.h"

static uint8_t field_named(const struct kind_info *kind, const char *name)
{
	for (uint32_t i = 0; i < kind->field_count; i++)
		if (!strcmp(kind->fields[i].name, name))
			return (uint8_t)(i + 1);
	return 0;
}

static uint8_t field_typed(const struct kind_info *kind, enum field_type type)
{
	for (uint32_t i = 0; i < kind->field_count; i++)
		if (kind->fields[i].type == type)
			return (uint8_t)(i + 1);
	return 0;
}

void digester_init(struct digester *digester)
{
	static const char *const values[] = { "ret",	"size",	  "period", "count", "calls",
					      "status", "signal", "state",  "major" };
	*digester = (struct digester){ 0 };
	for (size_t id = 0; id < EVENT_KIND_LIMIT; id++) {
		const struct kind_info *kind = &event_kinds[id];
		digester->kinds[id].name =
			field_typed(kind, FIELD_STRING) ?: field_typed(kind, FIELD_TEXT);
		digester->kinds[id].stack = field_typed(kind, FIELD_STACK);
		digester->kinds[id].duration = field_named(kind, "duration_ns");
		for (size_t i = 0; i < ARRAY_SIZE(values) && !digester->kinds[id].value; i++)
			digester->kinds[id].value = field_named(kind, values[i]);
	}
}

static uint64_t field_at(const struct tracer_event *event, uint8_t position)
{
	return position ? event->fields[position - 1] : 0;
}

void digest_event(const struct digester *digester, const struct tracer_reader *reader,
		  const struct tracer_event *event, struct digest *digest)
{
	uint8_t name = digester->kinds[event->kind].name;
	digest->stack = (uint32_t)field_at(event, digester->kinds[event->kind].stack);
	digest->duration_ns = field_at(event, digester->kinds[event->kind].duration);
	digest->value = (int64_t)field_at(event, digester->kinds[event->kind].value);
	if (event->kind == EVENT_syscall)
		digest->name = bytes_of_string(
			syscall_name((uint32_t)event->syscall.nr, digest->name_buffer));
	else if (event->kind == EVENT_thinned_syscalls)
		digest->name = bytes_of_string(
			syscall_name((uint32_t)event->thinned_syscalls.nr, digest->name_buffer));
	else if (name && event_kinds[event->kind].fields[name - 1].type == FIELD_STRING)
		digest->name =
			bytes_of_string(reader_string(reader, (uint32_t)field_at(event, name)));
	else
		digest->name = event_bytes(event, field_at(event, name));
}

struct tracer_error *wall_clock_offset(struct tracer_reader *reader, uint64_t *ret)
{
	TRY(reader_rewind(reader));
	reader_want(reader, KIND_BIT(EVENT_clock));
	reader_keep_only(reader, 0);
	const struct tracer_event *event;
	do
		TRY(reader_next_unfiltered(reader, &event));
	while (event && !event->clock.real_ns);

	const char *start = tracer_reader_info(reader, "start_real_ns");
	if (event)
		*ret = event->clock.real_ns - event->time;
	else
		*ret = start ? strtoull(start, NULL, 10) - tracer_reader_start_ns(reader) : 0;
	return reader_rewind(reader);
}
