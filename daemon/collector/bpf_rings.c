/* The collector's side of bpf/ring.h. */
#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/parse.h"
#include "collector/bpf_options.h"
#include "collector/loader.h"
#include "collector/state.h"
#include "tracer.skel.h"

static size_t ring_stride(size_t size)
{
	return sizeof(struct ring_header) + size + RING_SLOT_LIMIT;
}

/* A CPU that comes online later shares another's ring, since any CPU may reserve in any. */
static uint32_t rings_assign(const struct collector *collector, __u16 *ring_of_cpu)
{
	uint32_t count = 0, late = 0;
	for (uint32_t cpu = 0; cpu < CPU_LIMIT; cpu++)
		ring_of_cpu[cpu] =
			collector->chosen[cpu] && collector->online[cpu] ? (__u16)count++ : NO_RING;
	count = MAX(count, 1);
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++)
		if (collector->chosen[cpu] && !collector->online[cpu])
			ring_of_cpu[cpu] = (__u16)(late++ % count);
	return count;
}

/* As struct ring_map of bpf/ring.h. Gives a descriptor or -errno. */
static int rings_create(const char *name, size_t size, uint32_t count)
{
	BPF_OPTIONS(bpf_map_create_opts, options);
	options.map_flags = BPF_F_MMAPABLE;
	return bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t),
			      (uint32_t)ring_stride(size), count, &options);
}

static void *allocation_main(void *arg)
{
	struct collector *collector = arg;
	struct ring_allocation *allocation = &collector->ring_allocation;
	allocation->cpu_rings =
		rings_create("cpu_rings", collector->buffer_size, collector->ring_count);
	allocation->process_ring = rings_create("process_ring", PROCESS_RING_SIZE, 1);
	return NULL;
}

struct tracer_error *bpf_rings_allocate(struct collector *collector)
{
	struct ring_allocation *allocation = &collector->ring_allocation;
	collector->ring_count = rings_assign(collector, (__u16[CPU_LIMIT]){ 0 });
	int errnum = pthread_create(&allocation->thread, NULL, allocation_main, collector);
	allocation->is_running = !errnum;
	return errnum ? tracer_error_create(errnum, "start a thread") : NULL;
}

/* Its descriptors are then the caller's. */
static struct ring_allocation allocation_finish(struct collector *collector)
{
	struct ring_allocation *allocation = &collector->ring_allocation;
	if (!allocation->is_running)
		return (struct ring_allocation){ .cpu_rings = -1, .process_ring = -1 };
	pthread_join(allocation->thread, NULL);
	allocation->is_running = false;
	return *allocation;
}

static struct tracer_error *map_adopt(struct bpf_map *map, int fd)
{
	int result = fd < 0 ? fd : bpf_map__reuse_fd(map, fd);
	return result < 0 ? loader_error(-result) : NULL;
}

struct tracer_error *bpf_rings_adopt(struct collector *collector)
{
	struct tracer_bpf *bpf = collector->bpf;
	struct ring_allocation allocation = allocation_finish(collector);
	scoped_fd cpu_rings = allocation.cpu_rings;
	scoped_fd process_ring = allocation.process_ring;
	TRY(map_adopt(bpf->maps.cpu_rings, cpu_rings));
	TRY(map_adopt(bpf->maps.process_ring, process_ring));
	bpf->rodata->settings.ring_mask = collector->buffer_size - 1;
	rings_assign(collector, bpf->rodata->settings.ring_of_cpu);
	if (getrandom(&bpf->bss->ring_secret, sizeof(bpf->bss->ring_secret), GRND_INSECURE) < 0)
		return tracer_error_create(errno, "get random bytes");
	return NULL;
}

static struct tracer_error *map_rings(const struct bpf_map *map, size_t size, uint64_t secret,
				      struct bpf_ring *rings)
{
	uint32_t count = bpf_map__max_entries(map);
	char *memory = mmap(NULL, count * ring_stride(size), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(map), 0);
	if (memory == MAP_FAILED)
		return tracer_error_create(errno, "map the buffers");
	for (uint32_t i = 0; i < count; i++)
		rings[i] = (struct bpf_ring){ (void *)(memory + i * ring_stride(size)), size - 1,
					      secret };
	return NULL;
}

static int ignore_ring(void *arg, void *data, size_t size)
{
	return 0;
}

static struct tracer_error *start_cpu_drain(struct collector *collector)
{
	const char *chosen = getenv("TRACER_DRAIN_THREADS");
	uint64_t threads = cpu_drain_threads_for(collector->ring_count);
	struct tracer_error *err = chosen ? parse_number(chosen, &threads) : NULL;
	if (err)
		return tracer_error_wrap(err, "TRACER_DRAIN_THREADS");
	cpu_drain_init(&collector->cpu_drain, collector->cpu_rings, collector->ring_count,
		       &collector->queue, (uint32_t)MIN(threads, UINT32_MAX));
	return NULL;
}

struct tracer_error *bpf_rings_map(struct collector *collector)
{
	struct tracer_bpf *bpf = collector->bpf;
	collector->cpu_rings = calloc(collector->ring_count, sizeof(*collector->cpu_rings));
	if (!collector->cpu_rings)
		return tracer_error_nomem();
	uint64_t secret = bpf->bss->ring_secret;
	TRY(map_rings(bpf->maps.cpu_rings, collector->buffer_size, secret, collector->cpu_rings));
	TRY(map_rings(bpf->maps.process_ring, PROCESS_RING_SIZE, secret, &collector->process_ring));
	TRY(start_cpu_drain(collector));
	collector->doorbell =
		ring_buffer__new(bpf_map__fd(bpf->maps.doorbell), ignore_ring, NULL, NULL);
	if (!collector->doorbell)
		return tracer_error_create(errno, "map the doorbell");
	return collector_watch(collector, bpf_map__fd(bpf->maps.doorbell));
}

void bpf_rings_deinit(struct collector *collector)
{
	struct ring_allocation unused = allocation_finish(collector);
	close_if_open(&unused.cpu_rings);
	close_if_open(&unused.process_ring);
	cpu_drain_deinit(&collector->cpu_drain);
	ring_buffer__free(take_ptr(collector->doorbell));
	free(collector->cpu_rings);
}

bool process_ring_drain(struct collector *collector)
{
	struct ring_reading reading = ring_reading_begin(&collector->process_ring);
	for (; ring_reading_peek(&reading); ring_reading_advance(&reading)) {
		if (!reading.size)
			continue;
		struct record *record = queue_reserve(&collector->queue, reading.size);
		if (!record)
			break;
		ring_reading_copy(&reading, record);
		targets_observe(collector, record);
	}
	ring_reading_end(&reading);
	return collector->process_ring.emptied;
}

/* NULL for the pieces of a stack: that stack is then marked as cut. */
static const char *kind_label(unsigned kind)
{
	static const struct {
		unsigned first;
		const char *label;
	} ranges[] = {
		{ RAW_USDT_FIRST, "usdt" },	  { RAW_WINDOW_FIRST, "heap" },
		{ RAW_REQUEST_FIRST, "request" }, { RAW_RUNTIME_FIRST, NULL },
		{ RAW_INSN_FIRST, "insn" },	  { RAW_PT_FIRST, "pt" },
		{ RAW_HEAP_FIRST, "heap" },	  { RAW_CALL_FIRST, "call" },
		{ RAW_SCHED_FIRST, "sched" },	  { RAW_SYSCALL_FIRST, "syscall" },
		{ RAW_STACK_FIRST, NULL },	  { RAW_TRACEPOINT, "tracepoint" },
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
