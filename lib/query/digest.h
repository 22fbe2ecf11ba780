/* Any event in the few columns that other tools' formats have room for. */
#pragma once

#include "reader/reader.h"
#include "syscall/table.h"

struct digest {
	struct bytes name; /* The call, counter, function or text that it is about. */
	uint32_t stack;
	uint64_t duration_ns; /* Up to the event's time. */
	int64_t value;	      /* Its result, period, size, count or status. */
	char name_buffer[SYSCALL_NAME_SIZE];
};

/* Where each kind has those, by its fields' names and types: an index plus 1, or 0. */
struct digester {
	struct {
		uint8_t name, stack, duration, value;
	} kinds[EVENT_KIND_LIMIT];
};

void digester_init(struct digester *digester);
/* The digest lasts as long as the event. */
void digest_event(const struct digester *digester, const struct tracer_reader *reader,
		  const struct tracer_event *event, struct digest *digest);

/* What to add to an event's time for nanoseconds since 1970; 0 if unknown. Rewinds the reader. */
struct tracer_error *wall_clock_offset(struct tracer_reader *reader, uint64_t *ret);
