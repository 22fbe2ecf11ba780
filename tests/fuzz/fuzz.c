#include "fuzz.h"

#include <sys/mman.h>

#include "base/io.h"
#include "reader/reader.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void __sanitizer_report_error_summary(const char *text) __attribute__((weak));

void fuzz_abort(const char *why)
{
	/* libFuzzer closes stderr, and this goes where the sanitizers' reports do. */
	if (__sanitizer_report_error_summary)
		__sanitizer_report_error_summary(why);
	else
		fprintf(stderr, "%s\n", why);
	abort();
}

void fuzz_must(struct tracer_error *err)
{
	if (err)
		fuzz_abort(tracer_error_message(err));
}

bool fuzz_may(struct tracer_error *err)
{
	bool succeeded = !err;
	/* Memory never runs out here, so that would be a wrong word for bad input. */
	if (err && (!*tracer_error_message(err) || tracer_error_errno(err) == ENOMEM))
		fuzz_abort(tracer_error_message(err));
	tracer_error_destroy(err);
	return succeeded;
}

int fuzz_file(struct bytes contents)
{
	int fd = memfd_create("fuzz", MFD_CLOEXEC);
	fuzz_require(fd >= 0 && !write_all(fd, contents.data, contents.size));
	lseek(fd, 0, SEEK_SET);
	return fd;
}

struct fd_path fuzz_path(int fd)
{
	struct fd_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

struct bytes fuzz_take(struct cursor *input)
{
	size_t size = cursor_u16(input);
	return cursor_take(input, MIN(size, cursor_left(input)));
}

struct bytes fuzz_copy(struct bytes bytes)
{
	void *copy = malloc(bytes.size ?: 1);
	fuzz_require(copy);
	return (struct bytes){ bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy,
			       bytes.size };
}

void fuzz_touch(struct bytes bytes)
{
	for (size_t i = 0; i < bytes.size; i++)
		(void)((const volatile unsigned char *)bytes.data)[i];
}

void fuzz_read_back(int trace_fd)
{
	scoped(tracer_reader_close_pointee) struct tracer_reader *reader = NULL;
	const struct tracer_event *event;
	fuzz_must(tracer_reader_open(fuzz_path(trace_fd).text, &reader));
	do
		fuzz_must(tracer_reader_next(reader, &event));
	while (event);
	const char *warning = tracer_reader_warning(reader);
	if (warning && strstr(warning, "damaged"))
		fuzz_abort(warning);
}
