/* The `areas` of a resident event: what the parts of a process's anonymous memory are for. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

/* Neighbouring mappings of one kind. Memory that is in no area is AREA_OTHER. */
struct area {
	uint64_t kind; /* enum area_kind */
	uint64_t start, end;
	uint64_t resident; /* Its anonymous bytes. */
};

static inline void area_put(struct buf *out, const struct area *area)
{
	buf_put_varint(out, area->kind);
	buf_put_varint(out, area->start);
	buf_put_varint(out, area->end - area->start);
	buf_put_varint(out, area->resident);
}

/* False at the end, or at damage. */
static inline bool area_take(struct cursor *cur, struct area *ret)
{
	ret->kind = cursor_varint(cur);
	ret->start = cursor_varint(cur);
	ret->end = ret->start + cursor_varint(cur);
	ret->resident = cursor_varint(cur);
	return !cur->failed;
}
