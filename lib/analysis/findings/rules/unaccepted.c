/* Connections that still lie in a listening socket's queue at the end. */
#include "analysis/findings/pending.h"
#include "text/units.h"

static struct tracer_error *unaccepted_event(struct diagnosis *diagnosis, void *state, void *thread,
					     const struct tracer_event *event)
{
	bool counts = event->pending_socket.state == PENDING_ACCEPT && event->task &&
		      reader_selects_task(diagnosis->reader, event->task);
	return counts ? pending_add(state, diagnosis, event) : NULL;
}

static struct tracer_error *unaccepted_finish(struct diagnosis *diagnosis, void *state)
{
	/* Each process that shares a socket has told of it. */
	scoped(map_deinit) struct map told = { 0 };
	vec_for_each(&((struct pending_sockets *)state)->all, socket) {
		if (map_find(&told, socket->name))
			continue;
		if (!map_insert(&told, socket->name))
			return tracer_error_nomem();
		uint64_t waited = MIN(socket->duration_ns, diagnosis->to_ns - diagnosis->from_ns);
		struct finding finding = { "accept_queue", "report waits", waited,
					   .longest_ns = waited, .is_effect = true };
		TRY(finding_add(diagnosis, &finding,
				"%s had %s connection%s waiting to be accepted at the end, for up "
				"to %s",
				reader_string(diagnosis->reader, socket->name),
				human_count(socket->count).text, plural(socket->count, "s"),
				human_duration(socket->duration_ns).text));
	}
	return NULL;
}

static void unaccepted_deinit(void *state)
{
	pending_deinit(state);
}

static const struct rule unaccepted_rule = {
	.needs = KIND_BIT(EVENT_pending_socket),
	.state_size = sizeof(struct pending_sockets),
	.kinds = KIND_BIT(EVENT_pending_socket),
	.unfiltered = true,
	.event = unaccepted_event,
	.finish = unaccepted_finish,
	.deinit = unaccepted_deinit,
};
REGISTER(rules, unaccepted_rule);
