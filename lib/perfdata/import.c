#include <inttypes.h>
#include <sys/utsname.h>

#include "perfdata/importer.h"

#define SEGMENT_SIZE (8 * MIB)

static void on_problem(void *arg, const char *text)
{
	struct importer *importer = arg;
	pthread_mutex_lock(&importer->problem_lock);
	intern_add(&importer->problems, text, strlen(text));
	pthread_mutex_unlock(&importer->problem_lock);
}

static bool recorded_here(const struct perf_meta *meta)
{
	struct utsname machine;
	const char *host = meta->strings[PERF_FEATURE_HOSTNAME];
	const char *release = meta->strings[PERF_FEATURE_OSRELEASE];
	return host && release && !uname(&machine) && !strcmp(host, machine.nodename) &&
	       !strcmp(release, machine.release);
}

/* perf notes where one of the kernel's symbols was. After a reboot it is elsewhere. */
static void check_kernel(struct importer *importer, const struct perf_record *record)
{
	struct cursor cur = cursor_of(record->body);
	cursor_take(&cur, 3 * sizeof(uint64_t));
	uint64_t recorded = cursor_u64(&cur);
	cursor_take(&cur, record->type == PERF_RECORD_MMAP2 ? 4 * sizeof(uint64_t) : 0);
	char path[64], line[256];
	bytes_to_string(cursor_take(&cur, cursor_left(&cur)), path, sizeof(path));
	size_t prefix = strlen(PERF_KERNEL_NAME);
	if (importer->encoder || strncmp(path, PERF_KERNEL_NAME, prefix) != 0 || !path[prefix] ||
	    !recorded || !recorded_here(importer->meta) || importer->kernel_checked)
		return;
	/* Once: it takes 50 ms, and a file may repeat the record without end. */
	importer->kernel_checked = true;
	scoped_file *symbols = fopen("/proc/kallsyms", "re");
	while (symbols && fgets(line, sizeof(line), symbols)) {
		line[strcspn(line, "\n")] = 0;
		const char *name = strrchr(line, ' ');
		if (name && !strcmp(name + 1, path + prefix)) {
			importer->kernel_moved = strtoull(line, NULL, 16) != recorded;
			return;
		}
	}
}

static void set_info(struct importer *importer)
{
	static const char *const keys[] = {
		[PERF_FEATURE_HOSTNAME] = "host",	 [PERF_FEATURE_OSRELEASE] = "kernel",
		[PERF_FEATURE_VERSION] = "perf_version", [PERF_FEATURE_ARCH] = "machine",
		[PERF_FEATURE_CPUDESC] = "cpu",		 [PERF_FEATURE_CMDLINE] = "command",
	};
	const struct perf_meta *meta = importer->meta;
	encoder_set_info(importer->encoder, "imported", "perf.data");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i] && meta->strings[i])
			encoder_set_info(importer->encoder, keys[i], meta->strings[i]);
	bool switches = false;
	for (size_t i = 0; i < meta->events.count; i++)
		switches |= meta->events.items[i]->attr.context_switch;
	char events[32];
	snprintf(events, sizeof(events), "samples%s%s", switches ? ",sched" : "",
		 importer->pt.present ? ",pt" : "");
	encoder_set_info(importer->encoder, "events", events);
	char cpus[16];
	snprintf(cpus, sizeof(cpus), "%u", meta->cpu_count);
	if (meta->cpu_count)
		encoder_set_info(importer->encoder, "cpus", cpus);
}

/* Waits for the first record's turn: a pipe has by then said where it was recorded. */
static struct tracer_error *start(struct importer *importer)
{
	struct local_options local = importer->options->local;
	local.same_boot = recorded_here(importer->meta) && !importer->kernel_moved;
	struct inspector_options options = { .on_problem = on_problem, .arg = importer };
	TRY(inspector_create_local(&local, &options, &importer->names));
	TRY(inspector_create_local(&local, &options, &importer->inspector));
	TRY(code_map_create(importer->inspector, &importer->code));
	TRY(unwinder_create(importer->code, &importer->unwinder));
	TRY(encoder_create(&importer->sink.sink, inspector_namer(importer->names),
			   &importer->encoder));
	set_info(importer);
	importer->time = importer->queue.earliest;
	encoder_begin_segment(importer->encoder, importer->time);
	return NULL;
}

static struct tracer_error *next_segment(struct importer *importer)
{
	TRY(encoder_error(importer->encoder));
	encoder_begin_segment(importer->encoder, importer->time);
	code_map_trim(importer->code);
	TRY(model_checkpoint(&importer->model, importer->encoder, importer->time));
	return import_pt_state(importer, EVENT_CHECKPOINT);
}

static struct tracer_error *deliver(struct perf_queue *queue, const struct perf_record *record,
				    uint64_t time)
{
	struct importer *importer = (struct importer *)queue;
	if (!importer->encoder)
		TRY(start(importer));
	importer->time = MAX(importer->time, time);
	if (encoder_segment_full(importer->encoder, SEGMENT_SIZE))
		TRY(next_segment(importer));
	if (record->type == PERF_USER_AUXTRACE_INFO)
		return import_pt_state(importer, 0);
	if (record->type == PERF_USER_AUXTRACE)
		return import_pt_data(importer, record);
	struct perf_sample sample;
	perf_sample_parse(importer->meta, record, &sample);
	if (record->type == PERF_RECORD_SAMPLE)
		return import_sample(importer, record, &sample);
	return import_sideband(importer, record, &sample);
}

