/* What the heap's module offers the writer's other modules. */
#pragma once

#include "writer/writer.h"

/* The record's thread will call itself by this token in the heap's user ring. */
void heap_hello(struct writer *writer, const struct record *record, uint32_t token);

/* Gives it the record's time and place. The caller sets all of the kind's fields: clearing the
 * largest kind's worth would be a tenth of an event's cost. */
static inline void event_begin(struct tracer_event *event, const struct record *record,
			       unsigned kind)
{
	event->time = record->time;
	event->kind = kind;
	event->flags = 0;
	event->cpu = record->cpu == RECORD_NO_CPU ? TRACER_NO_CPU : record->cpu;
	event->pid = record->pid;
	event->tid = record->tid;
	event->task = NULL;
	event->heap = NULL;
}
