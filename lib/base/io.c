#include "base/io.h"

#include <fcntl.h>
#include <poll.h>

#include "base/util.h"

int write_all(int fd, const void *data, size_t size)
{
	for (const char *next = data; size;) {
		ssize_t written = write(fd, next, size);
		if (written >= 0) {
			next += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return errno;
		}
	}
	return 0;
}

struct tracer_error *read_file_at(int dir_fd, const char *path, size_t limit, struct buf *buf)
{
	scoped_fd fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return tracer_error_create(errno, "open %s", path);
	for (size_t start = buf->size; buf->size - start <= limit;) {
		if (!buf_reserve(buf, 4 * KIB))
			return tracer_error_nomem();
		ssize_t got = read(fd, buf->data + buf->size, buf->capacity - buf->size - 1);
		if (got < 0 && errno != EINTR)
			return tracer_error_create(errno, "read %s", path);
		buf->size += (size_t)MAX(got, 0);
		buf->data[buf->size] = 0;
		if (!got)
			return NULL;
	}
	return tracer_error_create(-EFBIG, "%s is longer than %zu bytes", path, limit);
}
