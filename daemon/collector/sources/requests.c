/* -e requests: has the bytes of the targets' sockets copied, for the writer to find requests in. */
#include "collector/collector.h"
#include "syscall/table.h"
#include "tracer.skel.h"

struct requests_source {
	uint64_t reported[UNFOLLOWED_REASON_COUNT];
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

static void rule_set_32bit(struct tracer_bpf *bpf, const char *name, enum transfer_method method)
{
	int nr = syscall_number(name, true);
	if (nr >= 0)
		bpf->rodata->transfer_rules[nr % SYSCALL_ARCH_SPAN].method = method;
}

static struct tracer_error *requests_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	if (!(*active = recording_wants(collector_recording(collector), "requests")))
		return NULL;
	bpf->rodata->transfers_wanted = true;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		int nr = syscall_number(calls[i].name, false);
		if (nr >= 0)
			bpf->rodata->transfer_rules[nr % SYSCALL_ARCH_SPAN] = calls[i].rule;
		if (calls[i].rule.method < TRANSFER_SPLICE)
			rule_set_32bit(bpf, calls[i].name, TRANSFER_32BIT);
	}
	rule_set_32bit(bpf, "socketcall", TRANSFER_SOCKETCALL);
	if (collector_has_tracepoint(collector, "sk_data_ready"))
		bpf_program__set_autoload(bpf->progs.on_data_ready, true);
	else if (collector_has_tracepoint(collector, "tcp_probe"))
		bpf_program__set_autoload(bpf->progs.on_tcp_segment, true);
	return NULL;
}

static void count_report(struct collector *collector, struct requests_source *source,
			 enum unfollowed_reason reason, const __u64 *counter)
{
	uint64_t total = __atomic_load_n(counter, __ATOMIC_RELAXED);
	struct tracer_event event = {
		.time = now_ns(),
		.kind = EVENT_unfollowed,
		.cpu = TRACER_NO_CPU,
		.unfollowed = { reason, total - source->reported[reason] },
	};
	if (event.unfollowed.count && collector_emit(collector, &event, false))
		source->reported[reason] = total;
}

static struct tracer_error *requests_drain(struct collector *collector, void *state)
{
	const struct tracer_bpf *bpf = collector_bpf(collector);
	count_report(collector, state, UNFOLLOWED_IO_URING, &bpf->bss->io_uring_calls);
	count_report(collector, state, UNFOLLOWED_32BIT, &bpf->bss->socket_calls_32bit);
	return NULL;
}

static const struct source_ops requests_source = {
	.name = "requests",
	.state_size = sizeof(struct requests_source),
	.prepare = requests_prepare,
	.drain = requests_drain,
};
REGISTER(sources, requests_source);
