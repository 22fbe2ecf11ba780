/* A `tracectl record -o -` of our own, to read from. */
#pragma once

#include "common/command.h"

struct recorder {
	pid_t pid;
	int trace_fd;
	int messages_fd; /* Its stderr, kept off the screen. */
};

#define scoped_recorder(name) scoped(recorder_deinit) struct recorder name = { 0, -1, -1 }

/* Passes on the words of a command line, after argv[0]. */
struct tracer_error *recorder_start(struct recorder *recorder, char *const *words, size_t count);
/* Asks it to finish its trace. A signal handler may call it. */
void recorder_interrupt(const struct recorder *recorder);
/* Waits for it. If it failed, prints what it said. Returns its exit status. */
int recorder_wait(struct recorder *recorder);
void recorder_deinit(struct recorder *recorder);
