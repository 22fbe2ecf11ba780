/* The connections on which an answer was overdue when the range ended, by the kernel's account. */
#pragma once

#include "analysis/findings/rule.h"

struct pending_socket {
	uint32_t pid, name;
	enum pending_state state;
	uint64_t duration_ns, count;
};

/* A zeroed one is empty. */
struct pending_sockets {
	VEC(struct pending_socket) all;
	struct map indexes;
};

/* Of one process. */
struct pending_summary {
	uint32_t owed, never_answered; /* Accepted connections; the second are among the first. */
	uint64_t longest_owed_ns;
	/* Its own connection that fell silent first since then; NULL if there is none. */
	const struct pending_socket *peer;
};

/* Takes a pending_socket event, unfiltered. */
struct tracer_error *pending_add(struct pending_sockets *sockets, const struct diagnosis *diagnosis,
				 const struct tracer_event *event);
void pending_deinit(struct pending_sockets *sockets);

const struct pending_socket *pending_find(const struct pending_sockets *sockets, uint32_t pid,
					  uint32_t name);
struct pending_summary pending_summarise(const struct pending_sockets *sockets, uint32_t pid);
/* "; 2 clients have had no answer for up to 9.00 s", or "". */
const char *pending_clients(struct diagnosis *diagnosis, struct pending_summary summary);

/* "10.0.0.7:443" of "TCP:[10.0.0.2:40000->10.0.0.7:443]"; any other name as it is. */
const char *socket_peer(struct diagnosis *diagnosis, uint32_t socket);
