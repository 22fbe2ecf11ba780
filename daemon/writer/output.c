/* Where chunks go, when they and their segments end, and what each segment opens with. */
#include <inttypes.h>
#include <sys/utsname.h>

#include "base/shortage.h"
#include "writer/state.h"

#define DEFAULT_SEGMENT_SIZE (4 * MIB)
#define DEFAULT_BATCH_SIZE 32768
#define LEAST_BATCH_SIZE 64
#define BYTES_PER_BATCHED_RECORD 128 /* A batch is then a small part of a size limit. */
#define ENDING_SIZE 256		     /* Room for the index's and the end mark's headers. */
#define INDEX_ENTRY_SIZE 24

static struct tracer_error *guard_write(struct sink *sink, const struct chunk *chunk)
{
	struct size_guard *guard = (struct size_guard *)sink;
	uint32_t type = chunk->header.type;
	uint64_t size = guard->size + chunk->data.size +
			(type == CHUNK_SEGMENT || type == CHUNK_ATTACHMENT ? INDEX_ENTRY_SIZE : 0);
	/* Without its first chunk the file would be no trace. */
	if (guard->chunks++ && (guard->reached || size + ENDING_SIZE > guard->limit)) {
		__atomic_store_n(&guard->reached, true, __ATOMIC_RELAXED);
		return NULL;
	}
	guard->size = size;
	return guard->next->write(guard->next, chunk);
}

static struct tracer_error *finish_file(struct sink *sink)
{
	return file_sink_finish((struct file_sink *)sink);
}

void writer_redirect(struct writer *writer, struct sink *sink,
		     struct tracer_error *(*finish)(struct sink *sink), uint64_t segment_size)
{
	writer->sink = sink;
	writer->finish_sink = finish;
	writer->segment_size = segment_size;
}

void writer_set_info(struct writer *writer, const char *key, const char *value)
{
	if (writer->encoder)
		encoder_set_info(writer->encoder, key, value);
	else if (json_object_set_new(writer->info, key, json_string_nocheck(value)))
		writer_fail(writer, tracer_error_nomem());
}

static void describe_recording(struct writer *writer)
{
	const struct recording *recording = writer->recording;
	struct utsname system;
	uname(&system);
	writer_set_info(writer, "command", recording_string(recording, "command_line") ?: "");
	writer_set_info(writer, "host", system.nodename);
	writer_set_info(writer, "kernel", system.release);
	writer_set_info(writer, "machine", system.machine);
	char page_size[24];
	snprintf(page_size, sizeof(page_size), "%d", getpagesize());
	writer_set_info(writer, "page_size", page_size);
	writer->model.page_size = (uint64_t)getpagesize();
	writer_set_info(writer, "version", TRACER_VERSION);

	scoped(buf_deinit) struct buf events = { 0 };
	size_t index;
	json_t *item;
	buf_printf(&events, "%s", "");
	json_array_foreach(json_object_get(recording->options, "events"), index, item)
		buf_printf(&events, "%s%s", index ? "," : "", json_string_value(item));
	scoped_free char *options = json_dumps(recording->options, JSON_COMPACT | JSON_SORT_KEYS);
	if (events.failed || !options) {
		writer_fail(writer, tracer_error_nomem());
		return;
	}
	writer_set_info(writer, "events", (char *)events.data);
	writer_set_info(writer, "options", options);
}

struct tracer_error *output_open(struct writer *writer)
{
	if (!writer->sink) {
		int fd = message_fd(&writer->recording->request, "output", 0);
		if (fd < 0)
			return tracer_error_create(-EINVAL, "the request names no output");
		file_sink_init(&writer->file, fd);
		writer_redirect(writer, &writer->file.sink, finish_file, DEFAULT_SEGMENT_SIZE);
	}
	writer->guard = (struct size_guard){
		.sink.write = guard_write,
		.next = writer->sink,
		.limit = recording_number(writer->recording, "max_size") ?: UINT64_MAX,
	};
	uint64_t batch =
		MIN(writer->guard.limit / 4, writer->segment_size) / BYTES_PER_BATCHED_RECORD;
	writer->batch_size = MIN(MAX(batch, LEAST_BATCH_SIZE), DEFAULT_BATCH_SIZE);
	TRY(encoder_create(&writer->guard.sink, writer->stacks.namer, &writer->encoder));

	describe_recording(writer);
	const char *key;
	json_t *value;
	json_object_foreach(writer->info, key, value)
		writer_set_info(writer, key, json_string_value(value));
	return NULL;
}

void output_begin_segment(struct writer *writer, uint64_t time)
{
	/* For each segment, since any of them can become the first of a snapshot or a rotated file.
	 */
	char real[32];
	snprintf(real, sizeof(real), "%" PRIu64, clock_ns(CLOCK_REALTIME) - (now_ns() - time));
	writer_set_info(writer, "start_real_ns", real);
	writer->wants_segment = false;
	encoder_begin_segment(writer->encoder, time);
	writer_fail(writer, model_checkpoint(&writer->model, writer->encoder, time));
	for_each_active_module(writer, module)
		if (module->ops->checkpoint)
			module->ops->checkpoint(writer, module->state, time);
}

void output_check_size(struct writer *writer, uint64_t time)
{
	if (writer->batched >= writer->batch_size) {
		writer->batched = 0;
		if (writer->batch_size < DEFAULT_BATCH_SIZE)
			encoder_flush(writer->encoder, time);
	}
	if (encoder_segment_full(writer->encoder, writer->segment_size))
		output_begin_segment(writer, time);
	if (__atomic_load_n(&writer->guard.reached, __ATOMIC_RELAXED))
		writer_request_stop(writer, "max-size");
}

struct tracer_error *output_finish(struct writer *writer, uint64_t time, bool whole)
{
	encoder_flush(writer->encoder, time);
	TRY(encoder_sync(writer->encoder));
	TRY(shortage_error());
	/*
	 * A loss is reported some time after it happened, so the chunks that --max-size cut off may
	 * tell of gaps in those that it kept. Nothing says which do, so the end mark counts them
	 * all.
	 */
	writer->file.last.lost = encoder_totals(writer->encoder).lost;
	if (whole && writer->finish_sink)
		TRY(writer->finish_sink(writer->sink));
	/* Some filesystems report a full disk only here. */
	if (writer->sink == &writer->file.sink && close(take_fd(writer->file.fd)) < 0)
		return tracer_error_create(errno, "write the trace");
	return NULL;
}

json_t *output_totals(const struct writer *writer, uint64_t time)
{
	struct encoder_totals totals = encoder_totals(writer->encoder);
	bool file_is_closed = writer->file.fd < 0;
	json_t *fields =
		json_pack("{sIsIsIsI}", "elapsed_ns", (json_int_t)(time - writer->start_time),
			  "events", (json_int_t)totals.events, "bytes",
			  (json_int_t)(file_is_closed ? writer->file.size : totals.bytes), "lost",
			  (json_int_t)totals.lost);
	for_each_active_module(writer, module)
		if (module->ops->totals)
			module->ops->totals(writer, module->state, fields);
	return fields;
}
