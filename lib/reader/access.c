/* Questions about a reader, its tables and its events. */
#include "reader/state.h"

#define OVERRUN_SIZE (4 * MIB)

const char *tracer_reader_info(const struct tracer_reader *reader, const char *key)
{
	vec_for_each(&reader->info, pair)
		if (!strcmp(pair->key, key))
			return pair->value;
	return NULL;
}

const char *tracer_reader_info_key(const struct tracer_reader *reader, size_t index)
{
	return index < reader->info.count ? reader->info.items[index].key : NULL;
}

uint64_t tracer_reader_start_ns(const struct tracer_reader *reader)
{
	return reader->input.start_time;
}

uint64_t tracer_reader_end_ns(const struct tracer_reader *reader)
{
	return reader->input.end_time;
}

uint64_t tracer_reader_lost(const struct tracer_reader *reader)
{
	return reader->input.lost - reader->input.lost_before;
}

uint64_t reader_from_ns(const struct tracer_reader *reader)
{
	return MAX(reader->filter.from, reader->input.start_time);
}

uint64_t reader_to_ns(const struct tracer_reader *reader)
{
	return MAX(MIN(reader->filter.to, reader->input.end_time), reader_from_ns(reader));
}

uint64_t reader_limit_ns(const struct tracer_reader *reader)
{
	return reader->filter.to;
}

const struct model *reader_model(const struct tracer_reader *reader)
{
	return &reader->model;
}

void reader_plan(struct tracer_reader *reader)
{
	kind_set returned = reader->wanted & reader->filter.kinds;
	/* A pipe goes on in the same chunk under the next filter, where kinds cannot be added. */
	reader->decoded = (reader->input.stream ? reader->wanted : returned) | reader->needed;
	for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++) {
		bool is_notice = NOTICE_KINDS & KIND_BIT(kind);
		bool is_returned = returned & KIND_BIT(kind);
		unsigned handling = is_returned ? HANDLE_RETURN : 0;
		if (is_notice || kind == EVENT_program_name)
			handling |= HANDLE_NOTE;
		if ((is_notice || is_returned) &&
		    (reader->layouts[kind].strings | reader->layouts[kind].stacks))
			handling |= is_notice || reader->keeps & KEEP_IDS ? HANDLE_TRANSLATE
									  : HANDLE_CLEAR;
		reader->handling[kind] = (uint8_t)handling;
	}
}

void reader_want(struct tracer_reader *reader, kind_set kinds)
{
	reader->wanted = kinds;
	reader_plan(reader);
}

void reader_keep_only(struct tracer_reader *reader, unsigned keeps)
{
	if (reader->model.task_count)
		return;
	reader->keeps = keeps;
	reader->needed = NOTICE_KINDS | KIND_BIT(EVENT_program_name) | MODEL_TASK_KINDS |
			 (keeps & KEEP_STATES ? MODEL_STATE_KINDS : 0) |
			 (keeps & KEEP_MAPPINGS ? MODEL_MAPPING_KINDS : 0);
	reader->model.ignores_mappings = !(keeps & KEEP_MAPPINGS);
	reader->model.keep_history = keeps & KEEP_ENDED_TASKS;
	reader_plan(reader);
}

void reader_on_task_end(struct tracer_reader *reader, task_end_fn *fn, void *arg)
{
	reader->model.on_task_end = fn;
	reader->model.task_end_arg = arg;
}

void reader_read_on(struct tracer_reader *reader)
{
	reader->overrun = OVERRUN_SIZE;
}

uint64_t reader_reached_ns(const struct tracer_reader *reader)
{
	return reader->chunk.header.type ? reader->chunk.header.last_time : reader->input.end_time;
}

void tracer_reader_limit_threads(struct tracer_reader *reader, uint32_t count)
{
	reader->events.ahead.prefetchers_forgone = PREFETCHER_LIMIT - MIN(count, PREFETCHER_LIMIT);
}

void reader_force_threads(struct tracer_reader *reader)
{
	reader->events.ahead.eager = true;
}

bool reader_selects_task(const struct tracer_reader *reader, const struct task *task)
{
	if (reader->request_glob && !(task && scope_has_thread(&reader->scope, task->tid)))
		return false;
	return task ? filter_selects_task(&reader->filter, task->pid, task->tid, task)
		    : filter_selects_task(&reader->filter, 0, 0, NULL);
}

bool reader_selects_cpu(const struct tracer_reader *reader, uint32_t cpu)
{
	return filter_selects_cpu(&reader->filter, cpu);
}

const char *reader_request_glob(const struct tracer_reader *reader)
{
	return reader->request_glob;
}

bool reader_clips(const struct tracer_reader *reader, uint32_t tid, uint64_t *from, uint64_t *to)
{
	return !reader->request_glob || scope_clip(&reader->scope, tid, from, to);
}

bool reader_is_stream(const struct tracer_reader *reader)
{
	return reader->input.stream;
}

void reader_progress(const struct tracer_reader *reader, uint64_t *done, uint64_t *total)
{
	*done = reader->input.position;
	*total = reader->input.size;
}

void reader_on_chunk(struct tracer_reader *reader, void (*fn)(void *arg), void *arg)
{
	reader->on_chunk = fn;
	reader->chunk_arg = arg;
}

