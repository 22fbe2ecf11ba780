/*
 * Uprobes as events of tracefs. Of the kernel's three kinds of uprobe, only these are handed on at
 * a fork: the other two are either bound to one process, or trap in every process that runs the
 * file.
 *
 * An event does nothing until it is opened, and its probes go when its last descriptor does. But
 * the definition outlasts a recorder that is killed, until uprobe_events_sweep().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct uprobe_events {
	int root, control;
	uint64_t owner; /* Part of each event's name. */
};

struct tracer_error *uprobe_events_init(struct uprobe_events *events);
void uprobe_events_deinit(struct uprobe_events *events);

/* Keeps a sweep away from a new event until it is open. */
void uprobe_events_hold(struct uprobe_events *events, bool held);
/* Adds a place to the event with this number. semaphore is a USDT probe's file offset, or 0. */
struct tracer_error *uprobe_event_add(struct uprobe_events *events, uint32_t number, bool on_return,
				      int file_fd, uint64_t offset, uint64_t semaphore);
struct tracer_error *uprobe_event_id(struct uprobe_events *events, uint32_t number, uint64_t *ret);
/* Does nothing to one that is still open. */
void uprobe_event_remove(struct uprobe_events *events, uint32_t number);

/*
 * Puts the probes into a thread's process and, unless threads_only, into those that the thread goes
 * on to start; or into all processes if tid is 0. Gives a descriptor, or -1 and errno.
 */
int uprobe_event_open(uint64_t id, uint32_t tid, bool threads_only);

/* Removes the definitions that killed recorders have left. */
void uprobe_events_sweep(void);

/*
 * Opens an event that does nothing and is not inherited. Without one, the kernel may swap a
 * thread's events with its child's at a switch between the two, and the exit of one then unprobes
 * the other.
 */
int uprobe_event_anchor(uint32_t tid);
