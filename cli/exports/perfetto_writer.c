#include "exports/perfetto_writer.h"

#include "exports/message.h"
#include "print/cell.h"
#include "query/tracepoint_fields.h"
#include "text/safe.h"

#define ANNOTATION_LIMIT 64 /* More than any tracepoint has fields. */
#define SEQUENCE_ID 1
#define STATE_CLEARED 1
#define NEEDS_STATE 2

void perfetto_deinit(struct perfetto *perfetto)
{
	buf_deinit(&perfetto->out);
	buf_deinit(&perfetto->name);
	intern_deinit(&perfetto->tracks);
	map_deinit(&perfetto->starts);
	call_tree_deinit(&perfetto->tree);
	map_deinit(&perfetto->callstacks);
	map_deinit(&perfetto->mappings);
	vec_deinit(&perfetto->path);
}

struct tracer_error *perfetto_flush(struct perfetto *perfetto)
{
	return print_flush(&perfetto->out, perfetto->file);
}

static void packet_put(struct perfetto *perfetto, Perfetto__Packet *packet)
{
	message_set(*packet, sequence, SEQUENCE_ID);
	if (!perfetto->started || packet->interned || packet->sample)
		message_set(*packet, sequence_flags,
			    perfetto->started ? NEEDS_STATE : STATE_CLEARED);
	perfetto->started = true;
	Perfetto__Trace trace = PERFETTO__TRACE__INIT;
	message_set_one(trace, packets, &packet);
	message_put(&perfetto->out, &trace.base);
}

#define PACKET_PUT(perfetto, field, message)                      \
	do {                                                      \
		Perfetto__Packet packet = PERFETTO__PACKET__INIT; \
		packet.field = &(message);                        \
		packet_put(perfetto, &packet);                    \
	} while (0)

/* Valid UTF-8, which lasts until the next call. */
static char *name_of(struct perfetto *perfetto, struct bytes name)
{
	perfetto->name.size = 0;
	text_put_utf8(&perfetto->name, name);
	return (char *)text_string(&perfetto->name);
}

static uint64_t start_of(const struct perfetto *perfetto, uint32_t tid)
{
	const struct map_entry *entry = map_find(&perfetto->starts, tid);
	return entry ? entry->value : 0;
}

/*
 * Ids are reused, and start_ns tells their owners apart. A task without one was made up for an
 * event after an exit, and is the last owner. True if the task takes the tid over from another.
 */
static bool tid_claim(struct perfetto *perfetto, const struct task *task)
{
	uint64_t before = start_of(perfetto, task->tid);
	if (!task->start_ns || task->start_ns == before)
		return false;
	struct map_entry *entry = map_insert(&perfetto->starts, task->tid);
	perfetto->out.failed |= !entry;
	if (entry)
		entry->value = task->start_ns;
	return before;
}

/* Starts the description of a track. False if it has one already. */
static bool track_is_new(struct perfetto *perfetto, char type, uint32_t owner, const char *name,
			 Perfetto__Track *track)
{
	uint64_t start = start_of(perfetto, owner);
	struct buf *key = &perfetto->name;
	key->size = 0;
	buf_put(key, &type, sizeof(type));
	buf_put(key, &owner, sizeof(owner));
	buf_put(key, &start, sizeof(start));
	text_put(key, name ?: "");
	uint32_t known = intern_count(&perfetto->tracks);
	perfetto__track__init(track);
	message_set(*track, uuid, intern_add(&perfetto->tracks, key->data, key->size));
	perfetto->out.failed |= !track->uuid;
	return track->uuid > known;
}

/* Readers give a sample to the thread that was described last before its time. 0 is no time. */
static void owner_put(struct perfetto *perfetto, Perfetto__Track *track, uint64_t since)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	if (since)
		message_set(packet, timestamp, since);
	packet.track = track;
	packet_put(perfetto, &packet);
}

static void process_describe(struct perfetto *perfetto, const struct task *task, uint64_t since)
{
	Perfetto__Track track;
	if (!track_is_new(perfetto, 'p', task->pid, NULL, &track))
		return;
	Perfetto__Process process = PERFETTO__PROCESS__INIT;
	message_set(process, pid, (int32_t)task->pid);
	process.name = name_of(perfetto, bytes_of_string(task_name(task)));
	track.process = &process;
	owner_put(perfetto, &track, since);
}

