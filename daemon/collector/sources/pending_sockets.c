/* At the end and before a snapshot: the sockets on which somebody is waiting for an answer. */
#include "collector/collector.h"
#include "collector/sources/sched.h"
#include "tracer.skel.h"

#define SOCKET_LIMIT 1024
/* So that they fill a small part of a ring: their two records take some 250 bytes. */
#define BUFFER_PER_SOCKET (2 * KIB)

static struct tracer_error *pending_prepare(struct collector *collector, void *state, bool *active)
{
	if ((*active = sched_takes_wait_stacks(collector_recording(collector))))
		bpf_program__set_autoload(collector_bpf(collector)->progs.find_pending_sockets,
					  true);
	return NULL;
}

static void pending_find(struct collector *collector, void *state)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	struct timespec tick = { 0 };
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	bpf->bss->pending_tick_ns = nanoseconds_of(tick);
	bpf->bss->pending_sockets_left =
		(int64_t)MIN(collector_buffer_size(collector) / BUFFER_PER_SOCKET, SOCKET_LIMIT);
	struct tracer_error *err =
		collector_iterate_known(collector, bpf->progs.find_pending_sockets);
	if (err)
		collector_warn(collector, "connections that await an answer are not known: %s",
			       tracer_error_message(err));
	tracer_error_destroy(err);
}

static const struct source_ops pending_source = {
	.name = "pending sockets",
	.prepare = pending_prepare,
	.flush = pending_find,
	.stop = pending_find,
};
REGISTER(sources, pending_source);
