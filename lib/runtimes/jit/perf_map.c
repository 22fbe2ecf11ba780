/* Reads /tmp/perf-PID.map. Its lines have no times, so each is dated by when it turned up. */
#include <sys/stat.h>

#include "base/util.h"
#include "runtimes/jit/code_list.h"
#include "symbols/listing.h"

#define READ_SIZE (256 * KIB)
#define TAIL_WORDS 16
#define TICK_LIMIT (12 * MSEC) /* A file's time is that of the last tick of the kernel's clock. */

/* When the file was last written, on the recording's clock. A delay here makes it later. */
static uint64_t write_time(const struct stat *status)
{
	uint64_t real = clock_ns(CLOCK_REALTIME), now = now_ns();
	return now - MIN(now, real - MIN(real, nanoseconds_of(status->st_mtim)));
}

static uint64_t tail_hash(const struct code_file *file)
{
	uint64_t words[TAIL_WORDS] = { 0 }, hash = 0, size = MIN(file->position, sizeof(words));
	if (pread(file->fd, words, size, (off_t)(file->position - size)) != (ssize_t)size)
		return 0;
	for (size_t i = 0; i < TAIL_WORDS; i++)
		hash = hash_number(hash + words[i]);
	return hash;
}

/* Each line gets the times of `dated`. */
static void lines_read(struct code_file *file, uint64_t end_position, struct jit_code dated,
		       struct code_list *list)
{
	scoped_free char *text = malloc(READ_SIZE);
	while (text && file->position < end_position && !code_list_is_full(list)) {
		ssize_t size = pread(file->fd, text, MIN(READ_SIZE, end_position - file->position),
				     (off_t)file->position);
		char *line = text, *end;
		for (; size > 0 && (end = memchr(line, '\n', (size_t)(text + size - line)));
		     line = end + 1) {
			*end = 0;
			struct jit_code code = dated;
			const char *name = perf_map_line(line, &code.start, &code.size);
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

void perf_map_read(struct code_file *file, struct code_list *list)
{
	struct stat status;
	uint64_t earliest = file->read_time;
	file->read_time = now_ns();
	if (fstat(file->fd, &status) < 0)
		return;
	uint64_t now = now_ns(), written = write_time(&status);
	/* Some programs write the whole map anew each time. */
	if (written + TICK_LIMIT > earliest && tail_hash(file) != file->tail)
		file->position = 0;
	if ((uint64_t)status.st_size <= file->position)
		return;
	/* What a program says before any of its code is seen to run is taken at its last word. */
	uint64_t doubt = written < file->first_use ? 0 : TICK_LIMIT;
	written = MAX(earliest, written);
	struct jit_code dated = { .earliest = earliest, .latest = MIN(now, written + doubt) };
	lines_read(file, (uint64_t)status.st_size, dated, list);
	file->tail = tail_hash(file);
}
