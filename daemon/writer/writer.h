/* The unprivileged half of a recording, as its modules see it. */
#pragma once

#include "base/registry.h"
#include "format/encoder.h"
#include "model/model.h"
#include "shared/recording.h"
#include "wire/records.h"

struct merge;
struct writer;

/* One concern, in one file under daemon/writer/modules/. Every hook but init may be NULL. */
struct module_ops {
	const char *name;
	size_t state_size; /* Zeroed memory that each hook gets as `state`. */
	/*
	 * Runs before the sandbox closes, with the privileges already gone: the last chance to open
	 * a file or start a process. Sets *active if the other hooks are to run.
	 */
	struct tracer_error *(*init)(struct writer *writer, void *state, bool *active);
	/* Each round, before the records are ordered: the place to read user rings. */
	void (*poll)(struct writer *writer, void *state);
	/* A segment has begun: carry the stack ids that are held, and restate what must be. */
	void (*checkpoint)(struct writer *writer, void *state, uint64_t time);
	/* A request that the collector passed on. True if it was this module's. */
	bool (*message)(struct writer *writer, void *state, const struct message *message);
	/* Adds to the fields of "progress" and "finished". */
	void (*totals)(const struct writer *writer, void *state, json_t *fields);
	/* Every record has been handled; the last chance to emit. */
	void (*finish)(struct writer *writer, void *state, uint64_t time);
	void (*deinit)(struct writer *writer, void *state);
};

REGISTRY_DECLARE(modules, struct module_ops);

const struct recording *writer_recording(const struct writer *writer);
struct encoder *writer_encoder(const struct writer *writer); /* NULL during init. */
struct model *writer_model(struct writer *writer);
/* The state of another module, or NULL if it is not active. */
void *writer_module(const struct writer *writer, const struct module_ops *ops);
/* Borrows the other end of collector_channel(), or gives -1. */
int writer_channel(const struct writer *writer, const char *name);

/* The functions from here to writer_watch() are for init. */

/*
 * Takes the records of a kind, in time order, in place of the default, which is writer_convert()
 * and writer_emit(). One handler a kind. The record lasts until the end of the round.
 */
typedef void record_handler_fn(struct writer *writer, void *state, const struct record *record);
void writer_handle(struct writer *writer, unsigned kind, record_handler_fn *fn, void *state);

/* Sees the events of these kinds after the model has, before they are encoded. False drops one. */
typedef bool event_observer_fn(struct writer *writer, void *state, struct tracer_event *event);
void writer_observe(struct writer *writer, kind_set kinds, event_observer_fn *fn, void *state);

/* The same before the model has: a dropped event changes nothing, and event->task is not set. */
void writer_screen(struct writer *writer, kind_set kinds, event_observer_fn *fn, void *state);

/* The stage that turns what stack_capture() wrote into the ids of stacks. */
struct stack_stage {
	void *state;
	struct namer *namer;
	uint32_t (*provide)(struct writer *writer, void *state, const struct record *record);
	/* Sees each mapping record as it arrives, ahead of its turn. May be NULL. */
	void (*preview)(void *state, const struct record *record);
	/* May work on the records that wait. Gives the time, up to `until`, to handle them to. */
	uint64_t (*look_ahead)(struct writer *writer, void *state, const struct merge *merge,
			       uint64_t until);
};

void writer_set_stack_stage(struct writer *writer, struct stack_stage stage);

/*
 * Sends the chunks elsewhere than to the "output" descriptor. finish runs after the last chunk of a
 * recording that ends in good order. Segments end at segment_size compressed bytes.
 */
void writer_redirect(struct writer *writer, struct sink *sink,
		     struct tracer_error *(*finish)(struct sink *sink), uint64_t segment_size);
void writer_set_info(struct writer *writer, const char *key, const char *value);
/* Starts a round whenever fd, which stays the caller's, polls readable. */
void writer_watch(struct writer *writer, int fd);
void writer_unwatch(struct writer *writer, int fd);

/* False if the record is malformed. The event borrows from the record. */
bool writer_convert(struct writer *writer, const struct record *record, struct tracer_event *ret);
/* The stack that was captured for the record, or 0. */
uint32_t writer_stack(struct writer *writer, const struct record *record);
/* Applies the event to the model, shows it to the observers and encodes it. */
void writer_emit(struct writer *writer, struct tracer_event *event);
/* Puts a copy of the record among those waiting to be ordered. */
void writer_push(struct writer *writer, const struct record *record);

void writer_lost(struct writer *writer, const char *what, const char *cure, uint64_t count);
/* Tells the user now, and leaves a note in the trace. */
void writer_warn(struct writer *writer, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
/* Ends the recording with this error. Consumes it. */
void writer_fail(struct writer *writer, struct tracer_error *err);
/* Ends the recording in good order. */
void writer_request_stop(struct writer *writer, const char *reason);
/* Sends a message to the daemon, from any thread. Consumes fields. */
void writer_reply(struct writer *writer, const char *type, json_t *fields);

/* Every record up to this time has been handled. */
uint64_t writer_time(const struct writer *writer);
/* Whether so many records wait for the writer that the kernel's buffers may soon fill. */
bool writer_is_behind(const struct writer *writer);
/* Ends the segment at the end of this round. */
void writer_request_segment(struct writer *writer);
