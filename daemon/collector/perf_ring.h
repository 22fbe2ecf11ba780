/* One perf event and its ring of records. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/bytes.h"
#include "base/error.h"

struct perf_ring {
	int fd;				   /* Or -1. */
	struct perf_event_mmap_page *page; /* NULL until it is mapped. */
	uint64_t head;			   /* As of the last perf_ring_look(). */
};

/* perf_event_open(2), close-on-exec. Gives -1 and errno on failure. */
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd);
/*
 * The same for a whole CPU, on that CPU's own PMU. `listed`, unless NULL, names the event as sysfs
 * does. If the PMU also lists it with "-aux" appended, the kernel wants that one to lead its group:
 * it is then opened in *leader, which must be -1, and which the caller closes even after a failure.
 */
int perf_open_on_cpu(struct perf_event_attr attr, const char *listed, uint32_t cpu, int *leader);

/* size is a power of two, at least a page. */
struct tracer_error *perf_ring_map(struct perf_ring *ring, size_t size);
void perf_ring_close(struct perf_ring *ring);

/* Notes how far the kernel has written. */
void perf_ring_look(struct perf_ring *ring);
/* Passes on the records up to there. False if fn refused one, which then stays in the ring. */
bool perf_ring_read(struct perf_ring *ring,
		    bool (*fn)(void *arg, const struct perf_event_header *header,
			       struct bytes body),
		    void *arg);
