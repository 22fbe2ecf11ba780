/* What tracectl uses of a reader beyond tracer.h: the model, and the tables behind ids. */
#pragma once

#include "base/buf.h"
#include "base/util.h"
#include "model/model.h"
#include "reader/scope.h"

DEFINE_GUARD(struct tracer_reader, tracer_reader_close)

/*
 * The ids in events that a reader returns are its own: dense, equal for equal things in every
 * segment, and valid until the close. 0 is the empty string, and the empty stack.
 */
struct frame_name {
	uint32_t function, file; /* Strings; 0 if unknown. */
	uint32_t line;
};

struct frame {
	uint64_t offset, address, function_address; /* See struct frame_description. */
	uint32_t object;			    /* Its path, a string. */
	uint32_t build_id;			    /* In hexadecimal, a string. */
	uint32_t flags;				    /* enum frame_flag */
	uint8_t code_size;
	uint8_t code[FRAME_CODE_MAX_SIZE];
	uint32_t name_count;	   /* At least 1. */
	struct frame_name names[]; /* Innermost inlined function first. */
};

struct stack_node {
	uint32_t frame;	  /* The innermost. */
	uint32_t callers; /* A stack with a lower id; 0 at the root. */
};

const char *reader_string(const struct tracer_reader *reader, uint32_t id);
const struct frame *reader_frame(const struct tracer_reader *reader, uint32_t id);
struct stack_node reader_stack(const struct tracer_reader *reader, uint32_t id);
/* What to call a file for people: the link that it was run through, or else its own name. */
const char *reader_object_name(const struct tracer_reader *reader, const char *path);
/* The function's name, "[unknown]" or "[truncated]". */
const char *reader_function(const struct tracer_reader *reader, const struct frame *frame,
			    uint32_t name_index);

/* With KEEP_ENDED_TASKS, its tasks and processes stay valid until the next seek or filter. */
const struct model *reader_model(const struct tracer_reader *reader);

/*
 * Narrows the filter to these kinds (KIND_BIT), in place of the last call's; the fields of the
 * others are not even decoded. Widen it only before the first event, or after a rewind.
 */
void reader_want(struct tracer_reader *reader, kind_set kinds);

enum reader_keep {
	KEEP_IDS = 1,	   /* Without it, strings and stacks read as 0. */
	KEEP_STATES = 2,   /* Tasks' states and CPUs. */
	KEEP_MAPPINGS = 4, /* Without it, processes have none. */
	KEEP_ENDED_TASKS =
		8, /* Without it, a task or process is freed at the event after its end. */
	KEEP_ALL = 15,
};

/*
 * Says what a pass needs, so that neither its time nor its memory goes to the rest. Call it before
 * the first event; it holds until the next seek or filter, as do the next two.
 */
void reader_keep_only(struct tracer_reader *reader, unsigned keeps);
/* See struct model. */
void reader_on_task_end(struct tracer_reader *reader, task_end_fn *fn, void *arg);
/* Lets reading go a few megabytes past to_ns, to see how the spans that cross it end. */
void reader_read_on(struct tracer_reader *reader);
/* How far the chunks read so far go: after the last event, the trace's end or where it stopped. */
uint64_t reader_reached_ns(const struct tracer_reader *reader);

/*
 * tracer_reader_next() for an analysis that follows state across the window's edges: every event
 * of a wanted kind, from the checkpoint before from_ns to the end of the chunk that has to_ns,
 * whatever its task or time. EVENT_CHECKPOINT events come only where reading starts or resumes
 * after damage.
 */
struct tracer_error *reader_next_unfiltered(struct tracer_reader *reader,
					    const struct tracer_event **ret);
/* The same up to a time, as of which it leaves the model. */
struct tracer_error *reader_next_until(struct tracer_reader *reader, uint64_t until,
				       const struct tracer_event **ret);
/* Whether the filter's pids, tids and comm let the task through; whether its cpus do the cpu. */
bool reader_selects_task(const struct tracer_reader *reader, const struct task *task);
bool reader_selects_cpu(const struct tracer_reader *reader, uint32_t cpu);
/* Whether tracer_reader_next() would give this event too. */
bool reader_selects_event(const struct tracer_reader *reader, const struct tracer_event *event);

/* Narrows the filter to when threads worked on the requests with such a name. Empties *scope. */
struct tracer_error *reader_narrow(struct tracer_reader *reader, const char *request_glob,
				   struct scope *scope);
/* NULL unless it has been narrowed. */
const char *reader_request_glob(const struct tracer_reader *reader);
/* For what follows spans of time: scope_clip(), or true if it has not been narrowed. */
bool reader_clips(const struct tracer_reader *reader, uint32_t tid, uint64_t *from, uint64_t *to);

void tracer_reader_limit_threads(struct tracer_reader *reader, uint32_t count);
/* For tests: uses as many threads as the limit allows, on any CPUs and for the smallest chunks. */
void reader_force_threads(struct tracer_reader *reader);

/* Of the traced machine. */
uint64_t reader_page_size(const struct tracer_reader *reader);

/* Whether -e had this name, so that a lack of such events means that none happened. */
bool source_was_recorded(const struct tracer_reader *reader, const char *source);

/* The filter's range, cut to the trace's. */
uint64_t reader_from_ns(const struct tracer_reader *reader);
uint64_t reader_to_ns(const struct tracer_reader *reader);
/* The filter's end as it was given, since a pipe's own moves on as it is read. */
uint64_t reader_limit_ns(const struct tracer_reader *reader);

/* Goes back to from_ns for another pass. Fails on a pipe that has been read. */
struct tracer_error *reader_rewind(struct tracer_reader *reader);
bool reader_is_stream(const struct tracer_reader *reader);
/* Bytes read so far and in all (0 for a pipe), for a progress bar. */
void reader_progress(const struct tracer_reader *reader, uint64_t *done, uint64_t *total);
/* Calls fn before each chunk is read, which on a pipe may wait. */
void reader_on_chunk(struct tracer_reader *reader, void (*fn)(void *arg), void *arg);

/* Calls fn for each loss, note and sum of thinned events that reading passes, whatever the filter.
 */
void reader_on_notice(struct tracer_reader *reader,
		      void (*fn)(void *arg, const struct tracer_event *event), void *arg);

/* Keeps interpreters' own frames in stacks. Call it before the first event. */
void reader_show_internal_frames(struct tracer_reader *reader);

/* Asks namer about each frame when it is first used; names that it gives replace the file's. */
void reader_set_namer(struct tracer_reader *reader, struct namer *namer);

/* Appends what encoder_attach() stored under key. ENOENT if it is absent or damaged. */
struct tracer_error *reader_attachment(struct tracer_reader *reader, uint64_t key, struct buf *out);
