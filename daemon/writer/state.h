/* The inside of a writer, for the files of this folder. */
#pragma once

#include <poll.h>

#include "format/file_sink.h"
#include "writer/launch.h"
#include "writer/merge.h"
#include "writer/writer.h"

struct module {
	const struct module_ops *ops;
	void *state;
	bool active;
};

struct observers {
	VEC(struct observer {
		kind_set kinds;
		event_observer_fn *fn;
		void *state;
	})
	list;
	kind_set kinds;
};

/* Passes chunks on until --max-size would be exceeded; the trace then ends where it is. */
struct size_guard {
	struct sink sink;
	struct sink *next;
	uint64_t limit, size, chunks;
	bool reached;
};

enum {
	WATCHED_SOCKET,
	WATCHED_DOORBELL
};

struct writer {
	struct recording *recording;
	struct queue *queue;
	const channel_list *channels;
	int socket;
	VEC(struct pollfd) watched; /* The socket, the doorbell, then the modules'. */
	VEC(struct module) modules;
	struct map modules_by_ops;

	struct {
		record_handler_fn *fn;
		void *state;
	} handlers[RECORD_KIND_LIMIT];
	struct observers screens, observers;
	struct stack_stage stacks;

	struct merge merge;
	struct model model;
	struct encoder *encoder;
	json_t *info;

	struct file_sink file;
	struct size_guard guard;
	struct sink *sink;
	struct tracer_error *(*finish_sink)(struct sink *sink);
	uint64_t segment_size;
	uint64_t batch_size; /* Records between two looks at the segment's and the file's size. */
	uint64_t batched;

	uint64_t start_time; /* 0 until "begin". */
	uint64_t time, flush_time, progress_time;
	bool wants_segment, asked_to_stop;
	struct tracer_error *error;
};

#define for_each_active_module(writer, module)   \
	vec_for_each(&(writer)->modules, module) \
		if (module->active)

/* confine.c: closes the sandbox. */
struct tracer_error *writer_confine(struct writer *writer);

/* main.c: runs in the child, with the privileges gone. Returns its exit status. */
int writer_main(struct writer *writer);

/* output.c */
struct tracer_error *output_open(struct writer *writer);
void output_begin_segment(struct writer *writer, uint64_t time);
/* Between records: ends the chunk or the segment if its size says so. */
void output_check_size(struct writer *writer, uint64_t time);
struct tracer_error *output_finish(struct writer *writer, uint64_t time, bool whole);
json_t *output_totals(const struct writer *writer, uint64_t time);

/* events.c */
void writer_take_record(void *writer, const struct record *record);