static uint64_t thread_describe(struct perfetto *perfetto, const struct task *task, uint64_t since)
{
	Perfetto__Track track;
	if (!track_is_new(perfetto, 't', task->tid, NULL, &track))
		return track.uuid;
	process_describe(perfetto, task, since);
	Perfetto__Thread thread = PERFETTO__THREAD__INIT;
	message_set(thread, pid, (int32_t)task->pid);
	message_set(thread, tid, (int32_t)task->tid);
	thread.name = name_of(perfetto, bytes_of_string(task->comm));
	track.thread = &thread;
	owner_put(perfetto, &track, since);
	return track.uuid;
}

uint64_t perfetto_thread_track(struct perfetto *perfetto, const struct task *task, const char *name)
{
	uint64_t since = tid_claim(perfetto, task) ? task->start_ns : 0;
	if (!name)
		return thread_describe(perfetto, task, since);
	Perfetto__Track track;
	if (track_is_new(perfetto, 't', task->tid, name, &track)) {
		message_set(track, parent, thread_describe(perfetto, task, since));
		track.name = name_of(perfetto, bytes_of_string(name));
		PACKET_PUT(perfetto, track, track);
	}
	return track.uuid;
}

uint64_t perfetto_counter_track(struct perfetto *perfetto, const char *name)
{
	Perfetto__Track track;
	Perfetto__Counter counter = PERFETTO__COUNTER__INIT;
	if (track_is_new(perfetto, 'c', 0, name, &track)) {
		track.name = name_of(perfetto, bytes_of_string(name));
		track.counter = &counter;
		PACKET_PUT(perfetto, track, track);
	}
	return track.uuid;
}

static void event_put(struct perfetto *perfetto, uint64_t track, Perfetto__Event__Type type,
		      uint64_t time, Perfetto__Event *event)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	message_set(*event, track, track);
	message_set(*event, type, type);
	message_set(packet, timestamp, time);
	packet.event = event;
	packet_put(perfetto, &packet);
}

void perfetto_event(struct perfetto *perfetto, uint64_t track, Perfetto__Event__Type type,
		    uint64_t time, struct bytes name, const char *key, int64_t value)
{
	Perfetto__Event event = PERFETTO__EVENT__INIT;
	Perfetto__Annotation annotation = PERFETTO__ANNOTATION__INIT, *pointer = &annotation;
	if (key) {
		annotation.name = (char *)key;
		message_set(annotation, number, value);
		message_set_one(event, annotations, &pointer);
	}
	event.name = name.size ? name_of(perfetto, name) : NULL;
	event_put(perfetto, track, type, time, &event);
}

/* Its texts go to `texts`, which must last as long as the annotation. */
static void annotation_fill(Perfetto__Annotation *annotation, const struct tracepoint_field *field,
			    struct buf texts[2])
{
	*annotation = (Perfetto__Annotation)PERFETTO__ANNOTATION__INIT;
	text_put_utf8(&texts[0], field->name);
	annotation->name = (char *)text_string(&texts[0]);
	if (field->type == TRACEPOINT_UINT) {
		message_set(*annotation, count, field->number);
	} else if (field->type == TRACEPOINT_INT) {
		message_set(*annotation, number, (int64_t)field->number);
	} else if (field->type == TRACEPOINT_ADDR) {
		message_set(*annotation, address, field->number);
	} else {
		(field->type == TRACEPOINT_TEXT ? text_put_utf8 : text_put_hex)(&texts[1],
										field->bytes);
		annotation->text = (char *)text_string(&texts[1]);
	}
}

void perfetto_tracepoint(struct perfetto *perfetto, uint64_t track, struct bytes name,
			 const struct tracer_event *hit)
{
	Perfetto__Annotation annotations[ANNOTATION_LIMIT], *pointers[ANNOTATION_LIMIT];
	struct buf texts[ANNOTATION_LIMIT][2] = { 0 };
	Perfetto__Event event = PERFETTO__EVENT__INIT;
	struct tracepoint_field field;
	size_t count = 0;
	for (struct cursor cur = tracepoint_fields_of(hit);
	     count < ANNOTATION_LIMIT && tracepoint_field_next(&cur, &field); count++)
		annotation_fill(pointers[count] = &annotations[count], &field, texts[count]);
	event.n_annotations = count;
	event.annotations = pointers;
	event.name = name_of(perfetto, name);
	event_put(perfetto, track, PERFETTO__EVENT__TYPE__INSTANT, hit->time, &event);
	for (size_t i = 0; i < count; i++) {
		perfetto->out.failed |= texts[i][0].failed || texts[i][1].failed;
		buf_deinit(&texts[i][0]);
		buf_deinit(&texts[i][1]);
	}
}

