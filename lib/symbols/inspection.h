/*
 * The far side of an inspector, which holds the parsed files, and what the two sides say.
 *
 * A request is an enum inspection_request as a varint, the sized identity of an object, and the
 * arguments. A reply is a varint 1 and the result, or 0 and the reason as text.
 */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "symbols/finder.h"

enum inspection_request {
	INSPECT_BUILD_ID,
	INSPECT_CODE,
	INSPECT_MATCH, /* Kinds and a pattern; gives offset, address, size, kind and name of each.
			*/
	INSPECT_RULES, /* A file offset; gives the block. */
	INSPECT_FUNCTION, /* A file offset; gives the offset of the function's start, and its code.
			   */
	/* Keys, each an offset and flags; gives a description for each of the first few, or all. */
	INSPECT_SYMBOLS,
	INSPECT_LINES,	     /* The same, with what DWARF adds. */
	INSPECT_MARKERS,     /* Texts; gives a mask of those that the file has. */
	INSPECT_EXPORTS,     /* A glob; gives the address, size and name of each symbol. */
	INSPECT_BYTES,	     /* An address and a size; gives as many of the bytes as there are. */
	INSPECT_CODE_OFFSET, /* A mapped offset and a distance; gives an offset, or nothing. */
	INSPECT_LOAD_BIAS,   /* A mapping's start, size and offset; gives the bias, or nothing. */
};

struct inspected;

struct inspection {
	struct finder *finder;
	uint64_t overtime_limit_ns; /* For all of one file's slow blocks of rules together. */
	bool only_debug_files;
	VEC(struct inspected *) files; /* The least recently used is first. */
};

/* A worker's serve(), for a struct inspection. */
void inspection_serve(void *arg, struct bytes request, struct buf *reply);

/* All that tells one object from another, as bytes. */
void identity_put(struct buf *out, const struct object *object);
/* NULL if it is malformed, or memory runs out. */
struct object *identity_read(struct bytes identity);

/* A sized string that includes its NUL. NULL and an empty one are both read as NULL. */
void sized_text_put(struct buf *out, const char *text);
const char *sized_text_read(struct cursor *cur);
/* Reads one description into names, which it borrows from cur. False if the key had none. */
bool description_read(struct cursor *cur, struct source_name names[INLINE_DEPTH_LIMIT],
		      struct frame_description *ret);
