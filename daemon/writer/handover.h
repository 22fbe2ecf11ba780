/*
 * What a writer needs of its collector, in a form that survives the exec which gives it an address
 * space of its own: the supervisor's, which a fork would copy, holds other users' requests.
 */
#pragma once

#include "writer/launch.h"

struct handover {
	struct recording recording;
	struct queue queue;
	channel_list channels;
	json_t *text; /* What the names are borrowed from. */
};

/* Writes it to a file in memory, and lets that and each descriptor in it pass an exec. */
struct tracer_error *handover_write(const struct recording *recording, const struct queue *queue,
				    const channel_list *channels, int socket, int *ret);
/* Reads and closes the file. What it gives lasts as long as the process. */
struct tracer_error *handover_read(int fd, struct handover *ret);