void perfetto_count(struct perfetto *perfetto, uint64_t track, uint64_t time, int64_t value)
{
	Perfetto__Event event = PERFETTO__EVENT__INIT;
	message_set(event, counter_value, value);
	event_put(perfetto, track, PERFETTO__EVENT__TYPE__COUNTER, time, &event);
}

#define INTERN(perfetto, field, element)                                \
	do {                                                            \
		Perfetto__Interned interned = PERFETTO__INTERNED__INIT; \
		__typeof__(element) *pointer = &(element);              \
		message_set_one(interned, field, &pointer);             \
		PACKET_PUT(perfetto, interned, interned);               \
	} while (0)

static bool is_first_use(struct perfetto *perfetto, struct map *used, uint64_t id)
{
	if (map_find(used, id))
		return false;
	perfetto->out.failed |= !map_insert(used, id);
	return true;
}

/* Its id is that of its path in the tree. Readers put a slash before each part of a path. */
static void mapping_intern(struct perfetto *perfetto, uint64_t id)
{
	const char *path = call_tree_string(&perfetto->tree, (uint32_t)id);
	Perfetto__Text text = PERFETTO__TEXT__INIT;
	message_set(text, id, id);
	text.text = name_of(perfetto, bytes_of_string(path + (*path == '/')));
	INTERN(perfetto, paths, text);
	Perfetto__Mapping mapping = PERFETTO__MAPPING__INIT;
	message_set(mapping, id, id);
	message_set_one(mapping, path, &id);
	INTERN(perfetto, mappings, mapping);
}

static void frame_intern(struct perfetto *perfetto, uint32_t id)
{
	const struct label *label = call_tree_label(&perfetto->tree, id);
	if (is_first_use(perfetto, &perfetto->mappings, label->object))
		mapping_intern(perfetto, label->object);
	scoped(buf_deinit) struct buf title = { 0 };
	Perfetto__Text text = PERFETTO__TEXT__INIT;
	message_set(text, id, id);
	text.text =
		name_of(perfetto, bytes_of_string(call_tree_title(&perfetto->tree, id, &title)));
	INTERN(perfetto, functions, text);
	Perfetto__Frame frame = PERFETTO__FRAME__INIT;
	message_set(frame, id, id);
	message_set(frame, function, id);
	message_set(frame, mapping, label->object);
	message_set(frame, offset, label->address);
	INTERN(perfetto, frames, frame);
}

static struct tracer_error *callstack_intern(struct perfetto *perfetto, uint32_t id)
{
	const struct call_node *nodes = perfetto->tree.nodes.items;
	while (perfetto->labels_written < intern_count(&perfetto->tree.labels))
		frame_intern(perfetto, ++perfetto->labels_written);
	Perfetto__Callstack callstack = PERFETTO__CALLSTACK__INIT;
	for (uint32_t node = id; node != CALL_TREE_ROOT; node = nodes[node].parent)
		callstack.n_frames++;
	if (!vec_ensure(&perfetto->path, callstack.n_frames))
		return tracer_error_nomem();
	callstack.frames = perfetto->path.items;
	for (size_t i = callstack.n_frames, node = id; i--; node = nodes[node].parent)
		callstack.frames[i] = nodes[node].label;
	message_set(callstack, id, id);
	INTERN(perfetto, callstacks, callstack);
	return NULL;
}

struct tracer_error *perfetto_sample(struct perfetto *perfetto, const struct tracer_event *event)
{
	uint32_t node = CALL_TREE_ROOT;
	TRY(call_tree_node(&perfetto->tree, perfetto->reader, (uint32_t)event->sample.stack,
			   &node));
	if (is_first_use(perfetto, &perfetto->callstacks, node))
		TRY(callstack_intern(perfetto, node));
	Perfetto__Sample sample = PERFETTO__SAMPLE__INIT;
	if (event->cpu != TRACER_NO_CPU)
		message_set(sample, cpu, event->cpu);
	message_set(sample, pid, event->pid);
	message_set(sample, tid, event->tid);
	message_set(sample, callstack, node);
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	message_set(packet, timestamp, event->time);
	packet.sample = &sample;
	packet_put(perfetto, &packet);
	return NULL;
}
