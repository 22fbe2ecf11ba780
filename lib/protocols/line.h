/* Cuts one side of a connection into lines, of which it keeps the start. */
#pragma once

#include "protocols/protocol.h"

/* A zeroed one is at the start of a line. */
struct line_reader {
	struct buf kept;
	bool partial;
};

static inline void line_reader_reset(struct line_reader *reader)
{
	buf_deinit(&reader->kept);
	reader->partial = false;
}

/*
 * Takes bytes from *data up to the end of a line. If that has come, gives the line's first `limit`
 * bytes without its ending; they last until the next call.
 */
static inline bool line_read(struct line_reader *reader, struct bytes *data, size_t limit,
			     struct bytes *ret)
{
	struct bytes line = bytes_before(*data, '\n');
	bool ended = line.size < data->size;
	*data = bytes_from(*data, line.size + 1);
	if (!reader->partial)
		reader->kept.size = 0;
	if (reader->partial || !ended) {
		buf_put(&reader->kept, line.data,
			MIN(line.size, limit - MIN(limit, reader->kept.size)));
		line = buf_bytes(&reader->kept);
	}
	reader->partial = !ended;
	*ret = bytes_upto(line, limit);
	ret->size -= ret->size && ret->data[ret->size - 1] == '\r';
	return ended;
}

/* The number that the text starts with, in base 10 or 16. False if there is none, or it is huge. */
static inline bool line_number(struct bytes text, unsigned base, uint64_t *ret)
{
	size_t count = 0;
	for (*ret = 0; count < text.size; count++) {
		unsigned byte = text.data[count], letter = (byte | 0x20) - 'a';
		unsigned digit = byte - '0' < 10 ? byte - '0' : letter < 6 ? letter + 10 : base;
		if (digit >= base)
			break;
		if (*ret >> 56)
			return false;
		*ret = *ret * base + digit;
	}
	return count;
}
