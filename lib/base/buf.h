/*
 * A growable byte buffer. A zeroed one is empty. A failed allocation sets `failed` and drops the
 * write, so that a run of writes needs one check at its end.
 */
#pragma once

#include "base/bytes.h"

#define VARINT_MAX_SIZE 10

struct buf {
	unsigned char *data;
	size_t size, capacity;
	bool failed;
};

bool buf_grow(struct buf *buf, size_t more);
void buf_deinit(struct buf *buf);
/* Appends text, and keeps a NUL after it that `size` does not count. */
void buf_printf(struct buf *buf, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

static inline bool buf_reserve(struct buf *buf, size_t more)
{
	return __builtin_expect(buf->capacity - buf->size >= more, 1) || buf_grow(buf, more);
}

static inline void buf_put(struct buf *buf, const void *data, size_t size)
{
	if (!size || !buf_reserve(buf, size))
		return;
	memcpy(buf->data + buf->size, data, size);
	buf->size += size;
}

/* LEB128: seven bits a byte, the lowest first. */
static inline void buf_put_varint(struct buf *buf, uint64_t n)
{
	if (!buf_reserve(buf, VARINT_MAX_SIZE))
		return;
	unsigned char *out = buf->data + buf->size;
	for (; n >= 0x80; n >>= 7)
		*out++ = (unsigned char)(n | 0x80);
	*out++ = (unsigned char)n;
	buf->size = (size_t)(out - buf->data);
}

/* A varint size, then the bytes. */
static inline void buf_put_sized(struct buf *buf, struct bytes bytes)
{
	buf_put_varint(buf, bytes.size);
	buf_put(buf, bytes.data, bytes.size);
}

static inline struct bytes buf_bytes(const struct buf *buf)
{
	return (struct bytes){ buf->data, buf->size };
}
