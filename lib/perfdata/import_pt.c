/* Intel PT: its bytes are copied undecoded, with the facts and the code that decoding needs. */
#include "base/map_owned.h"
#include "insn/pt/events.h"
#include "perfdata/importer.h"

#define PIECE_SIZE (256 * KIB)
#define PADDING_LIMIT 7 /* perf pads a record's bytes with zeros to a multiple of 8. */

/* In perf_auxtrace.reserved of a queued piece of a record. */
enum piece_flag {
	PIECE_FIRST = 1,
	PIECE_LAST = 2,
};

struct aux_stream {
	struct perf_sample owner;
	uint64_t offset, reference;
	size_t held_zeros; /* After offset. The next record's offset tells how many are padding. */
	bool started;
	uint32_t flags;		   /* Of its next event. */
	VEC(uint64_t) truncations; /* The offsets after which bytes are missing. */
	size_t next_truncation;
};

static void read_cpu_model(const char *text, struct event_pt_config *config)
{
	/* "GenuineIntel,6,85,4", or the model and stepping in hexadecimal after dashes. */
	const char *next = text ? strpbrk(text, ",-") : NULL;
	__u64 *fields[] = { &config->family, &config->model, &config->stepping };
	for (size_t i = 0; next && *next && i < ARRAY_SIZE(fields); i++)
		*fields[i] = strtoull(next + 1, (char **)&next, i && *next == '-' ? 16 : 10);
}

static void read_config(struct importer *importer)
{
	const uint64_t *info = importer->pt.info;
	struct event_pt_config *config = &importer->pt.config;
	*config = (struct event_pt_config){
		.flags = (info[PT_INFO_PER_CPU] ? 0 : PT_PER_THREAD) |
			 (info[PT_INFO_SNAPSHOT] ? PT_SNAPSHOT : 0),
		.cpuid_15_eax = info[PT_INFO_CPUID_15_EAX],
		.cpuid_15_ebx = info[PT_INFO_CPUID_15_EBX],
		.nonturbo_ratio = info[PT_INFO_NONTURBO_RATIO],
	};
	read_cpu_model(importer->meta->strings[PERF_FEATURE_CPUID], config);
	for (size_t i = 0; i < importer->meta->events.count; i++) {
		const struct perf_event_attr *attr = &importer->meta->events.items[i]->attr;
		if (attr->sample_type & PERF_SAMPLE_AUX)
			config->flags |= PT_SAMPLED;
		if (attr->use_clockid)
			importer->pt.info[PT_INFO_HAS_TIME_ZERO] = 0;
		if (attr->type != info[PT_INFO_PMU_TYPE])
			continue;
		config->config = attr->config;
		config->flags |=
			(attr->exclude_user ? 0 : PT_USER) | (attr->exclude_kernel ? 0 : PT_KERNEL);
		if (info[PT_INFO_SWITCHES] == PT_SWITCHES_CPU_WIDE && !attr->enable_on_exec)
			config->flags |= PT_CPU_WIDE;
	}
}

struct tracer_error *import_pt_read_info(struct importer *importer,
					 const struct perf_record *record)
{
	struct import_pt *pt = &importer->pt;
	struct cursor cur = cursor_of(record->body);
	if ((uint32_t)cursor_u64(&cur) != PERF_AUXTRACE_INTEL_PT || pt->present)
		return NULL;
	pt->present = true;
	for (size_t i = 0; i < PT_INFO_COUNT; i++)
		pt->info[i] = cursor_u64(&cur);
	field_append(&pt->filter, perf_text(cursor_take(&cur, pt->info[PT_INFO_FILTER_SIZE])));
	read_config(importer);
	if (pt->info[PT_INFO_TIME_SHIFT] >= 64 || !pt->info[PT_INFO_TIME_MULT])
		pt->info[PT_INFO_HAS_TIME_ZERO] = 0;
	return perf_queue_add(&importer->queue, record, bytes_of_string(""), 0);
}

/* The bytes are from before perf read them, at the reference, and before all that precedes them. */
static uint64_t data_time(const struct importer *importer, uint64_t reference)
{
	const uint64_t *info = importer->pt.info;
	if (!reference || !info[PT_INFO_HAS_TIME_ZERO] || !importer->queue.latest)
		return importer->queue.latest;
	struct event_pt_clock clock = { info[PT_INFO_TIME_ZERO], info[PT_INFO_TIME_MULT],
					info[PT_INFO_TIME_SHIFT] };
	return MAX(importer->queue.latest, pt_clock_time(&clock, reference));
}

struct tracer_error *import_pt_read_data(struct importer *importer,
					 const struct perf_record *record)
{
	if (!importer->pt.present)
		return import_unused(importer, "buffers of hardware traces other than Intel PT");
	struct perf_auxtrace piece;
	struct cursor cur = cursor_of(record->body);
	cursor_read(&cur, sizeof(piece), &piece);
	struct perf_record queued = { record->type, 0, { (unsigned char *)&piece, sizeof(piece) } };
	uint64_t time = data_time(importer, piece.reference);
	for (piece.reserved = PIECE_FIRST;; piece.reserved = 0) {
		struct bytes data;
		TRY(perf_file_payload(importer->file, PIECE_SIZE, &data));
		if (!data.size || cur.failed)
			return NULL;
		piece.size -= data.size;
		piece.reserved |= piece.size ? 0 : PIECE_LAST;
		TRY(perf_queue_add(&importer->queue, &queued, data, time));
		piece.offset += data.size;
	}
}

