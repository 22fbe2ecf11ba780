#include "collector/build_ids.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include "base/util.h"
#include "collector/perf_ring.h"

#define RING_SIZE (64 * KIB)
#define ATTEMPTS 4 /* This thread may move to another CPU. */

struct sighting {
	bool own, flagged;
};

/* On a CPU, since the first event on a task waits for an RCU grace period. */
static bool ring_open(struct perf_ring *ring, int cpu, bool build_id)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.mmap = 1,
		.mmap2 = 1,
		.build_id = build_id,
	};
	ring->fd = perf_open(&attr, -1, cpu, -1);
	if (ring->fd < 0)
		return false;
	struct tracer_error *err = perf_ring_map(ring, RING_SIZE);
	tracer_error_destroy(err);
	return !err;
}

static bool record_see(void *arg, const struct perf_event_header *header, struct bytes body)
{
	struct sighting *seen = arg;
	pid_t self = getpid();
	if (header->type == PERF_RECORD_MMAP2 && !memcmp(body.data, &self, sizeof(self))) {
		seen->own = true;
		seen->flagged |= !!(header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID);
	}
	return true;
}

/* The kernel serves the newer event first, so the older one stands for the other profiler. */
static void mapping_try(int file, struct sighting *seen)
{
	scoped(perf_ring_close) struct perf_ring other = { .fd = -1 };
	scoped(perf_ring_close) struct perf_ring ours = { .fd = -1 };
	int cpu = sched_getcpu();
	if (!ring_open(&other, cpu, false) || !ring_open(&ours, cpu, true))
		return;
	void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	if (code != MAP_FAILED)
		munmap(code, 1);
	perf_ring_look(&other);
	perf_ring_read(&other, record_see, seen);
}

bool build_ids_are_harmless(void)
{
	scoped_fd file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct sighting seen = { 0 };
	for (int i = 0; i < ATTEMPTS && !seen.own; i++)
		mapping_try(file, &seen);
	return seen.own && !seen.flagged;
}
