/* From an ordered record to an encoded event, and the places where modules step in. */
#include <stdarg.h>

#include "shared/record.h"
#include "writer/state.h"

void writer_handle(struct writer *writer, unsigned kind, record_handler_fn *fn, void *state)
{
	if (writer->handlers[kind].fn)
		writer_fail(writer,
			    tracer_error_create(-EEXIST, "two modules handle kind %u", kind));
	writer->handlers[kind].fn = fn;
	writer->handlers[kind].state = state;
}

static void add_observer(struct writer *writer, struct observers *set, struct observer observer)
{
	if (!vec_push(&set->list, observer))
		writer_fail(writer, tracer_error_nomem());
	set->kinds |= observer.kinds;
}

void writer_observe(struct writer *writer, kind_set kinds, event_observer_fn *fn, void *state)
{
	add_observer(writer, &writer->observers, (struct observer){ kinds, fn, state });
}

void writer_screen(struct writer *writer, kind_set kinds, event_observer_fn *fn, void *state)
{
	add_observer(writer, &writer->screens, (struct observer){ kinds, fn, state });
}

void writer_set_stack_stage(struct writer *writer, struct stack_stage stage)
{
	writer->stacks = stage;
	writer->merge.preview = stage.preview;
	writer->merge.preview_arg = stage.state;
}

uint32_t writer_stack(struct writer *writer, const struct record *record)
{
	return writer->stacks.provide(writer, writer->stacks.state, record);
}

bool writer_convert(struct writer *writer, const struct record *record, struct tracer_event *ret)
{
	if (!record_to_event(record, ret))
		return false;
	const struct kind_layout *layout = record_layout(record->kind);
	for (uint32_t mask = layout->strings; mask;) {
		__u64 *field = &ret->fields[mask_pop(&mask)];
		*field = encoder_string(writer->encoder, event_bytes(ret, *field));
	}
	if (layout->stacks)
		ret->fields[__builtin_ctz(layout->stacks)] = writer_stack(writer, record);
	return true;
}

static inline bool passes(struct writer *writer, const struct observers *set,
			  struct tracer_event *event)
{
	kind_set kind = KIND_BIT(event->kind);
	if (!(set->kinds & kind))
		return true;
	vec_for_each(&set->list, observer)
		if (observer->kinds & kind && !observer->fn(writer, observer->state, event))
			return false;
	return true;
}

void writer_emit(struct writer *writer, struct tracer_event *event)
{
	if (!passes(writer, &writer->screens, event))
		return;
	struct tracer_error *err = model_apply(&writer->model, event);
	if (unlikely(err))
		writer_fail(writer, err);
	else if (passes(writer, &writer->observers, event))
		encoder_add(writer->encoder, event);
}

void writer_take_record(void *arg, const struct record *record)
{
	struct writer *writer = arg;
	unsigned kind = record->kind % RECORD_KIND_LIMIT;
	struct tracer_event event;
	if (unlikely(writer->error))
		return;
	writer->time = MAX(writer->time, record->time);
	if (writer->handlers[kind].fn)
		writer->handlers[kind].fn(writer, writer->handlers[kind].state, record);
	else if (writer_convert(writer, record, &event))
		writer_emit(writer, &event);
	else if (kind < EVENT_KIND_LIMIT)
		writer_lost(writer, "record", "it was malformed", 1);
	if (unlikely(++writer->batched >= writer->batch_size))
		output_check_size(writer, writer->time);
}

void writer_push(struct writer *writer, const struct record *record)
{
	merge_push(&writer->merge, record);
}

/* Through the merge, because a module may speak before there is a segment to write in. */
static void push_event(struct writer *writer, const struct tracer_event *event)
{
	size_t size = record_size_for(event);
	scoped_free struct record *record = calloc(1, size);
	if (!record) {
		writer_fail(writer, tracer_error_nomem());
		return;
	}
	record_from_event(record, size, event);
	writer_push(writer, record);
}

void writer_lost(struct writer *writer, const char *what, const char *cure, uint64_t count)
{
	scoped(buf_deinit) struct buf heap = { 0 };
	struct tracer_event event = { .time = writer->time,
				      .kind = EVENT_lost,
				      .cpu = TRACER_NO_CPU };
	event.lost.count = count;
	event.lost.what = field_append(&heap, bytes_of_string(what));
	event.lost.cure = field_append(&heap, bytes_of_string(cure));
	event.heap = heap.data;
	if (count)
		push_event(writer, &event);
}

void writer_warn(struct writer *writer, const char *fmt, ...)
{
	char text[1024];
	va_list ap;
	va_start(ap, fmt);
	vsnprintf(text, sizeof(text), fmt, ap);
	va_end(ap);
	struct tracer_event event = note_event(text, writer->time);
	push_event(writer, &event);
	writer_reply(writer, "warning", note_fields(text));
}
