#include "analysis/findings/pending.h"

#include "text/units.h"

/* Those from before are an earlier snapshot's. The last stacks may take this long to collect. */
#define LAST_PASS_NS (3 * SEC)
/* TCP's clock is coarse, and the sockets are not all read at one moment. */
#define CLOCK_SLACK_NS (20 * MSEC)

struct tracer_error *pending_add(struct pending_sockets *sockets, const struct diagnosis *diagnosis,
				 const struct tracer_event *event)
{
	const struct event_pending_socket *told = &event->pending_socket;
	if (event->time + LAST_PASS_NS < diagnosis->to_ns || told->state > PENDING_ACCEPT ||
	    event->time - MIN(event->time, told->duration_ns) >= diagnosis->to_ns)
		return NULL;
	struct map_entry *index = map_insert(&sockets->indexes, told->socket << 32 | event->pid);
	if (!index || !vec_ensure(&sockets->all, index->value ?: sockets->all.count + 1))
		return tracer_error_nomem();
	index->value = index->value ?: sockets->all.count;
	sockets->all.items[index->value - 1] = (struct pending_socket){
		event->pid, (uint32_t)told->socket, told->state, told->duration_ns, told->count,
	};
	return NULL;
}

void pending_deinit(struct pending_sockets *sockets)
{
	vec_deinit(&sockets->all);
	map_deinit(&sockets->indexes);
}

const struct pending_socket *pending_find(const struct pending_sockets *sockets, uint32_t pid,
					  uint32_t name)
{
	const struct map_entry *index = map_find(&sockets->indexes, (uint64_t)name << 32 | pid);
	return index && index->value ? &sockets->all.items[index->value - 1] : NULL;
}

struct pending_summary pending_summarise(const struct pending_sockets *sockets, uint32_t pid)
{
	struct pending_summary summary = { 0 };
	vec_for_each(&sockets->all, socket) {
		if (socket->pid != pid || socket->state > PENDING_ANSWER)
			continue;
		summary.owed++;
		summary.never_answered += socket->state == PENDING_FIRST_ANSWER;
		summary.longest_owed_ns = MAX(summary.longest_owed_ns, socket->duration_ns);
	}
	vec_for_each(&sockets->all, socket)
		if (socket->pid == pid && socket->state == PENDING_PEER && summary.owed &&
		    socket->duration_ns <= summary.longest_owed_ns + CLOCK_SLACK_NS &&
		    (!summary.peer || socket->duration_ns > summary.peer->duration_ns))
			summary.peer = socket;
	return summary;
}

const char *pending_clients(struct diagnosis *diagnosis, struct pending_summary summary)
{
	if (summary.owed <= 1)
		return summary.owed
			       ? diagnosis_printf(diagnosis, "; a client has had no answer for %s",
						  human_duration(summary.longest_owed_ns).text)
			       : "";
	return diagnosis_printf(diagnosis, "; %s clients have had no answer for up to %s",
				human_count(summary.owed).text,
				human_duration(summary.longest_owed_ns).text);
}

const char *socket_peer(struct diagnosis *diagnosis, uint32_t socket)
{
	const char *name = reader_string(diagnosis->reader, socket), *arrow = strstr(name, "->");
	return arrow && arrow[2]
		       ? diagnosis_printf(diagnosis, "%.*s", (int)strlen(arrow) - 3, arrow + 2)
		       : diagnosis_printf(diagnosis, "%s", name);
}
