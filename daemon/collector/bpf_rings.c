/* The collector's side of bpf/ring.h. */
#include <sys/mman.h>
#include <sys/random.h>

#include "collector/state.h"
#include "tracer.skel.h"

static size_t ring_stride(size_t size)
{
	return sizeof(struct ring_header) + size + RING_SLOT_LIMIT;
}

struct tracer_error *bpf_rings_size(struct collector *collector)
{
	struct tracer_bpf *bpf = collector->bpf;
	bpf->rodata->settings.ring_mask = collector->buffer_size - 1;
	bpf_map__set_max_entries(bpf->maps.cpu_rings, collector->cpu_count);
	bpf_map__set_value_size(bpf->maps.cpu_rings, (uint32_t)ring_stride(collector->buffer_size));
	bpf_map__set_value_size(bpf->maps.process_ring, (uint32_t)ring_stride(PROCESS_RING_SIZE));
	if (getrandom(&bpf->bss->ring_secret, sizeof(bpf->bss->ring_secret), GRND_INSECURE) < 0)
		return tracer_error_create(errno, "get random bytes");
	return NULL;
}

static struct tracer_error *map_rings(const struct bpf_map *map, size_t size,
				      struct bpf_ring *rings)
{
	uint32_t count = bpf_map__max_entries(map);
	char *memory = mmap(NULL, count * ring_stride(size), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(map), 0);
	if (memory == MAP_FAILED)
		return tracer_error_create(errno, "map the buffers");
	for (uint32_t i = 0; i < count; i++)
		rings[i] = (struct bpf_ring){ (void *)(memory + i * ring_stride(size)), size - 1 };
	return NULL;
}

static int ignore_ring(void *arg, void *data, size_t size)
{
	return 0;
}

struct tracer_error *bpf_rings_map(struct collector *collector)
{
	struct tracer_bpf *bpf = collector->bpf;
	collector->cpu_rings = calloc(collector->cpu_count, sizeof(*collector->cpu_rings));
	if (!collector->cpu_rings)
		return tracer_error_nomem();
	TRY(map_rings(bpf->maps.cpu_rings, collector->buffer_size, collector->cpu_rings));
	TRY(map_rings(bpf->maps.process_ring, PROCESS_RING_SIZE, &collector->process_ring));
	collector->doorbell =
		ring_buffer__new(bpf_map__fd(bpf->maps.doorbell), ignore_ring, NULL, NULL);
	if (!collector->doorbell)
		return tracer_error_create(errno, "map the doorbell");
	return collector_watch(collector, bpf_map__fd(bpf->maps.doorbell));
}

bool bpf_ring_drain(struct collector *collector, struct bpf_ring *ring)
{
	struct ring_header *header = ring->header;
	const char *data = (const char *)(header + 1);
	uint64_t secret = collector->bpf->bss->ring_secret;
	uint64_t head = __atomic_load_n(&header->head, __ATOMIC_ACQUIRE), tail = header->tail;
	uint64_t released = tail;
	while (tail != head) {
		const struct ring_slot *slot = (const void *)(data + (tail & ring->mask));
		uint64_t slot_size =
			__atomic_load_n(&slot->seal, __ATOMIC_ACQUIRE) ^ ring_seal(secret, tail, 0);
		if (slot_size >> RING_SEAL_SIZE_BITS)
			break;
		size_t size = MIN(slot->record.size, slot_size - sizeof(slot->seal));
		if (size >= sizeof(slot->record)) {
			struct record *record = queue_reserve(&collector->queue, ALIGN_UP(size, 8));
			if (!record)
				break;
			/* The padding is stale bytes of this recording; it reaches no file. */
			memcpy(record, &slot->record, ALIGN_UP(size, 8));
			record->size = (uint32_t)ALIGN_UP(size, 8);
			ring->last_time = slot->record.time;
			if (ring == &collector->process_ring)
				targets_observe(collector, record);
		}
		tail += slot_size;
		/* Each store takes the cache line from the producer, so they are few. */
		if (tail - released > ring->mask / 8)
			__atomic_store_n(&header->tail, released = tail, __ATOMIC_RELEASE);
	}
	if (tail != released)
		__atomic_store_n(&header->tail, tail, __ATOMIC_RELEASE);
	return tail == head;
}

/* NULL for the pieces of a stack: that stack is then marked as cut. */
static const char *kind_label(unsigned kind)
{
	static const struct {
		unsigned first;
		const char *label;
	} ranges[] = {
		{ RAW_INSN_FIRST, "insn" },   { RAW_PT_FIRST, "pt" },
		{ RAW_HEAP_FIRST, "heap" },   { RAW_CALL_FIRST, "call" },
		{ RAW_SCHED_FIRST, "sched" }, { RAW_SYSCALL_FIRST, "syscall" },
		{ RAW_STACK_FIRST, NULL },    { RAW_TRACEPOINT, "tracepoint" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (kind >= ranges[i].first)
			return ranges[i].label;
	return event_kinds[kind].name;
}

void bpf_rings_count_losses(struct collector *collector)
{
	for (unsigned kind = 0; kind < RECORD_KIND_LIMIT; kind++) {
		uint64_t total =
			__atomic_load_n(&collector->bpf->bss->lost_records[kind], __ATOMIC_RELAXED);
		if (total == collector->lost_records[kind])
			continue;
		const char *label = kind_label(kind);
		if (label)
			collector_lost(collector, label, BUFFER_FULL_CURE,
				       total - collector->lost_records[kind]);
		collector->lost_records[kind] = total;
	}
}
