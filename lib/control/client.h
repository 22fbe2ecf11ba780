/* The client's end of the control socket. */
#pragma once

#include "control/message.h"

/* Fails with ENOENT if no daemon listens there. */
struct tracer_error *client_connect(const char *path, int *ret);
/*
 * Starts a tracerd that serves only this connection, and exits after it. It is a child of the
 * caller in a session of its own, so that the terminal's signals miss it.
 */
struct tracer_error *client_start_private(int *ret);

/* If the daemon has already refused the connection, the error is its reason. */
struct tracer_error *client_send(int socket, const struct message *request);
/* Waits for a message. An "error", or the end of the connection, is an error. */
struct tracer_error *client_receive(int socket, struct message *ret);
/* Connects, sends and receives. */
struct tracer_error *client_call(const char *path, const struct message *request,
				 struct message *ret);
