/* Gives the events of causes outside the process their files, cgroups and peers. */
#include <arpa/inet.h>

#include "base/buf.h"
#include "shared/record.h"
#include "wire/outside_records.h"
#include "writer/modules/files.h"

/* TCP's first timeout, and so the least that a SYN waits. */
#define SYN_TIMEOUT SEC

struct outside {
	uint64_t tick_ns;
	struct map faulting; /* The tids that have waited for I/O outside a system call. */
};

static void take_named(struct writer *writer, void *state, const struct record *record)
{
	struct tracer_event event;
	if (!writer_convert(writer, record, &event))
		return;
	const __u64 *fields = (const void *)(record + 1);
	event.fields[0] = files_string(writer, fields[record_layout(record->kind)->field_count]);
	writer_emit(writer, &event);
}

static void take_tcp_retry(struct writer *writer, void *state, const struct record *header)
{
	const struct raw_tcp_retry *record = (const void *)header;
	/* It may have been dropped since it used the socket. */
	if (!model_process(writer_model(writer), header->pid))
		return;
	char address[INET6_ADDRSTRLEN] = "", peer[sizeof(address) + sizeof("[]:65535")];
	inet_ntop(record->family, record->address, address, sizeof(address));
	snprintf(peer, sizeof(peer), record->family == AF_INET6 ? "[%s]:%u" : "%s:%u", address,
		 ntohs(record->port));
	uint64_t timeout_ns = record->timeout_ticks * ((struct outside *)state)->tick_ns;
	if (record->probe_us)
		timeout_ns = MIN(timeout_ns, record->probe_us * USEC);
	struct tracer_event event = { 0 };
	event_from_header(header, EVENT_tcp_retry, &event);
	event.tcp_retry = (struct event_tcp_retry){
		.peer = encoder_string(writer_encoder(writer), bytes_of_string(peer)),
		.thread = record->thread,
		.connecting = record->connecting,
		.timeout_ns = record->restored ? SYN_TIMEOUT : timeout_ns,
		.error = record->error,
	};
	writer_emit(writer, &event);
}

static void page_in_emit(struct writer *writer, const struct tracer_event *fault)
{
	const struct mapping *mapping = process_mapping(fault->task->process, fault->fault.addr);
	if (!mapping)
		return;
	struct tracer_event event = *fault;
	event.kind = EVENT_page_in;
	event.page_in.file =
		encoder_string(writer_encoder(writer), bytes_of_string(mapping->object->path));
	writer_emit(writer, &event);
}

/* A fault's event comes once the page is there, so it is the next after the fault's waits. */
static bool faults_follow(struct writer *writer, void *state, struct tracer_event *event)
{
	struct map *faulting = &((struct outside *)state)->faulting;
	if (event->kind == EVENT_switch_out) {
		/* Without memory for this, the wait only lacks its file. */
		if (event->switch_out.waits_for & WAITS_FOR_IO && !event->switch_out.syscall)
			map_insert(faulting, event->tid);
	} else if (event->task && map_find(faulting, event->tid)) {
		map_remove(faulting, event->tid);
		if (event->kind == EVENT_fault)
			page_in_emit(writer, event);
	}
	return true;
}

static struct tracer_error *outside_init(struct writer *writer, void *state, bool *active)
{
	if (!(*active = recording_wants(writer_recording(writer), "sched")))
		return NULL;
	struct timespec tick = { 0 };
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	((struct outside *)state)->tick_ns = nanoseconds_of(tick);

	static const unsigned named[] = { EVENT_throttle, EVENT_reclaim, EVENT_oom_kill,
					  EVENT_accept_queue, EVENT_pending_socket };
	for (size_t i = 0; i < ARRAY_SIZE(named); i++)
		writer_handle(writer, named[i], take_named, state);
	writer_handle(writer, RAW_TCP_RETRY, take_tcp_retry, state);
	if (recording_wants(writer_recording(writer), "faults"))
		writer_observe(writer,
			       KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_fault) |
				       KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop),
			       faults_follow, state);
	return NULL;
}

static void outside_deinit(struct writer *writer, void *state)
{
	map_deinit(&((struct outside *)state)->faulting);
}

static const struct module_ops outside_module = {
	.name = "outside",
	.state_size = sizeof(struct outside),
	.init = outside_init,
	.deinit = outside_deinit,
};
REGISTER(modules, outside_module);
