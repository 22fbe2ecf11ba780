/* What the heap's module offers the writer's other modules. */
#pragma once

#include "writer.h"

/* The record's thread will call itself by these ids (pid << 32 | tid) in the heap's user ring. */
void heap_hello(struct writer *writer, const struct record *record, uint64_t claimed);

/* An event with the record's time and place, and no fields yet. */
static inline struct tracer_event record_event(const struct record *record, unsigned kind)
{
	return (struct tracer_event){
		.time = record->time,
		.kind = kind,
		.cpu = record->cpu == RECORD_NO_CPU ? TRACER_NO_CPU : record->cpu,
		.pid = record->pid,
		.tid = record->tid,
	};
}
