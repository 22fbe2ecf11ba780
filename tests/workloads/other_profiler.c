/* Asks perf for its own mappings, by inode, as `perf record` does, and prints what it is given. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096

int main(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.mmap = 1,
		.mmap2 = 1,
	};
	int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	char *ring = mmap(NULL, 2L * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	int self = open("/proc/self/exe", O_RDONLY);
	if (ring == MAP_FAILED ||
	    mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0) == MAP_FAILED)
		return 1;
	const struct perf_event_header *header = (const void *)(ring + PAGE);
	if (header->type != PERF_RECORD_MMAP2)
		return 1;
	puts(header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID ? "build id" : "inode");
	return 0;
}
