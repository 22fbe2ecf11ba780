/* A request's name as it is being built. */
#pragma once

#include "protocols/protocol.h"

/* Only `size` needs to start as 0. */
struct name {
	size_t size;
	char text[REQUEST_NAME_LIMIT];
};

/* A name that overflows ends in dots. */
static inline void name_put(struct name *name, const void *text, size_t size)
{
	size_t room = sizeof(name->text) - name->size;
	if (size)
		memcpy(name->text + name->size, text, MIN(size, room));
	name->size += MIN(size, room);
	if (size > room)
		memset(name->text + name->size - 3, '.', 3);
}

static inline void name_put_string(struct name *name, const char *text)
{
	name_put(name, text, strlen(text));
}

static inline struct bytes name_bytes(const struct name *name)
{
	return (struct bytes){ (const unsigned char *)name->text, name->size };
}

static inline bool name_is_full(const struct name *name)
{
	return name->size == sizeof(name->text);
}

/* These take no notice of the locale. */
static inline bool is_digit(unsigned byte)
{
	return byte - '0' < 10;
}

static inline bool is_upper(unsigned byte)
{
	return byte - 'A' < 26;
}

static inline bool is_letter(unsigned byte)
{
	return is_upper(byte & ~0x20u);
}
