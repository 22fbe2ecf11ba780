/* A view of bytes that someone else owns. They need not end in a NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
	const unsigned char *data;
	size_t size;
};

static inline struct bytes bytes_of_string(const char *string)
{
	return (struct bytes){ (const unsigned char *)string, string ? strlen(string) : 0 };
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
	return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

/* Copies as much as fits, and terminates it. */
static inline void bytes_to_string(struct bytes from, char *to, size_t capacity)
{
	size_t size = from.size < capacity ? from.size : capacity - 1;
	if (size)
		memcpy(to, from.data, size);
	to[size] = 0;
}

static inline uint64_t zigzag_encode(uint64_t n)
{
	return (n << 1) ^ (0 - (n >> 63));
}

static inline uint64_t zigzag_decode(uint64_t n)
{
	return (n >> 1) ^ (0 - (n & 1));
}
