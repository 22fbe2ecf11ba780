/* The events of one chunk as columns of varints, and back. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "format/chunk.h"
#include "format/event.h"

/* The columns that all kinds share. */
enum {
	COLUMN_HEAD,
	COLUMN_TIME,
	COLUMN_PLACE,
	SHARED_COLUMNS
};

/* What an event is stored relative to. */
struct kind_history {
	struct kind_layout layout;
	uint64_t key;
	uint64_t *values; /* The last event's fields; if keyed, KEY_CONTEXTS of them. */
};

/* Forgets every earlier event. False when memory runs out. */
bool kind_history_reset(struct kind_history *history, uint32_t kind);

static inline uint64_t *kind_history_values(const struct kind_history *history)
{
	return history->values + history->key % KEY_CONTEXTS * history->layout.field_count;
}

/* A zeroed one is empty. */
struct column_writer {
	struct buf shared[SHARED_COLUMNS];
	struct kind_columns {
		struct kind_history history;
		struct buf changed, fields[EVENT_FIELD_LIMIT];
	} kinds[EVENT_KIND_LIMIT];
	kind_set used_kinds;
	uint64_t count, span_bytes;
	uint32_t pid, tid, cpu;
	bool failed;
};

/* The bytes of a chunk's payload, and where its parts end, for chunk_compress(). */
struct payload {
	struct buf data;
	VEC(size_t) ends;
};

void payload_end_part(struct payload *payload);

void column_writer_add(struct column_writer *writer, const struct tracer_event *event,
		       uint64_t time_delta, uint32_t flags);
/* Moves the events to the payload, whose `failed` then says whether memory ran out. */
void column_writer_finish(struct column_writer *writer, struct payload *payload);
void column_writer_deinit(struct column_writer *writer);

/* A zeroed one has no events. */
struct column_reader {
	struct cursor shared[SHARED_COLUMNS];
	struct kind_cursors {
		struct kind_history history;
		struct cursor changed, fields[EVENT_FIELD_LIMIT];
	} kinds[EVENT_KIND_LIMIT];
	kind_set known_kinds; /* Those in the chunk that this build has a row for. */
	uint64_t left, time, last_time;
	uint32_t pid, tid, cpu;
	const unsigned char *payload;
	bool failed; /* The chunk is malformed; it has no further events. */
};

/* cur is in the payload, which must outlast the events, at the column directory. */
struct tracer_error *column_reader_open(struct column_reader *reader, struct cursor *cur,
					const struct chunk_header *header);
/* The next event of one of the kinds, which must not grow in a chunk. Ids are the segment's. */
bool column_reader_next(struct column_reader *reader, kind_set kinds, struct tracer_event *ret);
void column_reader_deinit(struct column_reader *reader);

/*
 * The two halves of column_reader_next(), for two threads with a reader each on the same payload.
 * What passes between them is a few times smaller than the events, and that decides the speed.
 */
struct event_change {
	uint64_t time;
	uint32_t flags, cpu, pid, tid;
	uint32_t kind, changed;
	uint64_t values[EVENT_FIELD_LIMIT]; /* Cut off after one for each bit of `changed`. */
};

/* As much of column_reader_open() as the next function needs. It allocates nothing. */
void column_reader_locate(struct column_reader *reader, struct cursor *cur,
			  const struct chunk_header *header);
/* Lays changes end to end until room or `left` runs out, and gives their size. */
size_t column_reader_read_changes(struct column_reader *reader, kind_set kinds, unsigned char *out,
				  size_t room);
/* Makes the next event from its change, and gives the change's size. */
size_t column_reader_apply(struct column_reader *reader, const struct event_change *change,
			   struct tracer_event *ret);
