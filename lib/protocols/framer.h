/* Cuts one side of a connection into messages that start with their length. */
#pragma once

#include "protocols/protocol.h"

struct frame_size {
	uint64_t whole; /* With the header; 0 if the header is not valid. */
	size_t wanted;	/* How much of its start the parser reads. */
};

struct framing {
	size_t (*header_size)(struct conversation *conversation, enum side side, uint8_t first);
	struct frame_size (*measure)(struct conversation *conversation, enum side side,
				     struct bytes header);
	/* When a message's last byte has passed: its start, which a gap may have cut short. */
	void (*take)(struct conversation *conversation, enum side side, struct bytes start,
		     uint64_t whole);
};

/* A zeroed one is between messages. */
struct framer {
	struct buf kept;
	uint64_t passed; /* Bytes of this message so far. */
	struct frame_size size;
};

/* Both mark the first byte of each request's message with request_mark(). */
void framer_feed(struct framer *framer, const struct framing *framing,
		 struct conversation *conversation, enum side side, struct bytes data);
bool framer_skip(struct framer *framer, const struct framing *framing,
		 struct conversation *conversation, enum side side, uint64_t size);
/* Also frees its memory. */
void framer_reset(struct framer *framer);
