/* Decodes a tracepoint's entry by the kernel's format, so that a reader needs neither. */
#include <traceevent/event-parse.h>

#include "base/cursor.h"
#include "wire/settings.h"
#include "writer/writer.h"

struct tracepoints {
	struct tep_handle *formats;
	struct known {
		char *name;
		struct tep_event *format;
		bool fixed_only; /* BPF gets a syscall's arguments without the strings after them.
				  */
	} list[COUNTER_LIMIT];
	struct buf fields;
};

static struct known *open_record(struct tracepoints *tracepoints, const struct record *record,
				 struct bytes *body)
{
	struct cursor cur = cursor_of((struct bytes){ (const void *)record, record->size });
	cursor_take(&cur, sizeof(*record));
	uint64_t index = cursor_u64(&cur);
	*body = cursor_take(&cur, cursor_left(&cur));
	return &tracepoints->list[index % COUNTER_LIMIT];
}

static void take_format(struct writer *writer, void *state, const struct record *record)
{
	struct tracepoints *tracepoints = state;
	struct bytes body;
	struct known *known = open_record(tracepoints, record, &body);
	const char *name = (const char *)body.data, *format = name + strlen(name) + 1;
	if (!tracepoints->formats)
		tracepoints->formats = tep_alloc();
	if (!tracepoints->formats || !(known->name = strdup(name))) {
		writer_fail(writer, tracer_error_nomem());
		return;
	}
	known->fixed_only = !strncmp(name, "syscalls:", strlen("syscalls:"));
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(tracepoints->formats, sizeof(long));
	if (tep_parse_format(tracepoints->formats, &known->format, format, strlen(format), name))
		writer_warn(writer, "the fields of %s cannot be decoded", name);
}

static struct bytes field_bytes(const struct tep_format_field *field, struct bytes entry)
{
	struct cursor cur = cursor_of(entry);
	cursor_take(&cur, (uint64_t)field->offset);
	if (cur.failed || !(field->flags & TEP_FIELD_IS_DYNAMIC))
		return cursor_take(&cur, cur.failed ? 0 : (uint64_t)field->size);
	size_t offset = cursor_u16(&cur), size = cursor_u16(&cur);
	offset += field->flags & TEP_FIELD_IS_RELATIVE ? cur.pos : 0;
	offset = MIN(offset, entry.size);
	return (struct bytes){ entry.data + offset, MIN(size, entry.size - offset) };
}

static void put_value(struct buf *out, const struct tep_format_field *field, struct bytes bytes)
{
	bool number = !(field->flags & TEP_FIELD_IS_ARRAY) && bytes.size && bytes.size <= 8;
	if (!number) {
		bool text = field->flags & TEP_FIELD_IS_STRING && strstr(field->type, "char") &&
			    !strstr(field->type, "unsigned");
		if (text)
			bytes.size = strnlen((const char *)bytes.data, bytes.size);
		buf_put_varint(out, text ? TRACEPOINT_TEXT : TRACEPOINT_DATA);
		buf_put_sized(out, bytes);
		return;
	}
	uint64_t value = 0, sign = 1ULL << (8 * bytes.size - 1);
	memcpy(&value, bytes.data, bytes.size);
	enum tracepoint_value type = field->flags & TEP_FIELD_IS_POINTER  ? TRACEPOINT_ADDR
				     : field->flags & TEP_FIELD_IS_SIGNED ? TRACEPOINT_INT
									  : TRACEPOINT_UINT;
	buf_put_varint(out, type);
	buf_put_varint(out, type == TRACEPOINT_INT ? zigzag_encode((value ^ sign) - sign) : value);
}

static void take_entry(struct writer *writer, void *state, const struct record *record)
{
	struct tracepoints *tracepoints = state;
	struct bytes entry;
	const struct known *known = open_record(tracepoints, record, &entry);
	struct buf *fields = &tracepoints->fields;
	fields->size = 0;
	for (const struct tep_format_field *field =
		     known->format && entry.size ? known->format->format.fields : NULL;
	     field; field = field->next) {
		if (known->fixed_only && field->flags & TEP_FIELD_IS_DYNAMIC)
			continue;
		buf_put_sized(fields, bytes_of_string(field->name));
		put_value(fields, field, field_bytes(field, entry));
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
		.tracepoint = {
			.event = encoder_string(writer_encoder(writer), bytes_of_string(known->name)),
			.fields = field_span(0, fields->size),
		},
	};
	writer_emit(writer, &event);
}

static struct tracer_error *tracepoints_init(struct writer *writer, void *state, bool *active)
{
	*active = true;
	writer_handle(writer, RAW_TRACEPOINT_FORMAT, take_format, state);
	writer_handle(writer, RAW_TRACEPOINT, take_entry, state);
	return NULL;
}

static void tracepoints_deinit(struct writer *writer, void *state)
{
	struct tracepoints *tracepoints = state;
	for (size_t i = 0; i < COUNTER_LIMIT; i++)
		free(tracepoints->list[i].name);
	tep_free(tracepoints->formats);
	buf_deinit(&tracepoints->fields);
}

static const struct module_ops tracepoints_module = {
	.name = "tracepoints",
	.state_size = sizeof(struct tracepoints),
	.init = tracepoints_init,
	.deinit = tracepoints_deinit,
};
REGISTER(modules, tracepoints_module);
