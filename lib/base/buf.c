#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/vec.h"

bool buf_grow(struct buf *buf, size_t more)
{
	if (more <= SIZE_MAX / 2 - buf->size &&
	    vec_grow(&buf->data, &buf->capacity, buf->size + more, 1))
		return true;
	buf->failed = true;
	return false;
}

void buf_deinit(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

void buf_printf(struct buf *buf, const char *fmt, ...)
{
	for (size_t room = 64; buf_reserve(buf, room);) {
		va_list ap;
		va_start(ap, fmt);
		room = buf->capacity - buf->size;
		int size = vsnprintf((char *)buf->data + buf->size, room, fmt, ap);
		va_end(ap);
		if (size < 0) {
			buf->failed = true;
			return;
		}
		if ((size_t)size < room) {
			buf->size += (size_t)size;
			return;
		}
		room = (size_t)size + 1;
	}
}
