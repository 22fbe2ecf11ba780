/* -e requests: keeps a flow for each socket of which pieces arrive. No piece is stored. */
#include "writer/modules/requests/flow.h"

#define FLOW_LIMIT 131072

struct requests {
	struct ledger ledger;
	struct request_listener listener;
	uint32_t pieces_missed;	 /* As of the last record. */
	struct map flows;	 /* By key. */
	struct map owners;	 /* By pid: how many flows that process used last. */
	VEC(uint64_t) unsettled; /* Keys. */
};

static void owner_change(struct requests *requests, struct flow *flow, uint32_t pid)
{
	struct map_entry *entry = map_find(&requests->owners, flow->pid);
	if (entry && !--entry->value)
		map_remove(&requests->owners, flow->pid);
	if (pid && (entry = map_insert(&requests->owners, pid)))
		entry->value++;
	flow->pid = pid;
}

static void flow_remove(struct requests *requests, struct flow *flow,
			const struct transfer *transfer)
{
	flow_end(flow, ENDS_SOCKET, requests->pieces_missed, transfer);
	owner_change(requests, flow, 0);
	map_remove(&requests->flows, flow->key);
	flow_destroy(flow);
}

/* Those of one process if pid is set; else those not used since then, whose close was missed. */
static void flows_remove(struct requests *requests, uint32_t pid, uint64_t since,
			 const struct transfer *transfer)
{
	scoped_vec VEC(struct flow *) chosen = { 0 };
	map_for_each(&requests->flows, entry) {
		struct flow *flow = entry->pointer;
		if (pid ? flow->pid == pid : flow->last_used <= since)
			(void)vec_push(&chosen, flow);
	}
	vec_for_each(&chosen, flow) {
		if (!pid)
			conversation_doubt((*flow)->conversation, transfer);
		flow_remove(requests, *flow, transfer);
	}
}

/* Forgets those that have been quiet for longer than the average. */
static void flows_thin_out(struct requests *requests, uint64_t now)
{
	uint64_t mean = 0;
	map_for_each(&requests->flows, entry)
		mean += ((struct flow *)entry->pointer)->last_used / FLOW_LIMIT + 1;
	flows_remove(requests, 0, mean, &(struct transfer){ now, .cpu = TRACER_NO_CPU });
}

static struct flow *flow_for(struct requests *requests, const struct raw_piece *piece)
{
	uint64_t key = piece->origin.session ?: piece->origin.file;
	struct flow *flow = map_get(&requests->flows, key);
	if (flow)
		return flow;
	if (requests->flows.count == FLOW_LIMIT)
		flows_thin_out(requests, piece->header.time);
	if (!(flow = flow_create(&requests->ledger, &requests->listener, piece)))
		return NULL;
	struct map_entry *entry = map_insert(&requests->flows, key);
	if (!entry) {
		flow_destroy(flow);
		return NULL;
	}
	flow->key = key;
	return entry->pointer = flow;
}

/* A session belongs to the first encrypted socket that it is seen with, and that is no other's. */
static void session_link(struct requests *requests, struct flow *session, uint64_t file)
{
	struct flow *socket = map_get(&requests->flows, file);
	if (!socket || !socket->is_opaque)
		return;
	socket->is_opaque = false;
	flow_set_file(session, file);
}

static void take_piece(struct writer *writer, void *state, const struct record *header)
{
	struct requests *requests = state;
	const struct raw_piece *piece = (const void *)header;
	requests->pieces_missed = piece->origin.missed;
	struct flow *flow = flow_for(requests, piece);
	if (!flow)
		return;
	if (flow->pid != header->pid)
		owner_change(requests, flow, header->pid);
	if (piece->origin.session && !flow->file)
		session_link(requests, flow, piece->origin.file);
	flow->last_used = header->time;
	flow_take(flow, piece);
	if (!flow->is_listed && flow_is_unsettled(flow))
		flow->is_listed = vec_push(&requests->unsettled, flow->key);
}

static void take_socket_end(struct writer *writer, void *state, const struct record *header)
{
	struct requests *requests = state;
	const struct raw_socket_end *end = (const void *)header;
	struct flow *flow = map_get(&requests->flows, end->file);
	struct transfer transfer = { header->time, 0, header->pid, header->tid, header->cpu };
	requests->pieces_missed = end->missed;
	if (flow && end->ending & ENDS_SOCKET)
		flow_remove(requests, flow, &transfer);
	else if (flow)
		flow_end(flow, end->ending, end->missed, &transfer);
}

/* A process that ends closes its sockets without a system call. */
static bool see_exit(struct writer *writer, void *state, struct tracer_event *event)
{
	struct requests *requests = state;
	if (event_ends_process(event) && map_find(&requests->owners, event->pid))
		flows_remove(
			requests, event->pid, 0,
			&(struct transfer){ event->time, 0, event->pid, event->tid, event->cpu });
	return true;
}

static void requests_settle(struct requests *requests, uint64_t now)
{
	size_t kept = 0;
	vec_for_each(&requests->unsettled, key) {
		struct flow *flow = map_get(&requests->flows, *key);
		if (flow && (flow->is_listed = flow_settle(flow, now)))
			requests->unsettled.items[kept++] = *key;
	}
	requests->unsettled.count = kept;
}

static void requests_poll(struct writer *writer, void *state)
{
	struct requests *requests = state;
	requests_settle(requests, writer_time(writer));
	ledger_flush(&requests->ledger);
}

static void requests_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	ledger_checkpoint(&((struct requests *)state)->ledger, time);
}

static void requests_finish(struct writer *writer, void *state, uint64_t time)
{
	struct requests *requests = state;
	requests_settle(requests, UINT64_MAX);
	map_for_each(&requests->flows, entry)
		flow_conclude(entry->pointer);
	ledger_flush(&requests->ledger);
}

static struct tracer_error *requests_init(struct writer *writer, void *state, bool *active)
{
	struct requests *requests = state;
	if (!(*active = recording_wants(writer_recording(writer), "requests")))
		return NULL;
	requests->ledger.writer = writer;
	requests->listener = flow_listener;
	requests->listener.paths = &requests->ledger.paths;
	writer_handle(writer, RAW_PIECE, take_piece, state);
	writer_handle(writer, RAW_SOCKET_END, take_socket_end, state);
	writer_observe(writer, KIND_BIT(EVENT_exit), see_exit, state);
	return NULL;
}

static void requests_deinit(struct writer *writer, void *state)
{
	struct requests *requests = state;
	map_for_each(&requests->flows, entry)
		flow_destroy(entry->pointer);
	map_deinit(&requests->flows);
	map_deinit(&requests->owners);
	vec_deinit(&requests->unsettled);
	ledger_deinit(&requests->ledger);
}

static const struct module_ops requests_module = {
	.name = "requests",
	.state_size = sizeof(struct requests),
	.init = requests_init,
	.poll = requests_poll,
	.checkpoint = requests_checkpoint,
	.finish = requests_finish,
	.deinit = requests_deinit,
};
REGISTER(modules, requests_module);
