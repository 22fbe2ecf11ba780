#include "clock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "heap.h"

static int64_t shift_ns;

static ino_t inode_of(const char *path)
{
	struct stat status;
	scoped_fd fd = open(path, O_PATH | O_CLOEXEC);
	return fd < 0 || fstat(fd, &status) < 0 ? 0 : status.st_ino;
}

static int64_t shift_read(void)
{
	static const char name[] = "monotonic";
	char text[128] = "", *rest;
	scoped_fd fd = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0 ||
	    strncmp(text, name, strlen(name)) != 0)
		return 0;
	int64_t seconds = strtoll(text + strlen(name), &rest, 10);
	int64_t shift = seconds * (int64_t)SEC + strtoll(rest, NULL, 10);
	/* The file describes the children's namespace, which the process itself need not be in. */
	if (shift && inode_of("/proc/self/ns/time") != inode_of("/proc/self/ns/time_for_children"))
		return 0;
	return shift;
}

static int clock_get_unshifted(clockid_t clock, struct timespec *now)
{
	if (clock_gettime(clock, now) < 0)
		return -1;
	uint64_t ns = nanoseconds_of(*now) - (uint64_t)shift_ns;
	*now = (struct timespec){ (time_t)(ns / SEC), (long)(ns % SEC) };
	return 0;
}

clock_fn *unshifted_clock(void)
{
	shift_ns = shift_read();
	return shift_ns ? clock_get_unshifted : clock_gettime;
}
