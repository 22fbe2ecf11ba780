/* A feature's part in `tracectl record`: what it does in the client. */
#pragma once

#include "common/command.h"
#include "control/message.h"

struct record_session {
	json_t *options; /* Sent as the request's "options"; "events" is the final list. */
	struct message request;
	/* The command after --, or NULL. A plugin may replace it, to run it under another program.
	 */
	char **argv;
	const char *command; /* The first word after --, as it was typed. */
	const char *program; /* What will be executed: argv[0], found in PATH. */
	pid_t child;	     /* The command's process, once forked. */
	int socket;	     /* To the daemon, once connected. */
};

/* One file under cli/record/. Every hook may be NULL, and runs only if prepare set *active. */
struct record_plugin {
	const char *name;
	size_t state_size; /* Zeroed memory that each hook gets as `state`. */
	/* Before anything starts: add options and descriptors. EINVAL is bad usage. */
	struct tracer_error *(*prepare)(struct record_session *session, void *state, bool *active);
	/* In the command's process just before the exec: its environment and descriptors. */
	void (*in_child)(struct record_session *session, void *state);
	/*
	 * Every source is live; the command is still held. Must not block. It may fork a worker,
	 * which must close the socket (its closing is how the daemon learns that the client has
	 * died), and starts with most signals blocked.
	 */
	struct tracer_error *(*started)(struct record_session *session, void *state);
	/* The command, if there is one, has just been let go. */
	void (*released)(struct record_session *session, void *state);
	/* Before "stop" is sent, for Ctrl-C. */
	void (*stopping)(struct record_session *session, void *state);
	void (*deinit)(struct record_session *session, void *state);
};

REGISTRY_DECLARE(record_plugins, struct record_plugin);
