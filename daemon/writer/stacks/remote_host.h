/* What runtimes need from outside the sandbox: the collector's help, and a symbol reader's. */
#pragma once

#include "base/intern.h"
#include "runtimes/host.h"
#include "writer/stacks/late_names.h"
#include "writer/stacks/problems.h"
#include "writer/stacks/remote_finder.h"

/* Starts zeroed. */
struct remote_host {
	struct runtime_host host; /* First, so that its functions can find the rest. */
	struct inspector *inspector;
	struct problems *problems;
	pthread_mutex_t files_lock;
	struct remote_finder *files;
	int channel;
	struct late_names late_names;
	struct intern examined; /* The identities of objects. */
	VEC(uint64_t) markers;	/* By their ids. */
};

/* Borrows them all. */
void remote_host_init(struct remote_host *remote, struct inspector *inspector,
		      struct problems *problems, struct remote_finder *files, int channel);
void remote_host_deinit(struct remote_host *remote);

/* The runtime that an executable mapping's object holds, or NULL. */
const struct runtime_ops *remote_host_recognise(struct remote_host *remote,
						const struct object *object);
/*
 * The runtime in that mapping, not attached yet; refused, with a warning, if the client may not
 * read the process. tid is one of its threads. NULL on failure.
 */
struct runtime_process *remote_host_open(struct remote_host *remote, const struct runtime_ops *ops,
					 uint32_t pid, uint32_t tid, const struct mapping *mapping);