static struct tracer_error *add_object(struct importer *importer,
				       const struct stored_object *stored, uint32_t flags)
{
	const struct object *object = stored->object;
	struct tracer_event event = import_event(importer, EVENT_pt_object, NULL);
	event.flags = flags;
	event.pt_object = (struct event_pt_object){ .key = stored->key,
						    .device = object->device,
						    .inode = object->inode,
						    .generation = object->generation };
	event.pt_object.path = field_append(&importer->heap, bytes_of_string(object->path));
	event.pt_object.build_id = field_append(&importer->heap, object_build_id(object));
	return import_add(importer, &event);
}

struct tracer_error *import_pt_object(struct importer *importer, struct object *object)
{
	struct import_pt *pt = &importer->pt;
	if (!pt->present || !object_has_file(object) ||
	    map_find(&pt->looked_for, (uintptr_t)object))
		return NULL;
	if (!map_insert(&pt->looked_for, (uintptr_t)object) ||
	    !vec_push(&pt->stored, (struct stored_object){ object, 0 }))
		return tracer_error_nomem();
	object_get(object);
	struct stored_object *stored = &pt->stored.items[pt->stored.count - 1];
	struct bytes code;
	if (!inspector_code(importer->inspector, object, &code))
		return NULL;
	/* Keys need to differ only within the file. */
	stored->key = hash_number(pt->stored.count);
	encoder_attach(importer->encoder, stored->key, code);
	return add_object(importer, stored, 0);
}

struct tracer_error *import_pt_state(struct importer *importer, uint32_t flags)
{
	struct import_pt *pt = &importer->pt;
	if (!pt->present)
		return NULL;
	struct tracer_event event = import_event(importer, EVENT_pt_config, NULL);
	event.flags = flags;
	event.pt_config = pt->config;
	event.pt_config.filter = field_append(&importer->heap, buf_bytes(&pt->filter));
	TRY(import_add(importer, &event));
	event.kind = EVENT_pt_clock;
	event.pt_clock =
		(struct event_pt_clock){ pt->info[PT_INFO_TIME_ZERO], pt->info[PT_INFO_TIME_MULT],
					 pt->info[PT_INFO_TIME_SHIFT] };
	if (pt->info[PT_INFO_HAS_TIME_ZERO])
		TRY(import_add(importer, &event));
	event.kind = EVENT_pt_switch;
	event.pt_switch = (struct event_pt_switch){ 0 };
	map_for_each(&pt->running, entry) {
		event.cpu = (uint32_t)entry->key;
		event.pid = (uint32_t)(entry->value >> 32);
		event.tid = (uint32_t)entry->value;
		if (event.tid)
			TRY(import_add(importer, &event));
	}
	vec_for_each(&pt->stored, stored)
		if (stored->key && flags & EVENT_CHECKPOINT)
			TRY(add_object(importer, stored, flags));
	return NULL;
}

struct tracer_error *import_pt_switch(struct importer *importer, const struct perf_sample *sample,
				      bool out)
{
	struct import_pt *pt = &importer->pt;
	if (!pt->present || pt->config.flags & PT_PER_THREAD || sample->cpu == PERF_NO_ID)
		return NULL;
	struct tracer_event event = import_event(importer, EVENT_pt_switch, sample);
	event.pt_switch.out = out;
	struct map_entry *entry = map_insert(&pt->running, event.cpu);
	if (!entry)
		return tracer_error_nomem();
	entry->value = out ? 0 : (uint64_t)event.pid << 32 | event.tid;
	return import_add(importer, &event);
}

struct tracer_error *import_pt_sample(struct importer *importer, const struct perf_sample *sample)
{
	if (!sample->aux.size)
		return NULL;
	if (!importer->pt.present)
		return import_unused(importer, "samples of hardware traces other than Intel PT");
	struct tracer_event event = import_event(importer, EVENT_pt_sample, sample);
	event.heap = sample->aux.data;
	event.pt_sample.data = field_span(0, sample->aux.size);
	importer->pt_bytes += sample->aux.size;
	return import_add(importer, &event);
}

static struct perf_sample thread_of(const struct importer *importer, uint32_t tid, uint32_t cpu)
{
	const struct task *task = model_task(&importer->model, tid);
	return (struct perf_sample){ .pid = task ? task->pid : tid, .tid = tid, .cpu = cpu };
}

static struct aux_stream *stream_of(struct importer *importer, uint32_t cpu, uint32_t tid)
{
	if (importer->pt.config.flags & PT_PER_THREAD)
		cpu = TRACER_NO_CPU;
	struct aux_stream *stream =
		map_get_zeroed(&importer->pt.streams, pt_stream_key(cpu, tid), sizeof(*stream));
	if (stream && !stream->started)
		stream->owner = thread_of(importer, cpu == TRACER_NO_CPU ? tid : 0, cpu);
	return stream;
}

