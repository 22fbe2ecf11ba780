#include "writer/stacks/gil.h"

#include "format/marks.h"
#include "wire/wait_records.h"

/* A waiter wakes every 5 ms by default, so it is soon seen again. */
#define WANTED_MS 50
#define PROCESS_LIMIT 16384

/* Marks come before the first function of the runtime. */
static bool has_mark(const struct walked *walked, const char *mark)
{
	for (size_t i = 0; i < walked->count; i++) {
		const struct unwound_frame *frame = &walked->frames[i];
		if (!(frame->key.flags & FRAME_SOURCE))
			continue;
		if (!strcmp(frame->object->function, mark))
			return true;
		if (frame->object->function[0] != '[')
			break;
	}
	return false;
}

void gil_watch_see(struct gil_watch *watch, struct writer *writer, const struct record *record,
		   const struct walked *walked)
{
	uint32_t now = (uint32_t)(record->time / MSEC);
	if (record->kind == RAW_WAIT && has_mark(walked, MARK_GIL_WAIT)) {
		if (watch->waiters.count >= PROCESS_LIMIT)
			map_deinit(&watch->waiters);
		struct map_entry *waiter = map_insert(&watch->waiters, record->pid);
		if (waiter)
			waiter->value = (uint64_t)record->tid << 32 | now;
		return;
	}
	const struct map_entry *waiter = map_find(&watch->waiters, record->pid);
	if (!waiter || now - (uint32_t)waiter->value > WANTED_MS ||
	    waiter->value >> 32 == record->tid ||
	    (record->kind != RAW_WAIT && record->kind != EVENT_sample) ||
	    !has_mark(walked, MARK_GIL_HELD))
		return;
	struct {
		struct record header;
		struct event_gil_held fields;
	} held = { *record, { .waiter_tid = waiter->value >> 32 } };
	held.header.kind = EVENT_gil_held;
	held.header.size = sizeof(held);
	writer_push(writer, &held.header);
}

void gil_watch_deinit(struct gil_watch *watch)
{
	map_deinit(&watch->waiters);
}
