#include "shared/buffer_size.h"

#include <sys/sysinfo.h>

#include "wire/settings.h"

#define DEFAULT_BUFFER_SIZE (8 * MIB)
#define DEFAULT_BUFFER_LEAST (512 * KIB)
#define DEFAULT_BUFFER_TOTAL (256 * MIB)
#define MAPPING_RING_SIZE MIB
#define MAPPING_RING_LEAST (128 * KIB)
#define MAPPING_RING_TOTAL (128 * MIB)

/* Not the possible CPUs: a virtual machine with two may leave room for hundreds. */
static uint64_t recording_cpu_count(const struct recording *recording)
{
	uint64_t online = (uint64_t)get_nprocs();
	return MIN(online, json_array_size(json_object_get(recording->options, "cpus")) ?: online);
}

static size_t share_of(uint64_t total, uint64_t count, size_t least, size_t most)
{
	while (most > least && most * count > total)
		most /= 2;
	return most;
}

size_t buffer_size_choose(const struct recording *recording)
{
	uint64_t wanted = recording_number(recording, "buffer")
				  ?: share_of(DEFAULT_BUFFER_TOTAL, recording_cpu_count(recording),
					      DEFAULT_BUFFER_LEAST, DEFAULT_BUFFER_SIZE);
	size_t size = (size_t)getpagesize();
	while (size < wanted)
		size *= 2;
	return size;
}

size_t mapping_ring_size(void)
{
	return share_of(MAPPING_RING_TOTAL, (uint64_t)get_nprocs(), MAPPING_RING_LEAST,
			MAPPING_RING_SIZE);
}

struct buffer_memory buffer_memory_reckon(const struct recording *recording)
{
	/* BPF's own buffer is the first. */
	uint64_t percent = 100, each = RING_SLOT_LIMIT, others = 0;
	recording_for_each_source(recording, source) {
		percent += source->buffer_percent;
		each += source->cpu_memory;
		others += source->memory;
	}
	uint64_t cpus = recording_cpu_count(recording);
	uint64_t mappings = MAPPING_RINGS_PER_CPU * (mapping_ring_size() + (size_t)getpagesize());
	return (struct buffer_memory){ cpus * buffer_size_choose(recording) * percent / 100,
				       cpus * each + (uint64_t)get_nprocs() * mappings + others };
}
