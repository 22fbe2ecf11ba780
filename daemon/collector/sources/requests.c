/* -e requests: has the bytes of the targets' sockets copied, for the writer to find requests in. */
#include "collector/collector.h"
#include "syscall/table.h"
#include "tracer.skel.h"

struct requests_source {
	uint64_t io_uring_calls; /* Those that have been reported. */
};

static const struct {
	const char *name;
	struct transfer_rule rule;
} calls[] = {
	{ "read", { TRANSFER_BUFFER } },
	{ "write", { TRANSFER_BUFFER, .sends = true } },
	{ "recvfrom", { TRANSFER_ADDRESSED_BUFFER, .flags_arg = 4 } },
	{ "sendto", { TRANSFER_ADDRESSED_BUFFER, .sends = true } },
	{ "readv", { TRANSFER_VECTORS } },
	{ "writev", { TRANSFER_VECTORS, .sends = true } },
	{ "preadv2", { TRANSFER_VECTORS } },
	{ "pwritev2", { TRANSFER_VECTORS, .sends = true } },
	{ "recvmsg", { TRANSFER_MESSAGE, .flags_arg = 3 } },
	{ "sendmsg", { TRANSFER_MESSAGE, .sends = true } },
	{ "recvmmsg", { TRANSFER_MESSAGES, .flags_arg = 4 } },
	{ "sendmmsg", { TRANSFER_MESSAGES, .sends = true } },
	{ "sendfile", { TRANSFER_FILE, .sends = true } },
	{ "splice", { TRANSFER_SPLICE, .sends = true } },
	{ "shutdown", { TRANSFER_SHUTDOWN } },
	{ "close", { TRANSFER_CLOSE } },
	{ "io_uring_enter", { TRANSFER_IO_URING } },
	{ "poll", { TRANSFER_POLL } },
	{ "ppoll", { TRANSFER_POLL } },
	{ "select", { TRANSFER_POLL } },
	{ "pselect6", { TRANSFER_POLL } },
	{ "epoll_wait", { TRANSFER_POLL } },
	{ "epoll_pwait", { TRANSFER_POLL } },
	{ "epoll_pwait2", { TRANSFER_POLL } },
};

static struct tracer_error *requests_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	if (!(*active = recording_wants(collector_recording(collector), "requests")))
		return NULL;
	bpf->rodata->transfers_wanted = true;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		int nr = syscall_number(calls[i].name, false);
		if (nr >= 0)
			bpf->rodata->transfer_rules[nr] = calls[i].rule;
	}
	if (collector_has_tracepoint(collector, "sk_data_ready"))
		bpf_program__set_autoload(bpf->progs.on_data_ready, true);
	else if (collector_has_tracepoint(collector, "tcp_probe"))
		bpf_program__set_autoload(bpf->progs.on_tcp_segment, true);
	return NULL;
}

static struct tracer_error *requests_drain(struct collector *collector, void *state)
{
	struct requests_source *source = state;
	uint64_t total =
		__atomic_load_n(&collector_bpf(collector)->bss->io_uring_calls, __ATOMIC_RELAXED);
	struct tracer_event event = {
		.time = now_ns(),
		.kind = EVENT_unfollowed,
		.cpu = TRACER_NO_CPU,
		.unfollowed = { UNFOLLOWED_IO_URING, total - source->io_uring_calls },
	};
	if (event.unfollowed.count && collector_emit(collector, &event, false))
		source->io_uring_calls = total;
	return NULL;
}

static const struct source_ops requests_source = {
	.name = "requests",
	.state_size = sizeof(struct requests_source),
	.prepare = requests_prepare,
	.drain = requests_drain,
};
REGISTER(sources, requests_source);
