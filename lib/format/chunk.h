/* The framing of a trace file; tracer-trace(5) is the specification. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define TRACE_VERSION 1
#define TRACE_MAGIC "\x89TRACE\r\n"
#define TRACE_MAGIC_SIZE 8
#define TRACE_HEADER_SIZE 16

#define CHUNK_SYNC \
	"\xf7\x9c" \
	"CHNK"     \
	"\x1a\xd3"
#define CHUNK_SYNC_SIZE 8
#define CHUNK_HEADER_SIZE 64
#define CHUNK_SIZE_LIMIT (16u << 20) /* Of a payload, before and after compression. */

/* Of each table that a segment defines: its ids, and the bytes of its rows. */
#define SEGMENT_ID_LIMIT (1u << 23)
#define SEGMENT_TABLE_SIZE_LIMIT (128u << 20)

#define ATTACHMENT_SIZE_LIMIT (1u << 30)

/* An event's head is its kind, shifted, and what else about it is stored. */
enum {
	HEAD_TASK = 1,
	HEAD_CPU = 2,
	HEAD_FLAGS = 4,
	HEAD_KIND_SHIFT = 3,
};

/* A kind with a FIELD_KEY remembers the last event for each of this many keys. */
#define KEY_CONTEXTS 512

enum chunk_type {
	CHUNK_SEGMENT = 1, /* Opens a segment: facts about the recording. */
	CHUNK_FRAMES,	   /* Objects, frames and their names. */
	CHUNK_EVENTS,	   /* Strings, stacks and events. */
	CHUNK_ATTACHMENT,  /* Bytes that hold for the whole file; outside every segment. */
	CHUNK_INDEX,
	CHUNK_END,
};

struct chunk_header {
	uint32_t type;
	uint32_t segment;  /* ATTACHMENT: the number of its pieces. */
	uint32_t sequence; /* In the segment, from 0. ATTACHMENT: which piece this is. */
	uint32_t stored_size, raw_size;
	uint64_t first_time, last_time;
	uint64_t lost;	/* Events dropped from the recording's start to this chunk's end. */
	uint64_t value; /* EVENTS: their number. ATTACHMENT: its key. END: the index's offset. */
};

/* A compressed chunk. data is what goes into the file: the header, then the compressed payload. */
struct chunk {
	struct chunk_header header;
	struct bytes data;
};

void trace_header_pack(unsigned char out[TRACE_HEADER_SIZE]);
/* False if the header is not intact. */
bool trace_header_unpack(const unsigned char in[TRACE_HEADER_SIZE], uint32_t *version);

void chunk_header_pack(const struct chunk_header *header, unsigned char out[CHUNK_HEADER_SIZE]);
/* False unless the marker, the checksum and the limits all hold. */
bool chunk_header_unpack(const unsigned char in[CHUNK_HEADER_SIZE], struct chunk_header *ret);

struct ZSTD_CCtx_s;
/* Compresses the parts, joined, into out, behind the header, whose sizes it fills in. */
struct tracer_error *chunk_compress(struct ZSTD_CCtx_s *zstd, struct chunk_header *header,
				    const struct bytes *parts, size_t part_count, struct buf *out);

/* Where chunks go: a file, a ring in memory, a rotating set of files. */
struct sink {
	/* The chunk lasts for the call. An error ends the recording. */
	struct tracer_error *(*write)(struct sink *sink, const struct chunk *chunk);
};
