#include "shared/record.h"

#include "base/util.h"
#include "control/message.h"

static struct kind_layout layouts[EVENT_KIND_LIMIT];

__attribute__((constructor)) static void find_layouts(void)
{
	for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++)
		layouts[kind] = event_kind_layout(kind);
}

const struct kind_layout *record_layout(unsigned kind)
{
	return &layouts[kind];
}

bool record_to_event(const struct record *record, struct tracer_event *ret)
{
	if (record->kind >= EVENT_KIND_LIMIT)
		return false;
	const struct kind_layout *layout = &layouts[record->kind];
	size_t size = layout->field_count * sizeof(ret->fields[0]);
	if (!size || record->size < sizeof(*record) + size)
		return false;
	ret->time = record->time;
	ret->kind = record->kind;
	ret->flags = 0;
	ret->cpu = record->cpu == RECORD_NO_CPU ? TRACER_NO_CPU : record->cpu;
	ret->pid = record->pid;
	ret->tid = record->tid;
	ret->task = NULL;
	ret->heap = (const unsigned char *)record;
	memcpy(ret->fields, record + 1, size);
	for (uint32_t mask = layout->spans | layout->strings; mask;) {
		uint64_t span = ret->fields[mask_pop(&mask)];
		if ((span >> 32) + (uint32_t)span > record->size && (uint32_t)span)
			return false;
	}
	for (uint32_t mask = layout->stacks; mask;)
		ret->fields[mask_pop(&mask)] = 0;
	return true;
}

size_t record_size_for(const struct tracer_event *event)
{
	const struct kind_layout *layout = &layouts[event->kind];
	size_t size = sizeof(struct record) + layout->field_count * sizeof(event->fields[0]);
	for (uint32_t mask = layout->spans | layout->strings; mask;)
		size += (uint32_t)event->fields[mask_pop(&mask)];
	return ALIGN_UP(size, 8);
}

void record_from_event(struct record *record, size_t size, const struct tracer_event *event)
{
	const struct kind_layout *layout = &layouts[event->kind];
	*record = (struct record){
		.time = event->time,
		.pid = event->pid,
		.tid = event->tid,
		.kind = (uint16_t)event->kind,
		.cpu = (uint16_t)event->cpu,
		.size = (uint32_t)size,
	};
	__u64 *fields = (__u64 *)(record + 1);
	unsigned char *next = mempcpy(fields, event->fields, layout->field_count * sizeof(*fields));
	for (uint32_t mask = layout->spans | layout->strings; mask;) {
		unsigned i = mask_pop(&mask);
		struct bytes bytes = event_bytes(event, event->fields[i]);
		fields[i] = field_span((size_t)(next - (unsigned char *)record), bytes.size);
		next = mempcpy(next, bytes.data, bytes.size);
	}
}

struct tracer_event note_event(const char *text, uint64_t time)
{
	return (struct tracer_event){
		.time = time,
		.kind = EVENT_note,
		.cpu = TRACER_NO_CPU,
		.heap = (const unsigned char *)text,
		.note.text = field_span(0, strlen(text)),
	};
}

json_t *note_fields(const char *text)
{
	return json_pack("{so}", "text", message_text(text, 1024));
}
