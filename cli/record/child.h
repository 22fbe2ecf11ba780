/* The command after --: forked at once, and held before its exec until the recording is live. */
#pragma once

#include <signal.h>

#include "base/error.h"
#include "base/util.h"

struct child {
	pid_t pid;  /* 0 if there is none, or it has been reaped. */
	int gate;   /* Releases it; -1 afterwards. */
	int status; /* As a shell gives it, once it has been reaped. */
};

struct child_spec {
	const char *program;
	char **const *argv;   /* Read after before_exec. */
	const sigset_t *mask; /* The signal mask to run with. */
	int socket;	      /* To the daemon, which may check under Yama that it can attach. */
	bool stdout_taken;    /* The trace goes there, so the command's output goes to stderr. */
	void (*before_exec)(void *arg);
	void *arg;
};

/* Finds a command as a shell does. The caller frees the path. */
struct tracer_error *program_find(const char *name, char **ret);

struct tracer_error *child_start(struct child *child, const struct child_spec *spec);
struct tracer_error *child_release(struct child *child);
/* Whether it has exited now. */
bool child_reap(struct child *child);
/* Ends a child that was never released. */
void child_cancel(struct child *child);
