/* Chooses the hook at which a wait's user stack is taken; bpf/wait_end.bpf.c has them. */
#include <bpf/bpf.h>
#include <sys/mman.h>

#include "collector/collector.h"
#include "collector/perf_ring.h"
#include "collector/sources/sched.h"
#include "tracer.skel.h"

#define EVENT_RING_SIZE (2 * (size_t)getpagesize())

struct wait_end {
	void **rings; /* By CPU. An event without one drops what is written, and wakes nobody. */
};

static struct tracer_error *wait_end_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	const struct recording *recording = collector_recording(collector);
	if (!sched_takes_wait_stacks(recording) || recording_wants(recording, "syscalls") ||
	    recording_wants(recording, "mmap"))
		return NULL;
	/* A real-time kernel leaves such work to a thread, and raises no interrupt for it. */
	bool interrupts = collector_has_tracepoint(collector, "irq_work_entry") &&
			  access("/sys/kernel/realtime", F_OK) < 0;
	struct bpf_program *program = collector_has_tracepoint(collector, "sched_exit_tp")
					      ? bpf->progs.on_wait_scheduled
				      : interrupts ? bpf->progs.on_wait_interrupt
						   : bpf->progs.on_wait_exit;
	bpf_program__set_autoload(program, true);
	*active = bpf->rodata->waits_end_in_interrupt = program == bpf->progs.on_wait_interrupt;
	return NULL;
}

static void ring_unmap(struct wait_end *end, uint32_t cpu)
{
	if (end->rings[cpu])
		munmap(take_ptr(end->rings[cpu]), EVENT_RING_SIZE);
}

/* The kernel wakes an event's readers from an interrupt that it sends to its own CPU. */
static struct tracer_error *event_open(struct collector *collector, struct wait_end *end,
				       uint32_t cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
		.wakeup_events = 1,
	};
	ring_unmap(end, cpu);
	scoped_fd fd = perf_open(&attr, -1, (int)cpu, -1);
	/* Read-only, the ring overwrites itself and needs no draining. */
	void *ring =
		fd < 0 ? MAP_FAILED : mmap(NULL, EVENT_RING_SIZE, PROT_READ, MAP_SHARED, fd, 0);
	if (ring != MAP_FAILED)
		end->rings[cpu] = ring;
	int map = bpf_map__fd(collector_bpf(collector)->maps.self_interrupts);
	if (ring == MAP_FAILED || bpf_map_update_elem(map, &cpu, &fd, BPF_ANY) < 0)
		return tracer_error_create(errno, "prepare the stacks of waits on CPU %u", cpu);
	return NULL;
}

static struct tracer_error *wait_end_start(struct collector *collector, void *state)
{
	struct wait_end *end = state;
	if (!(end->rings = calloc(collector_cpu_count(collector), sizeof(*end->rings))))
		return tracer_error_nomem();
	for (uint32_t cpu = 0; cpu < collector_cpu_count(collector); cpu++)
		if (collector_cpu_is_online(collector, cpu))
			TRY(event_open(collector, end, cpu));
	return NULL;
}

static void wait_end_cpu_online(struct collector *collector, void *state, uint32_t cpu)
{
	struct tracer_error *err = event_open(collector, state, cpu);
	if (err)
		collector_warn(collector, "%s", tracer_error_message(err));
	tracer_error_destroy(err);
}

static void wait_end_deinit(struct collector *collector, void *state)
{
	struct wait_end *end = state;
	for (uint32_t cpu = 0; end->rings && cpu < collector_cpu_count(collector); cpu++)
		ring_unmap(end, cpu);
	free(end->rings);
}

static const struct source_ops wait_end_source = {
	.name = "wait_end",
	.state_size = sizeof(struct wait_end),
	.prepare = wait_end_prepare,
	.start = wait_end_start,
	.cpu_online = wait_end_cpu_online,
	.deinit = wait_end_deinit,
};
REGISTER(sources, wait_end_source);
