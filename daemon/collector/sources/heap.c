/* -e heap: attaches uprobes to allocators, or paces the reading of the preload library's ring. */
#include "collector/probes/hook_trap.h"
#include "collector/probes/probes.h"
#include "shared/heap_request.h"
#include "sys/procfs.h"
#include "tracer.skel.h"
#include "wire/heap_probes.h"

#define SAMPLED_BLOCK_LIMIT (1 << 18)
#define BUSY_ROUND_NS (4 * MSEC)
#define NO_ALLOCATOR                                                               \
	"-e heap found no malloc to follow: the program is 32-bit, is static and " \
	"stripped, or ended before its allocator was probed"

struct heap_source {
	struct probes *probes;
	struct hook_trap trap;
	VEC(uint32_t) earlier; /* Processes that were running before the attach. */
	bool attached, told_of_gap;
};

static struct tracer_error *heap_prepare(struct collector *collector, void *state, bool *active)
{
	struct heap_source *heap = state;
	const struct recording *recording = collector_recording(collector);
	*active = recording_wants(recording, "heap");
	if (!*active)
		return NULL;
	if (heap_request_ring(recording) >= 0) {
		/* A producer has no descriptor to wake anyone with. */
		if (heap_request_interval(recording) < HEAP_BUSY_INTERVAL)
			collector_hasten(collector, BUSY_ROUND_NS);
		bpf_program__set_autoload(collector_bpf(collector)->progs.heap_trap, true);
		return NULL;
	}

	struct tracer_bpf *bpf = collector_bpf(collector);
	bpf->rodata->heap_interval = heap_request_interval(recording);
	bpf_map__set_max_entries(bpf->maps.heap_sampled, SAMPLED_BLOCK_LIMIT);
	const struct probe_spec spec = {
		.name = HEAP_CHANNEL,
		.programs = {
			[HEAP_PROGRAM_FREE] = { bpf->progs.heap_free },
			[HEAP_PROGRAM_RETURN] = { bpf->progs.heap_return, .on_return = true },
			[HEAP_PROGRAM_NEW_RETURN] = { bpf->progs.heap_new_return },
			[HEAP_PROGRAM_ENTER] = { bpf->progs.heap_enter },
		},
		.strict = true,
	};
	return probes_create(collector, &spec, &heap->probes);
}

static struct tracer_error *heap_start(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	if (heap->probes)
		probes_start(heap->probes);
	return NULL;
}

static void heap_observe(struct collector *collector, void *state, const struct tracer_event *event)
{
	struct heap_source *heap = state;
	/* Until its exec, a command's process is still tracectl. */
	bool ours = !heap->attached && recording_flag(collector_recording(collector), "from_exec");
	if (!heap->probes || ours)
		return;
	probes_observe(heap->probes, event);
	if (!heap->attached && event->kind == EVENT_thread && event->pid == event->tid &&
	    !vec_push(&heap->earlier, event->pid))
		collector_lost(collector, "heap_start", "the daemon ran out of memory", 1);
}

static void prior_memory_send(struct collector *collector, uint32_t pid)
{
	uint64_t kib =
		(uint64_t)procfs_status_id(pid, "RssAnon", 0) + procfs_status_id(pid, "VmSwap", 0);
	struct heap_record *record =
		kib ? (void *)collector_reserve(collector, RAW_HEAP_START, sizeof(record->value))
		    : NULL;
	if (!record)
		return;
	record->header.pid = record->header.tid = pid;
	record->value = kib * KIB;
}

static struct tracer_error *heap_attached(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	heap->attached = true;
	if (!heap->probes)
		return hook_trap_attach(&heap->trap, collector,
					heap_request_ring(collector_recording(collector)),
					bpf_program__fd(collector_bpf(collector)->progs.heap_trap));
	TRY(probes_settle(heap->probes));
	if (!probes_exist(heap->probes) && heap->earlier.count)
		collector_warn(collector, NO_ALLOCATOR);
	vec_for_each(&heap->earlier, pid)
		prior_memory_send(collector, *pid);
	return NULL;
}

static struct tracer_error *heap_drain(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	if (!heap->probes)
		return NULL;
	probes_drain(heap->probes);
	if (heap->told_of_gap || !probes_came_late(heap->probes))
		return NULL;
	heap->told_of_gap = true;
	collector_warn(collector, "a new program or library is probed some milliseconds after it "
				  "appears, and what it allocates until then is not counted; "
				  "a command that is run with the preload library has no such gap");
	return NULL;
}

/* A command's allocator may be in a library that has yet to be loaded, so it is judged last. */
static void heap_stop(struct collector *collector, void *state)
{
	const struct heap_source *heap = state;
	if (heap->probes && !probes_exist(heap->probes) && !heap->earlier.count)
		collector_warn(collector, NO_ALLOCATOR);
}

static void heap_deinit(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	probes_destroy(heap->probes);
	hook_trap_deinit(&heap->trap);
	vec_deinit(&heap->earlier);
}

static const struct source_ops heap_source = {
	.name = "heap",
	.state_size = sizeof(struct heap_source),
	.prepare = heap_prepare,
	.start = heap_start,
	.observe = heap_observe,
	.attached = heap_attached,
	.drain = heap_drain,
	.stop = heap_stop,
	.deinit = heap_deinit,
};
REGISTER(sources, heap_source);
