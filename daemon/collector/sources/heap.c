/* -e heap: attaches uprobes to allocators, and serves the hooks that targets have inside them. */
#include "collector/probes/hook_trap.h"
#include "collector/probes/pacer.h"
#include "shared/heap_request.h"
#include "sys/memfd.h"
#include "sys/procfs.h"
#include "tracer.skel.h"
#include "wire/heap_probes.h"
#include "wire/user_ring.h"

#define SAMPLED_BLOCK_LIMIT (1 << 18)
#define RUNTIME_WAIT_NS (2 * SEC) /* For the writer to recognise a Go program. */
#define BUSY_ROUND_NS (4 * MSEC)
#define NO_ALLOCATOR                                                               \
	"-e heap found no malloc to follow: the program is 32-bit, is static and " \
	"stripped, or ended before its allocator was probed"

struct heap_source {
	struct probes *probes;
	struct pacer *pacer; /* NULL if the cost of traps is not bounded. */
	bool in_gap, told_of_windows;
	struct hook_trap trap;
	int agent_trap;	   /* Or -1. */
	uint32_t left_out; /* Atomic. The last process that another recording's agent has. */
	bool told_of_left_out;
	VEC(uint32_t) earlier; /* Processes that were running before the attach. */
	bool attached, told_of_gap, judged;
};

static bool has_agent(const struct heap_source *heap, uint32_t pid)
{
	return heap->agent_trap >= 0 && memfd_is_mapped_by(heap->agent_trap, pid);
}

/* Uprobes on an allocator would hide calls from another recording's agent, and it from them. */
static bool gets_no_uprobes(void *state, uint32_t pid)
{
	struct heap_source *heap = state;
	if (has_agent(heap, pid))
		return true;
	bool taken = hook_trap_serves_agent_in(pid);
	if (taken)
		__atomic_store_n(&heap->left_out, pid, __ATOMIC_RELAXED);
	return taken;
}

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
	}
	heap->agent_trap = heap_request_trap(recording);
	if (heap_request_preloads(recording))
		return NULL;

	struct tracer_bpf *bpf = collector_bpf(collector);
	bpf->rodata->heap_interval = heap_request_interval(recording);
	bpf->rodata->heap_bounded = heap_request_overhead(recording) != HEAP_UNBOUNDED;
	bpf->bss->heap_window = 1;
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
		.skips = gets_no_uprobes,
		.arg = heap,
	};
	return probes_create(collector, &spec, &heap->probes);
}

static struct tracer_error *heap_start(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	if (!heap->probes)
		return NULL;
	probes_start(heap->probes);
	struct tracer_bpf *bpf = collector_bpf(collector);
	const struct pacer_spec spec = { heap->probes,
					 heap_request_overhead(collector_recording(collector)),
					 &bpf->bss->heap_cost_ns, &bpf->bss->heap_window };
	return spec.percent == HEAP_UNBOUNDED ? NULL : pacer_create(collector, &spec, &heap->pacer);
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

static void prior_memory_send(struct collector *collector, uint32_t pid, bool by_agent)
{
	uint64_t kib =
		(uint64_t)procfs_status_id(pid, "RssAnon", 0) + procfs_status_id(pid, "VmSwap", 0);
	struct heap_record *record =
		kib ? (void *)collector_reserve(collector, RAW_HEAP_START, sizeof(record->value))
		    : NULL;
	if (!record)
		return;
	record->header.pid = record->header.tid = pid;
	record->value = kib * KIB | (by_agent ? HEAP_START_BY_AGENT : 0);
}

static struct tracer_error *agent_start(struct collector *collector, struct heap_source *heap)
{
	TRY(hook_trap_attach_everywhere(
		&heap->trap, collector, heap->agent_trap,
		bpf_program__fd(collector_bpf(collector)->progs.heap_trap)));
	const uint32_t open = 0;
	if (pwrite(heap_request_ring(collector_recording(collector)), &open, sizeof(open),
		   offsetof(struct user_ring, closed)) < 0)
		return tracer_error_create(errno, "open the agent's ring");
	return NULL;
}

static void left_out_tell(struct collector *collector, struct heap_source *heap)
{
	uint32_t pid = __atomic_load_n(&heap->left_out, __ATOMIC_RELAXED);
	if (!pid || heap->told_of_left_out)
		return;
	heap->told_of_left_out = true;
	collector_warn(collector,
		       "the heap of pid %u is left out: another recording has the agent in it, "
		       "which traps would disturb; a plain -p can share the agent",
		       pid);
}

static struct tracer_error *heap_attached(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	heap->attached = true;
	if (!heap->probes)
		return hook_trap_attach_everywhere(
			&heap->trap, collector, heap_request_ring(collector_recording(collector)),
			bpf_program__fd(collector_bpf(collector)->progs.heap_trap));
	TRY(probes_settle(heap->probes));
	left_out_tell(collector, heap);
	vec_for_each(&heap->earlier, pid)
		prior_memory_send(collector, *pid, has_agent(heap, *pid));
	return heap->agent_trap < 0 ? NULL : agent_start(collector, heap);
}

static void edge_send(struct collector *collector, void *arg, uint32_t pid, uint32_t tid)
{
	const struct heap_source *heap = arg;
	/* Without the edge, the writer would trust blocks whose frees are missed. */
	struct heap_edge_record *edge = (void *)collector_reserve_wait(
		collector, RAW_HEAP_EDGE, sizeof(*edge) - sizeof(edge->header));
	if (!edge) {
		collector_lost(collector, "heap", BUFFER_FULL_CURE, 1);
		return;
	}
	clockid_t clock;
	struct timespec used;
	bool alive = !clock_getcpuclockid((pid_t)pid, &clock) && !clock_gettime(clock, &used);
	edge->header.pid = pid;
	edge->header.tid = tid;
	edge->opens = !heap->in_gap;
	edge->cpu_ns = alive ? nanoseconds_of(used) : 0;
}

static void windows_follow(struct collector *collector, struct heap_source *heap)
{
	bool open = pacer_is_open(heap->pacer);
	if (open != heap->in_gap || !heap->attached || collector_stop_time(collector) != UINT64_MAX)
		return;
	heap->in_gap = !open;
	collector_each_process(collector, edge_send, heap);
	if (heap->told_of_windows)
		return;
	heap->told_of_windows = true;
	collector_warn(
		collector,
		"traps on every malloc and free would take over %u%% of the time, so they are "
		"set only for moments; --heap-overhead %d keeps them, at any cost",
		heap_request_overhead(collector_recording(collector)), HEAP_UNBOUNDED);
}

/* The writer reads Go's heap by itself. */
static void allocator_judge(struct collector *collector, struct heap_source *heap)
{
	if (heap->probes && !heap->judged && !probes_exist(heap->probes) && heap->agent_trap < 0 &&
	    !heap->told_of_left_out &&
	    !__atomic_load_n(&collector_bpf(collector)->bss->go_plans_exist, __ATOMIC_RELAXED))
		collector_warn(collector, NO_ALLOCATOR);
	heap->judged = true;
}

static struct tracer_error *heap_drain(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	if (!heap->probes)
		return NULL;
	probes_drain(heap->probes);
	if (heap->attached && heap->earlier.count &&
	    now_ns() > collector_start_time(collector) + RUNTIME_WAIT_NS)
		allocator_judge(collector, heap);
	left_out_tell(collector, heap);
	if (heap->pacer)
		windows_follow(collector, heap);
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
	allocator_judge(collector, state);
}

static void heap_deinit(struct collector *collector, void *state)
{
	struct heap_source *heap = state;
	pacer_destroy(heap->pacer);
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
