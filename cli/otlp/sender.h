/*
 * The process that turns a recording's periods into profiles, and posts them.
 *
 * It is forked from the user's own tracectl, so it has that user's identity, network and proxy
 * settings and nothing of the daemon's, which has no network. The recording's writer never waits
 * for it: daemon/writer/modules/periods.c is the other end of its socket.
 */
#pragma once

#include <jansson.h>

#include "otlp/endpoint.h"

/* In a fresh child. Its first message is "ready" or an error. It ends soon after its socket. */
_Noreturn void sender_run(const json_t *options, struct endpoint *endpoint, int socket);
