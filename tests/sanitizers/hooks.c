/*
 * Linked into the sanitized tracectl and tracerd alone. The daemon's processes have no stderr that
 * a test reads, and the sandboxed ones can open no file, so each copies whatever a sanitizer prints
 * to a file that was mapped before the first fork. See reports.py.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/util.h"

#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

struct log {
	uint64_t size;
	char text[MIB - sizeof(uint64_t)];
};

static struct log *shared_log;

const char *__tsan_default_options(void);
void __sanitizer_on_print(const char *text);
int __real_setrlimit(int resource, const struct rlimit *limit);
int __wrap_setrlimit(int resource, const struct rlimit *limit);

/*
 * The daemon forks while it has other threads. Such a child would be blamed for the threads that
 * its parent has yet to join, would wait a second for them at its exit, and would be killed for
 * starting one of its own.
 */
const char *__tsan_default_options(void)
{
	return "report_thread_leaks=0 atexit_sleep_ms=0 die_after_fork=0";
}

__attribute__((constructor)) static void map_log(void)
{
	scoped_fd fd = open(getenv("TRACER_SANITIZER_LOG") ?: "", O_RDWR | O_CLOEXEC);
	void *log = mmap(NULL, sizeof(*shared_log), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	shared_log = log == MAP_FAILED ? NULL : log;
}

/* It calls nothing that the sanitizer, which is in mid-report, would intercept. */
UNSANITIZED void __sanitizer_on_print(const char *text)
{
	size_t size = 0;
	while (((const volatile char *)text)[size])
		size++;
	if (!shared_log)
		return;
	uint64_t at = __atomic_fetch_add(&shared_log->size, size, __ATOMIC_RELAXED);
	for (size_t i = 0; i < size && at + i < sizeof(shared_log->text); i++)
		((volatile char *)shared_log->text)[at + i] = text[i];
}

/* Shadow memory counts as data, and is terabytes. */
int __wrap_setrlimit(int resource, const struct rlimit *limit)
{
	return resource == RLIMIT_DATA ? 0 : __real_setrlimit(resource, limit);
}
