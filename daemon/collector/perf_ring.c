#include "collector/perf_ring.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "sys/pmu.h"

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

int perf_open_on_cpu(struct perf_event_attr attr, const char *listed, uint32_t cpu, int *leader)
{
	if (!listed) {
		counter_fit_cpu(PMU_DIRECTORY, cpu, &attr);
		return perf_open(&attr, -1, (int)cpu, -1);
	}
	if (!pmu_event_find(PMU_DIRECTORY, cpu, listed, &attr)) {
		errno = ENOENT;
		return -1;
	}
	/* A group has one clock. */
	struct perf_event_attr helper = { .exclude_kernel = attr.exclude_kernel,
					  .exclude_hv = attr.exclude_hv,
					  .use_clockid = attr.use_clockid,
					  .clockid = attr.clockid };
	char name[64];
	snprintf(name, sizeof(name), "%s-aux", listed);
	if (pmu_event_find(PMU_DIRECTORY, cpu, name, &helper) &&
	    (*leader = perf_open(&helper, -1, (int)cpu, -1)) < 0)
		return -1;
	return perf_open(&attr, -1, (int)cpu, *leader);
}

struct tracer_error *perf_ring_map(struct perf_ring *ring, size_t size)
{
	void *page = mmap(NULL, size + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED,
			  ring->fd, 0);
	if (page == MAP_FAILED)
		return tracer_error_create(-errno,
					   "cannot lock a buffer of %zu KiB (%m): try a "
					   "smaller --buffer",
					   size / KIB);
	ring->page = page;
	ring->head = 0;
	return NULL;
}

void perf_ring_close(struct perf_ring *ring)
{
	if (ring->page)
		munmap(ring->page, ring->page->data_offset + ring->page->data_size);
	ring->page = NULL;
	close_if_open(&ring->fd);
}

void perf_ring_look(struct perf_ring *ring)
{
	if (ring->page)
		ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

bool perf_ring_read(struct perf_ring *ring,
		    bool (*fn)(void *arg, const struct perf_event_header *header,
			       struct bytes body),
		    void *arg)
{
	if (!ring->page)
		return true;
	const unsigned char *data = (unsigned char *)ring->page + ring->page->data_offset;
	uint64_t size = ring->page->data_size, tail = ring->page->data_tail;
	uint64_t joined[(UINT16_MAX + 1) / sizeof(uint64_t)];
	while (tail < ring->head) {
		/* Records are multiples of 8 bytes, so a header never wraps. */
		uint64_t offset = tail & (size - 1);
		const struct perf_event_header *header = (const void *)(data + offset);
		if (offset + header->size > size) {
			void *rest = mempcpy(joined, header, size - offset);
			memcpy(rest, data, offset + header->size - size);
			header = (const void *)joined;
		}
		struct bytes body = { (const void *)(header + 1), header->size - sizeof(*header) };
		if (!fn(arg, header, body))
			break;
		tail += header->size;
	}
	/* The kernel reuses the space once it sees the new tail, so our reads must finish first. */
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	return tail >= ring->head;
}
