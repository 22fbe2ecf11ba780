/* Records as events. */
#pragma once

#include <jansson.h>

#include "format/event.h"
#include "wire/records.h"

/*
 * False if the record is not a well-formed event. Its STRING fields stay spans, like TEXT, and its
 * STACK fields are 0. The event borrows from the record.
 */
bool record_to_event(const struct record *record, struct tracer_event *ret);
const struct kind_layout *record_layout(unsigned kind);

/* The size of the record that holds such an event, and that record. */
size_t record_size_for(const struct tracer_event *event);
void record_from_event(struct record *record, size_t size, const struct tracer_event *event);

/* A note event that borrows the text, and the fields of the "warning" message that goes with it. */
struct tracer_event note_event(const char *text, uint64_t time);
json_t *note_fields(const char *text);
