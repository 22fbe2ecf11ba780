/* The inside of a reader, for the files of this folder. */
#pragma once

#include "reader/chunk_events.h"
#include "reader/dictionary.h"
#include "reader/filter.h"
#include "reader/input.h"
#include "reader/program_names.h"

#define NOTICE_KINDS                                                                      \
	(KIND_BIT(EVENT_lost) | KIND_BIT(EVENT_note) | KIND_BIT(EVENT_thinned_syscalls) | \
	 KIND_BIT(EVENT_thinned_switches))

enum handling {
	HANDLE_RETURN = 1,
	HANDLE_TRANSLATE = 2, /* Its strings and stacks get the reader's ids. */
	HANDLE_CLEAR = 4,     /* They are zeroed instead. */
	HANDLE_NOTE = 8,      /* The reader itself has a use for it. */
};

struct info_pair {
	const char *key, *value;
};

struct tracer_reader {
	struct input input;
	struct dictionary dictionary;
	struct model model;
	struct program_names program_names;
	struct intern info_text;
	VEC(struct info_pair) info;

	bool is_clone; /* It borrows the next three. */
	struct filter filter;
	char *request_glob; /* With it, the scope narrows the filter. */
	struct scope scope;
	kind_set wanted;
	uint64_t floor; /* Of the last seek. */
	unsigned keeps;
	kind_set needed; /* The kinds that are decoded whatever is wanted. */
	/* What reader_plan() works out from those, since each event asks. */
	kind_set decoded;
	uint8_t handling[EVENT_KIND_LIMIT]; /* enum handling */
	uint64_t overrun; /* How many more bytes may be read past the filter's end. */

	struct chunk_events events;
	struct kind_layout layouts[EVENT_KIND_LIMIT];
	struct found_chunk chunk; /* The last one of a segment; type 0 before the first. */
	struct tracer_event event;
	uint64_t applied_ns;   /* The time of the last event that the model has had. */
	bool withheld;	       /* The event lies past the range, and waits for a later one. */
	bool needs_checkpoint; /* This segment's says what the model does not know. */
	bool has_read;
	struct map streamed_attachments; /* By key: struct buf. */

	void (*on_chunk)(void *arg);
	void (*on_notice)(void *arg, const struct tracer_event *event);
	void *chunk_arg, *notice_arg;
	char warning[256];
};

/* Call it after a change to wanted, keeps, needed or the filter. */
void reader_plan(struct tracer_reader *reader);

/* Keeps a piece of an attachment that a pipe will not bring again. */
struct tracer_error *attachment_keep(struct tracer_reader *reader, const struct found_chunk *chunk);
void reader_drop_attachments(struct tracer_reader *reader);
