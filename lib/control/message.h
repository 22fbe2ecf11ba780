/*
 * One message of the control protocol: a JSON object in a SOCK_SEQPACKET packet, with named
 * descriptors. Client, daemon, collector and writer all talk this way.
 */
#pragma once

#include <jansson.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

#define PROTOCOL_VERSION 1
#define MESSAGE_SIZE_LIMIT (64 * KIB)
#define MESSAGE_FD_LIMIT 253 /* The kernel's own, so receiving never closes a surplus. */

/* A zeroed message is empty. It owns its body and its descriptors. */
struct message {
	json_t *body; /* "version", "type", and "fds", which names the descriptors in order. */
	int fds[MESSAGE_FD_LIMIT];
	size_t fd_count;
};

#define scoped_message scoped(message_deinit) struct message

/* Starts a message. fields is an object, which it consumes, or NULL. */
struct tracer_error *message_init(struct message *message, const char *type, json_t *fields);
void message_deinit(struct message *message);
const char *message_type(const struct message *message); /* "" for an empty message. */
bool message_is(const struct message *message, const char *type);
/* A field of the body; "" or 0 if it is absent or has another type. */
const char *message_string(const struct message *message, const char *key);
uint64_t message_number(const struct message *message, const char *key);
/* Moves the contents to the result, and leaves the message empty. */
struct message message_take(struct message *message);
/* At most limit bytes of text as a JSON string; if it is not UTF-8, ? replaces non-ASCII bytes. */
json_t *message_text(const char *text, size_t limit);

/* Adds a duplicate of fd. Several may have one name. */
struct tracer_error *message_add_fd(struct message *message, const char *name, int fd);
/* Adds one end of a new pair of sockets. The caller closes the other, *ret, even on failure. */
struct tracer_error *message_add_socket(struct message *message, const char *name, int *ret);
/* Borrows the index'th descriptor of that name, or gives -1. */
int message_fd(const struct message *message, const char *name, size_t index);

/* On a socket that does not block, both fail with EAGAIN. Sending raises no SIGPIPE. */
struct tracer_error *message_send(int socket, const struct message *message);
/* The same, except that a peer that has gone or is not reading is no failure. */
struct tracer_error *message_offer(int socket, const struct message *message);
/*
 * Leaves the message without a body when the peer has gone, and after a failure. It may have
 * descriptors even so, for the caller to close.
 */
struct tracer_error *message_receive(int socket, struct message *ret);

/* Sends a message without descriptors. Consumes fields. */
struct tracer_error *message_post(int socket, const char *type, json_t *fields);
/* The same for a peer that waits. If it cannot be sent, the peer sees the socket end instead. */
void message_answer(int socket, const char *type, json_t *fields);
/* Answers with {"type": "error", "errno", "message"}. Consumes err. */
void message_post_error(int socket, struct tracer_error *err);
/* The fields of such a message. Consumes err. */
json_t *message_error_fields(struct tracer_error *err);
/* The error that a message of type "error" carries, else NULL. */
struct tracer_error *message_error(const struct message *message);
