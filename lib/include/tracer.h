/*
 * libtracer: reads Tracer's trace files. See libtracer(3).
 *
 * A function that returns a struct tracer_error pointer gives NULL on success; the caller destroys
 * any other result. Times are nanoseconds of the recording machine's CLOCK_MONOTONIC. A reader and
 * what it returns belong to one thread at a time.
 */
#ifndef TRACER_H
#define TRACER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer_insn.h"

#ifdef __cplusplus
extern "C" {
#endif

struct tracer_error;
struct tracer_reader;
struct tracer_event;

const char *tracer_error_message(const struct tracer_error *err);
int tracer_error_errno(const struct tracer_error *err);
void tracer_error_destroy(struct tracer_error *err); /* Accepts NULL. */

/* A damaged or unfinished trace opens, and gives what it has; see tracer_reader_warning(). */
struct tracer_error *tracer_reader_open(const char *path, struct tracer_reader **ret);
/* Reads a duplicate of fd. A pipe is read as it arrives, once, and can only seek forwards. */
struct tracer_error *tracer_reader_open_fd(int fd, struct tracer_reader **ret);
void tracer_reader_close(struct tracer_reader *reader); /* Accepts NULL. */

/*
 * A large file is decoded by a thread for each CPU, four at most. They block every signal and end
 * at the close; after a fork, the child reads on without them. Call this before the first event to
 * allow fewer, or none. The events are the same either way.
 */
void tracer_reader_limit_threads(struct tracer_reader *reader, uint32_t count);

/* The next event in time order that passes the filter, or NULL. It lasts until the next call. */
struct tracer_error *tracer_reader_next(struct tracer_reader *reader,
					const struct tracer_event **ret);
/* Makes the next event the first one at or after time_ns. */
struct tracer_error *tracer_reader_seek(struct tracer_reader *reader, uint64_t time_ns);

/* Zero or NULL matches everything, in every field after size. */
struct tracer_filter {
	uint32_t size;	    /* sizeof(struct tracer_filter) as the caller compiled it. */
	uint32_t pid_count; /* The lengths of the three lists. */
	uint32_t tid_count;
	uint32_t cpu_count;
	const uint32_t *pids;
	const uint32_t *tids;
	const uint32_t *cpus;
	const char *comm;  /* The thread's name at the time of the event, or a glob for it. */
	const char *kinds; /* Names of kinds, separated by commas. */
	uint64_t from_ns;  /* Both ends are included. */
	uint64_t to_ns;
};

/* Replaces the filter with a copy of this one, and seeks to from_ns. */
struct tracer_error *tracer_reader_filter(struct tracer_reader *reader,
					  const struct tracer_filter *filter);

/* A fact about the recording, such as "host" or "kernel", or NULL. It lasts until the close. */
const char *tracer_reader_info(const struct tracer_reader *reader, const char *key);
/* The keys in order, then NULL. */
const char *tracer_reader_info_key(const struct tracer_reader *reader, size_t index);

uint64_t tracer_reader_start_ns(const struct tracer_reader *reader);
/* For a pipe, the next two count what has been read so far. */
uint64_t tracer_reader_end_ns(const struct tracer_reader *reader);
/* Events that the recorder dropped, in the whole trace and whatever the filter. */
uint64_t tracer_reader_lost(const struct tracer_reader *reader);
/*
 * NULL if the trace is finished and all that was read of it is intact; else a line that says what
 * is wrong. Ask after the last event.
 */
const char *tracer_reader_warning(struct tracer_reader *reader);

#define TRACER_NO_CPU UINT32_MAX

uint64_t tracer_event_time_ns(const struct tracer_event *event);
uint32_t tracer_event_cpu(const struct tracer_event *event); /* Or TRACER_NO_CPU. */
uint32_t tracer_event_pid(const struct tracer_event *event);
uint32_t tracer_event_tid(const struct tracer_event *event);
const char *tracer_event_comm(const struct tracer_event *event); /* "" if unknown. */
const char *tracer_event_kind(const struct tracer_event *event); /* "sample", "syscall", ... */

/* The names of the event's fields in order, then NULL. tracer-trace(5) lists them by kind. */
const char *tracer_event_field(const struct tracer_event *event, size_t index);
/* False if the event has no such number. A signed field is two's complement; a stack is its id. */
bool tracer_event_number(const struct tracer_event *event, const char *field, uint64_t *ret);
/* The bytes of a text or data field, not terminated, or NULL if the event has no such field. */
const void *tracer_event_bytes(const struct tracer_reader *reader, const struct tracer_event *event,
			       const char *field, size_t *size);

struct tracer_frame {
	uint32_t size;	      /* sizeof(struct tracer_frame) as the caller compiled it. */
	uint32_t line;	      /* 0 if unknown. */
	const char *function; /* "[unknown]" without a name; "[truncated]" ends a cut stack. */
	const char *object;   /* A path, or a name in brackets such as "[kernel]". */
	const char *file;     /* "" if unknown. */
	uint64_t offset;      /* In the object's file. */
	uint32_t inlined;     /* 1 if the function was inlined into the next frame. */
	uint32_t kernel;      /* 1 in the kernel. */
};

/*
 * Fills in the next frame of a stack, innermost first, and is false after the last. *position
 * starts as the stack's id, and is opaque from then on. Ids and strings last until the close, and
 * equal stacks have equal ids.
 */
bool tracer_reader_frame(const struct tracer_reader *reader, uint64_t *position,
			 struct tracer_frame *frame);

#ifdef __cplusplus
}
#endif

#endif