static struct tracer_error *take_record(struct importer *importer, const struct perf_record *record)
{
	switch (record->type) {
	case PERF_USER_FINISHED_ROUND:
		return perf_queue_end_round(&importer->queue);
	case PERF_USER_AUXTRACE_INFO:
		return import_pt_read_info(importer, record);
	case PERF_USER_AUXTRACE:
		return import_pt_read_data(importer, record);
	case PERF_USER_STAT:
		return import_unused(importer, "counts of `perf stat`");
	case PERF_USER_AUXTRACE_ERROR:
		return import_unused(importer, "errors of perf's own decoder");
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		check_kernel(importer, record);
		break;
	default:
		/* perf's other records describe its own set-up. */
		if (record->type >= PERF_USER_ATTR)
			return NULL;
	}
	struct perf_sample sample;
	if (!perf_sample_parse(importer->meta, record, &sample)) {
		if (record->type == PERF_RECORD_SAMPLE) {
			importer->damaged_samples++;
			return NULL;
		}
		sample.time = 0;
	}
	return perf_queue_add(&importer->queue, record, bytes_of_string(""), sample.time);
}

static struct tracer_error *add_note(struct importer *importer, struct buf *text)
{
	if (text->failed)
		return tracer_error_nomem();
	if (!text->size)
		return NULL;
	if (importer->options->on_note)
		importer->options->on_note(importer->options->arg, (const char *)text->data);
	struct tracer_event event = import_event(importer, EVENT_note, NULL);
	event.note.text = field_append(&importer->heap, buf_bytes(text));
	text->size = 0;
	return import_add(importer, &event);
}

static struct tracer_error *add_notes(struct importer *importer)
{
	scoped(buf_deinit) struct buf text = { 0 };
	if (perf_file_damage(importer->file))
		buf_printf(&text, "the perf.data file is not whole: %s",
			   perf_file_damage(importer->file));
	TRY(add_note(importer, &text));
	for (uint32_t id = 1; id <= intern_count(&importer->unused); id++)
		buf_printf(&text, "%s%s (%" PRIu64 ")", id == 1 ? "not imported: " : ", ",
			   intern_get(&importer->unused, id).data,
			   importer->unused_counts.items[id - 1]);
	TRY(add_note(importer, &text));
	if (importer->pt_bytes && importer->pt.config.flags & PT_KERNEL)
		buf_printf(&text, "the kernel's code is not imported, so its PT will be skipped; "
				  "record with `perf record -e intel_pt//u`");
	TRY(add_note(importer, &text));
	uint32_t problems = intern_count(&importer->problems);
	for (uint32_t id = 1; id <= problems && id <= PROBLEMS_SHOWN; id++) {
		buf_printf(&text, "%s", intern_get(&importer->problems, id).data);
		TRY(add_note(importer, &text));
	}
	if (problems > PROBLEMS_SHOWN)
		buf_printf(&text,
			   "%u more files could not be read; import on the machine that "
			   "recorded, or give --debug-dir",
			   problems - PROBLEMS_SHOWN);
	return add_note(importer, &text);
}

static struct tracer_error *finish(struct importer *importer)
{
	TRY(perf_queue_finish(&importer->queue));
	if (!importer->encoder)
		TRY(start(importer));
	TRY(import_pt_finish(importer));
	/* A recent perf ends with each event's own count, which includes what was reported. */
	TRY(import_lost(importer, NULL,
			importer->lost_by_counters -
				MIN(importer->lost, importer->lost_by_counters),
			"sample", IMPORT_LOSS_CURE));
	TRY(import_lost(importer, NULL, importer->damaged_samples, "sample",
			"they are damaged in the perf.data file"));
	/* Naming the last frames can still find problems. */
	encoder_flush(importer->encoder, importer->time);
	TRY(encoder_sync(importer->encoder));
	TRY(add_notes(importer));
	encoder_flush(importer->encoder, importer->time);
	TRY(encoder_sync(importer->encoder));
	return perf_file_damage(importer->file) ? NULL : file_sink_finish(&importer->sink);
}

static void importer_deinit(struct importer *importer)
{
	encoder_destroy(importer->encoder);
	unwinder_destroy(importer->unwinder);
	code_map_destroy(importer->code);
	inspector_destroy(importer->inspector);
	inspector_destroy(importer->names);
	import_pt_deinit(&importer->pt);
	model_deinit(&importer->model);
	object_put(importer->kernel);
	file_sink_deinit(&importer->sink);
	perf_file_close(importer->file);
	perf_queue_deinit(&importer->queue);
	buf_deinit(&importer->heap);
	vec_deinit(&importer->frames);
	vec_deinit(&importer->unused_counts);
	map_deinit(&importer->exited);
	intern_deinit(&importer->comms);
	intern_deinit(&importer->unused);
	intern_deinit(&importer->problems);
}

struct tracer_error *perf_import(int perf_fd, int trace_fd,
				 const struct perf_import_options *options,
				 struct perf_import_totals *ret)
{
	scoped(importer_deinit) struct importer importer = {
		.queue.deliver = deliver,
		.options = options,
		.problem_lock = PTHREAD_MUTEX_INITIALIZER,
		.kernel = object_create(bytes_of_string(KERNEL_OBJECT), bytes_of_string("")),
	};
	file_sink_init(&importer.sink, trace_fd);
	if (!importer.kernel)
		return tracer_error_nomem();
	TRY(perf_file_open(perf_fd, &importer.file));
	importer.meta = perf_file_meta(importer.file);
	for (;;) {
		struct perf_record record;
		TRY(perf_file_next(importer.file, &record));
		if (!record.type)
			break;
		TRY(take_record(&importer, &record));
	}
	TRY(finish(&importer));
	*ret = (struct perf_import_totals){ importer.samples, importer.pt_bytes,
					    encoder_totals(importer.encoder) };
	return NULL;
}