void reader_on_notice(struct tracer_reader *reader,
		      void (*fn)(void *arg, const struct tracer_event *event), void *arg)
{
	reader->on_notice = fn;
	reader->notice_arg = arg;
}

uint64_t reader_page_size(const struct tracer_reader *reader)
{
	uint64_t size = strtoull(tracer_reader_info(reader, "page_size") ?: "", NULL, 10);
	return size > SMALLEST_PAGE_SIZE && size <= MIB && powerof2(size) ? size
									  : SMALLEST_PAGE_SIZE;
}

void reader_show_internal_frames(struct tracer_reader *reader)
{
	reader->dictionary.keeps_internal = true;
}

void reader_set_namer(struct tracer_reader *reader, struct namer *namer)
{
	reader->dictionary.namer = namer;
}

const char *reader_string(const struct tracer_reader *reader, uint32_t id)
{
	return (const char *)intern_get(&reader->dictionary.strings, id).data;
}

const char *reader_object_name(const struct tracer_reader *reader, const char *path)
{
	return program_names_find(&reader->program_names, path);
}

const struct frame *reader_frame(const struct tracer_reader *reader, uint32_t id)
{
	return (const struct frame *)intern_get(&reader->dictionary.frames, id).data;
}

struct stack_node reader_stack(const struct tracer_reader *reader, uint32_t id)
{
	return id ? reader->dictionary.stacks.items[id - 1] : (struct stack_node){ 0 };
}

const char *reader_function(const struct tracer_reader *reader, const struct frame *frame,
			    uint32_t name_index)
{
	if (frame->flags & FRAME_TRUNCATED)
		return "[truncated]";
	uint32_t name = frame->names[name_index].function;
	return name ? reader_string(reader, name) : "[unknown]";
}

bool tracer_reader_frame(const struct tracer_reader *reader, uint64_t *position,
			 struct tracer_frame *frame)
{
	uint32_t stack = (uint32_t)*position, index = (uint32_t)(*position >> 32);
	if (!stack || stack > reader->dictionary.stacks.count)
		return false;
	struct stack_node node = reader_stack(reader, stack);
	const struct frame *found = reader_frame(reader, node.frame);
	if (index >= found->name_count)
		return false;
	struct tracer_frame whole = {
		.size = frame->size,
		.line = found->names[index].line,
		.function = reader_function(reader, found, index),
		.object = reader_string(reader, found->object),
		.file = reader_string(reader, found->names[index].file),
		.offset = found->offset,
		.inlined = index + 1 < found->name_count,
		.kernel = !!(found->flags & FRAME_KERNEL),
	};
	memset(frame, 0, whole.size);
	memcpy(frame, &whole, MIN(whole.size, sizeof(whole)));
	*position = whole.inlined ? *position + (1ULL << 32) : node.callers;
	return true;
}

uint64_t tracer_event_time_ns(const struct tracer_event *event)
{
	return event->time;
}

uint32_t tracer_event_cpu(const struct tracer_event *event)
{
	return event->cpu;
}

uint32_t tracer_event_pid(const struct tracer_event *event)
{
	return event->pid;
}

uint32_t tracer_event_tid(const struct tracer_event *event)
{
	return event->tid;
}

const char *tracer_event_comm(const struct tracer_event *event)
{
	return event->task ? event->task->comm : "";
}

const char *tracer_event_kind(const struct tracer_event *event)
{
	return event_kinds[event->kind].name;
}

const char *tracer_event_field(const struct tracer_event *event, size_t index)
{
	const struct kind_info *kind = &event_kinds[event->kind];
	return index < kind->field_count ? kind->fields[index].name : NULL;
}

/* FIELD_TYPE_COUNT if the event has no such field. */
static enum field_type find_field(const struct tracer_event *event, const char *name, uint64_t *ret)
{
	const struct kind_info *kind = &event_kinds[event->kind];
	for (uint32_t i = 0; i < kind->field_count; i++) {
		if (!strcmp(kind->fields[i].name, name)) {
			*ret = event->fields[i];
			return kind->fields[i].type;
		}
	}
	return FIELD_TYPE_COUNT;
}

bool tracer_event_number(const struct tracer_event *event, const char *field, uint64_t *ret)
{
	uint64_t value = 0;
	enum field_type type = find_field(event, field, &value);
	if (type == FIELD_STRING || type == FIELD_TEXT || type == FIELD_DATA ||
	    type == FIELD_TYPE_COUNT)
		return false;
	*ret = value;
	return true;
}

const void *tracer_event_bytes(const struct tracer_reader *reader, const struct tracer_event *event,
			       const char *field, size_t *size)
{
	uint64_t value = 0;
	enum field_type type = find_field(event, field, &value);
	if (type != FIELD_STRING && type != FIELD_TEXT && type != FIELD_DATA)
		return NULL;
	struct bytes bytes = type == FIELD_STRING
				     ? intern_get(&reader->dictionary.strings, (uint32_t)value)
				     : event_bytes(event, value);
	*size = bytes.size;
	return bytes.data;
}

bool source_was_recorded(const struct tracer_reader *reader, const char *source)
{
	const char *events = tracer_reader_info(reader, "events") ?: "";
	for (const char *at = events; (at = strstr(at, source)); at++)
		if ((at == events || strchr(", ", at[-1])) && strchr(", ", at[strlen(source)]))
			return true;
	return false;
}
