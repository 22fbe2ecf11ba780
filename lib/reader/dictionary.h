/*
 * Translates a segment's ids of strings, frames and stacks into ones that hold for the whole trace.
 * It does so on first use, so that a reading which wants no stacks keeps none.
 */
#pragma once

#include "base/cursor.h"
#include "base/intern.h"
#include "base/pair_index.h"
#include "reader/id_rows.h"
#include "reader/reader.h"

struct definition {
	uint32_t start, size;
	uint32_t translation;
	bool defined;
};

/* Definitions as the file gives them. */
struct definitions {
	struct buf data;
	struct id_rows ids;
	VEC(struct definition) rows;
};

struct local_stack {
	uint32_t callers; /* A row, or UNDEFINED_STACK. */
	uint32_t frame;
	uint32_t depth : 31; /* 0 if undefined. */
	uint32_t translated : 1;
	uint32_t translation; /* 0 if all of its frames are hidden. */
};

/* A zeroed one is empty. */
struct dictionary {
	struct intern strings, frames;
	struct pair_index stack_ids;
	VEC(struct stack_node) stacks;
	bool keeps_internal; /* Frames with FRAME_INTERNAL. */
	struct namer *namer;
	/* Gets the attachment of format/late_names.h, if there is one. */
	struct tracer_error *(*attachment)(struct tracer_reader *reader, uint64_t key,
					   struct buf *out);
	struct tracer_reader *reader;
	struct map late_names; /* Strings, by a hash of the object and the address; and by the
				  object. */
	struct map objects;    /* For the namer, by path and build id. */

	struct definitions local_strings, local_names, local_objects, local_frames;
	struct id_rows local_stack_ids;
	VEC(struct local_stack) local_stacks;
	VEC(uint32_t) path;

	bool out_of_memory;
	bool saw_undefined;
};

void dictionary_begin_segment(struct dictionary *dictionary);
/* These set cur->failed if the chunk is malformed. */
void dictionary_read_frames(struct dictionary *dictionary, struct cursor *cur);
void dictionary_read_strings_and_stacks(struct dictionary *dictionary, struct cursor *cur);
/* Ends where the last function would, unless that fails. */
void dictionary_skip_strings_and_stacks(struct cursor *cur);

/* Private: the slow path of the next. */
uint32_t dictionary_find_string(struct dictionary *dictionary, uint64_t local);

static inline uint32_t dictionary_string(struct dictionary *dictionary, uint64_t local)
{
	const struct definitions *table = &dictionary->local_strings;
	/* Until a damaged chunk leaves a gap, an id is its row. */
	bool is_row = table->ids.next_id == table->ids.next_row && local < table->rows.count;
	return (is_row ? table->rows.items[local].translation : 0)
		       ?: dictionary_find_string(dictionary, local);
}

uint32_t dictionary_stack(struct dictionary *dictionary, uint64_t local);
/* The id of a stack that another dictionary has translated. */
uint32_t dictionary_import_stack(struct dictionary *dictionary, const struct dictionary *other,
				 uint32_t stack);
void dictionary_deinit(struct dictionary *dictionary);
