/* How a collector starts its writer. */
#pragma once

#include "shared/queue.h"
#include "shared/recording.h"

struct channel {
	const char *name;
	int fd;
};

typedef VEC(struct channel) channel_list;

/*
 * Starts the writer, which sends "ready" or "error" on *socket. It takes "begin" {time} and "end"
 * {time, reason, whole}, and sends "stop" {reason} to ask for the end. Its other messages are for
 * the daemon.
 */
struct tracer_error *writer_launch(struct recording *recording, struct queue *queue,
				   const channel_list *channels, int *socket, pid_t *pid);

/* The writer is this program again, run as `tracerd --writer SOCKET,HANDOVER`. */
#define WRITER_ARGUMENT "--writer"
int writer_process_main(int socket, int handover_fd);
