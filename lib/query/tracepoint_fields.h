/* The fields of a tracepoint's or a static probe's event, one after another. */
#pragma once

#include "base/cursor.h"
#include "format/event.h"

struct tracepoint_field {
	struct bytes name;
	enum tracepoint_value type;
	uint64_t number; /* Of a TRACEPOINT_INT, in two's complement. */
	struct bytes bytes;
};

static inline struct cursor tracepoint_fields_of(const struct tracer_event *event)
{
	return cursor_of(event_bytes(event, event->tracepoint.fields));
}

/* False after the last. A type of a later release counts as TRACEPOINT_DATA. */
static inline bool tracepoint_field_next(struct cursor *fields, struct tracepoint_field *ret)
{
	if (!cursor_left(fields) || fields->failed)
		return false;
	*ret = (struct tracepoint_field){ .name = cursor_sized(fields) };
	uint8_t type = cursor_u8(fields);
	ret->type = MIN(type, TRACEPOINT_DATA);
	if (ret->type == TRACEPOINT_TEXT || ret->type == TRACEPOINT_DATA)
		ret->bytes = cursor_sized(fields);
	else
		ret->number = cursor_varint(fields);
	if (ret->type == TRACEPOINT_INT)
		ret->number = (uint64_t)zigzag_decode(ret->number);
	return true;
}
