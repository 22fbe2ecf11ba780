/* Reads /tmp/perf-PID.map. Its lines have no times, so each is dated by when it turned up. */
#include <sys/stat.h>

#include "base/util.h"
#include "runtimes/jit/code_list.h"
#include "symbols/listing.h"

#define READ_SIZE (256 * KIB)

/* When the file was last written, on the recording's clock. */
static uint64_t write_time(const struct stat *status, uint64_t now)
{
	uint64_t written = nanoseconds_of(status->st_mtim);
	uint64_t real = clock_ns(CLOCK_REALTIME);
	return now - MIN(now, real - MIN(real, written));
}

void perf_map_read(struct code_file *file, struct code_list *list)
{
	struct stat status;
	uint64_t earliest = file->read_time, now = file->read_time = now_ns();
	if (fstat(file->fd, &status) < 0 || (uint64_t)status.st_size <= file->position)
		return;
	uint64_t latest = MAX(earliest, write_time(&status, now));
	scoped_free char *text = malloc(READ_SIZE);
	while (text && file->position < (uint64_t)status.st_size && !code_list_is_full(list)) {
		ssize_t size =
			pread(file->fd, text, MIN(READ_SIZE, status.st_size - file->position),
			      (off_t)file->position);
		char *line = text, *end;
		for (; size > 0 && (end = memchr(line, '\n', (size_t)(text + size - line)));
		     line = end + 1) {
			*end = 0;
			struct jit_code code = { .earliest = earliest, .latest = latest };
			const char *name = perf_map_line(line, &code.start, &code.size);
			if (file->position + (uint64_t)(end + 1 - text) == (uint64_t)status.st_size)
				code.earliest = latest;
			if (name) {
				code.name = code_list_text(list, bytes_of_string(name));
				code_list_add(list, code);
			}
		}
		/* A line that has yet to be finished is read again; one that fills the buffer is
		 * not. */
		if (line == text && size != READ_SIZE)
			return;
		file->position += line == text ? READ_SIZE : (uint64_t)(line - text);
	}
}