struct tracer_error *import_pt_status(struct importer *importer, struct cursor *cur,
				      const struct perf_sample *sample)
{
	uint64_t offset = cursor_u64(cur), size = cursor_u64(cur), flags = cursor_u64(cur);
	if (!importer->pt.present || flags & PERF_AUX_FLAG_OVERWRITE)
		return NULL;
	struct aux_stream *stream = stream_of(importer, sample->cpu, sample->tid);
	if (!stream)
		return tracer_error_nomem();
	if (flags & PERF_AUX_FLAG_PARTIAL) {
		stream->flags |= PT_DATA_HOLES;
		TRY(import_lost(importer, sample, 1, "pt_data",
				"this CPU cannot trace while it runs a virtual machine"));
	}
	if (!(flags & PERF_AUX_FLAG_TRUNCATED))
		return NULL;
	if (!vec_push(&stream->truncations, offset + size))
		return tracer_error_nomem();
	return import_lost(importer, sample, 1, "pt_data",
			   "perf's AUX buffer filled; give `perf record` a larger -m ,SIZE");
}

/* Adds the stream's next bytes, with a gap at each truncation among them. */
static struct tracer_error *add_bytes(struct importer *importer, struct aux_stream *stream,
				      struct bytes data)
{
	for (struct cursor cur = cursor_of(data); cursor_left(&cur);) {
		uint64_t size = cursor_left(&cur);
		if (stream->next_truncation < stream->truncations.count) {
			uint64_t at = stream->truncations.items[stream->next_truncation];
			if (at <= stream->offset) {
				stream->flags |= PT_DATA_GAP;
				stream->next_truncation++;
				continue;
			}
			size = MIN(size, at - stream->offset);
		}
		struct tracer_event event = import_event(importer, EVENT_pt_data, &stream->owner);
		event.heap = cursor_take(&cur, size).data;
		event.pt_data = (struct event_pt_data){ stream->offset, stream->flags,
							stream->reference, field_span(0, size) };
		TRY(import_add(importer, &event));
		stream->offset += size;
		stream->flags = 0;
		importer->pt_bytes += size;
	}
	return NULL;
}

static struct tracer_error *add_zeros(struct importer *importer, struct aux_stream *stream,
				      size_t count)
{
	static const unsigned char zeros[PADDING_LIMIT];
	stream->held_zeros = 0;
	return add_bytes(importer, stream, (struct bytes){ zeros, count });
}

static struct tracer_error *begin_record(struct importer *importer, struct aux_stream *stream,
					 const struct perf_auxtrace *piece)
{
	bool continues = stream->started && !(importer->pt.config.flags & PT_SNAPSHOT) &&
			 piece->offset - stream->offset <= stream->held_zeros;
	TRY(add_zeros(importer, stream,
		      continues ? piece->offset - stream->offset : stream->held_zeros));
	stream->flags |= continues ? 0 : PT_DATA_GAP;
	stream->offset = piece->offset;
	stream->reference = piece->reference;
	stream->started = true;
	/* With no word of who ran on the CPU, it is the thread that perf was asked to trace. */
	if (import_id(piece->tid) && !map_find(&importer->pt.running, piece->cpu)) {
		struct perf_sample thread = thread_of(importer, piece->tid, piece->cpu);
		return import_pt_switch(importer, &thread, false);
	}
	return NULL;
}

struct tracer_error *import_pt_data(struct importer *importer, const struct perf_record *record)
{
	struct perf_auxtrace piece;
	struct cursor cur = cursor_of(record->body);
	cursor_read(&cur, sizeof(piece), &piece);
	struct bytes data = cursor_take(&cur, cursor_left(&cur));
	struct aux_stream *stream = stream_of(importer, piece.cpu, piece.tid);
	if (!stream)
		return tracer_error_nomem();
	if (piece.reserved & PIECE_FIRST)
		TRY(begin_record(importer, stream, &piece));
	for (; piece.reserved & PIECE_LAST && stream->held_zeros < PADDING_LIMIT && data.size &&
	       !data.data[data.size - 1];
	     data.size--)
		stream->held_zeros++;
	return add_bytes(importer, stream, data);
}

struct tracer_error *import_pt_finish(struct importer *importer)
{
	map_for_each(&importer->pt.streams, entry) {
		struct aux_stream *stream = entry->pointer;
		TRY(add_zeros(importer, stream, stream->held_zeros));
	}
	return NULL;
}

void import_pt_deinit(struct import_pt *pt)
{
	map_for_each(&pt->streams, entry)
		vec_deinit(&((struct aux_stream *)entry->pointer)->truncations);
	vec_for_each(&pt->stored, stored)
		object_put(stored->object);
	vec_deinit(&pt->stored);
	map_free_all(&pt->streams);
	map_deinit(&pt->running);
	map_deinit(&pt->looked_for);
	buf_deinit(&pt->filter);
}
