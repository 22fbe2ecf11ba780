/* An event in memory, on its way to a file or from one. */
#pragma once

#include "base/bytes.h"
#include "tracer.h"
#include "wire/events.h"

enum event_flag {
	/* It arrived after later events were written, and has the time of the last of them. */
	EVENT_LATE = 1,
	/* It restates at the start of a segment what earlier segments said. */
	EVENT_CHECKPOINT = 2,
};

struct task;

#define AS_MEMBER(id, name, fields) struct event_##name name;
struct tracer_event {
	uint64_t time;
	uint32_t kind; /* enum event_kind */
	uint32_t flags;
	uint32_t cpu; /* Or TRACER_NO_CPU. */
	uint32_t pid, tid;
	/* Set by model_apply(). NULL only if tid is 0. */
	struct task *task;
	/* What the TEXT and DATA fields point into. */
	const unsigned char *heap;
	union {
		__u64 fields[EVENT_FIELD_LIMIT];
		TRACER_EVENTS(AS_MEMBER)
	};
};
#undef AS_MEMBER

/* The value of a TEXT or DATA field: an offset from the event's heap, and a size. */
static inline uint64_t field_span(size_t offset, size_t size)
{
	return (uint64_t)offset << 32 | size;
}

/* The bytes of a TEXT or DATA field, as in event_bytes(event, event->syscall.path). */
static inline struct bytes event_bytes(const struct tracer_event *event, uint64_t field)
{
	if (!(uint32_t)field)
		return bytes_of_string("");
	return (struct bytes){ event->heap + (field >> 32), (uint32_t)field };
}

struct buf;
/* Appends bytes to the buffer that will be an event's heap, and returns the field's value. */
uint64_t field_append(struct buf *heap, struct bytes bytes);

struct field_info {
	const char *name;
	enum field_type type;
};

struct kind_info {
	const char *name; /* NULL for an id that is not in use. */
	const struct field_info *fields;
	uint32_t field_count;
};

extern const struct kind_info event_kinds[EVENT_KIND_LIMIT];

/* The kind with this name, or 0. */
uint32_t event_kind_find(struct bytes name);

/* A set of kinds, one bit each. Its width is in no file and no public header, so it can grow. */
typedef unsigned __int128 kind_set;
_Static_assert(EVENT_KIND_LIMIT <= 8 * sizeof(kind_set), "a kind has no bit");
#define KIND_BIT(kind) ((kind_set)1 << (kind))
#define ALL_KINDS (~(kind_set)0)

/* A kind's fields by how they are handled, as masks with bit n for field n. */
struct kind_layout {
	uint32_t field_count;
	bool keyed;
	uint32_t deltas, zigzags, strings, stacks, spans;
};

struct kind_layout event_kind_layout(uint32_t kind);

/* Removes the lowest bit from a mask that is not 0, and returns its number. */
static inline unsigned mask_pop(uint32_t *mask)
{
	unsigned bit = (unsigned)__builtin_ctz(*mask);
	*mask &= *mask - 1;
	return bit;
}
