/*
 * Bounded reading of bytes from outside. A read past the end sets `failed` and gives zeros, so that
 * a run of reads needs one check at its end, and a loop one in its condition. Little-endian.
 */
#pragma once

#include "base/bytes.h"

struct cursor {
	const unsigned char *data;
	size_t size, pos; /* pos <= size */
	bool failed;
};

static inline struct cursor cursor_of(struct bytes bytes)
{
	return (struct cursor){ .data = bytes.data, .size = bytes.size };
}

static inline size_t cursor_left(const struct cursor *cur)
{
	return cur->size - cur->pos;
}

static inline struct bytes cursor_take(struct cursor *cur, uint64_t size)
{
	/* size comes from the input, so pos + size could wrap. */
	if (size > cursor_left(cur) || !size) {
		cur->failed |= size != 0;
		return bytes_of_string("");
	}
	cur->pos += size;
	return (struct bytes){ cur->data + cur->pos - size, size };
}

static inline void cursor_read(struct cursor *cur, size_t size, void *ret)
{
	struct bytes bytes = cursor_take(cur, size);
	if (bytes.size == size)
		memcpy(ret, bytes.data, size);
	else
		memset(ret, 0, size);
}

#define CURSOR_DEFINE_READ(bits)                                        \
	static inline uint##bits##_t cursor_u##bits(struct cursor *cur) \
	{                                                               \
		uint##bits##_t n;                                       \
		cursor_read(cur, sizeof(n), &n);                        \
		return n;                                               \
	}
CURSOR_DEFINE_READ(8)
CURSOR_DEFINE_READ(16)
CURSOR_DEFINE_READ(32)
CURSOR_DEFINE_READ(64)

static inline uint64_t cursor_varint(struct cursor *cur)
{
	uint64_t n = 0;
	for (unsigned shift = 0; shift < 64 && cur->pos < cur->size; shift += 7) {
		unsigned char byte = cur->data[cur->pos++];
		n |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return n;
	}
	cur->failed = true;
	return 0;
}

/* A varint size, then the bytes. */
static inline struct bytes cursor_sized(struct cursor *cur)
{
	return cursor_take(cur, cursor_varint(cur));
}
