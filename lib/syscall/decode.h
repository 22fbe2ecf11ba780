/* System calls as text in the manner of strace, safe for a terminal. Each function appends. */
#pragma once

#include "base/buf.h"
#include "format/event.h"

/* file and new_file are the strings that the event's fields of those names stand for. */
void syscall_put(struct buf *out, const struct tracer_event *event, const char *file,
		 const char *new_file);

/* The bytes of a struct sockaddr. */
void socket_address_put(struct buf *out, struct bytes address);
