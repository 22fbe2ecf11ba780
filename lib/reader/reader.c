/* Opening a trace, and the walk through its chunks and events. */
#include <fcntl.h>
#include <inttypes.h>

#include "model/mappings.h"
#include "reader/state.h"

static const char *keep_text(struct tracer_reader *reader, struct bytes text)
{
	uint32_t id = intern_add(&reader->info_text, text.data, text.size);
	return id ? (const char *)intern_get(&reader->info_text, id).data : NULL;
}

static struct tracer_error *read_info(struct tracer_reader *reader, struct cursor *cur)
{
	if (reader->info.count)
		return NULL;
	for (uint64_t count = cursor_varint(cur); count; count--) {
		struct bytes key = cursor_sized(cur), value = cursor_sized(cur);
		if (cur->failed)
			break;
		struct info_pair pair = { keep_text(reader, key), keep_text(reader, value) };
		if (!pair.key || !pair.value || !vec_push(&reader->info, pair))
			return tracer_error_nomem();
	}
	return NULL;
}

/* Notices missing chunks and new segments from the numbering. */
static void follow_sequence(struct tracer_reader *reader, const struct found_chunk *chunk)
{
	const struct chunk_header *last = &reader->chunk.header, *next = &chunk->header;
	bool opens = next->type == CHUNK_SEGMENT;
	bool follows =
		opens ? next->segment == last->segment + 1 && next->first_time == last->last_time
		      : next->segment == last->segment && next->sequence == last->sequence + 1;
	if (last->type ? !follows || last->type == CHUNK_END : !opens)
		input_mark_damage(&reader->input, chunk->offset);
	if (opens || !last->type || next->segment != last->segment) {
		dictionary_begin_segment(&reader->dictionary);
		if (!reader->model.keep_history)
			objects_prune(&reader->model);
		reader->needs_checkpoint = !last->type || reader->input.damaged;
	}
	reader->chunk = *chunk;
}

static struct tracer_error *read_chunk(struct tracer_reader *reader,
				       const struct found_chunk *chunk)
{
	const struct chunk_header *header = &chunk->header, *last = &reader->chunk.header;
	if (header->type == CHUNK_ATTACHMENT)
		return reader->input.stream ? attachment_keep(reader, chunk) : NULL;
	/* A stretch of the file that is there twice must not be counted twice. */
	if (last->type && (header->first_time < last->last_time ||
			   ((uint64_t)header->segment << 32 | header->sequence) <=
				   ((uint64_t)last->segment << 32 | last->sequence))) {
		input_mark_damage(&reader->input, chunk->offset);
		return NULL;
	}
	follow_sequence(reader, chunk);
	bool intact;
	struct cursor cur;
	TRY(chunk_events_load(&reader->events, chunk, reader->decoded, reader->filter.to, &cur,
			      &intact));
	if (!intact)
		return NULL;

	if (header->type == CHUNK_SEGMENT) {
		TRY(read_info(reader, &cur));
		reader->model.page_size = reader_page_size(reader);
	} else if (header->type == CHUNK_FRAMES) {
		reader->dictionary.attachment = reader_attachment;
		reader->dictionary.reader = reader;
		dictionary_read_frames(&reader->dictionary, &cur);
	} else if (header->type == CHUNK_EVENTS) {
		dictionary_read_strings_and_stacks(&reader->dictionary, &cur);
		TRY(chunk_events_open(&reader->events, &cur));
	}
	if (cur.failed)
		input_mark_damage(&reader->input, chunk->offset);
	return reader->dictionary.out_of_memory ? tracer_error_nomem() : NULL;
}

/* Whether the chunk is one to stop at. Otherwise one past the range counts against the overrun. */
static bool is_beyond_range(struct tracer_reader *reader, const struct chunk_header *header)
{
	if (header->type == CHUNK_ATTACHMENT || header->first_time <= reader->filter.to)
		return false;
	/* PT is stored when its buffer is drained, which can be any time after it ran. */
	if (reader->wanted & reader->filter.kinds & KIND_BIT(EVENT_pt_data) &&
	    source_was_recorded(reader, "pt"))
		return false;
	if (!reader->overrun)
		return true;
	reader->overrun -= MIN(reader->overrun, CHUNK_HEADER_SIZE + header->stored_size);
	return false;
}

/* Sets *more unless the input or the range has ended. */
static struct tracer_error *next_chunk(struct tracer_reader *reader, bool *more)
{
	if (reader->events.malformed || reader->dictionary.saw_undefined)
		input_mark_damage(&reader->input, reader->chunk.offset);
	reader->events.malformed = reader->dictionary.saw_undefined = false;
	if (reader->on_chunk)
		reader->on_chunk(reader->chunk_arg);
	struct found_chunk chunk;
	TRY(input_next(&reader->input, &chunk));
	*more = chunk.header.type && !is_beyond_range(reader, &chunk.header);
	if (chunk.header.type && !*more)
		reader->input.position = chunk.offset;
	return *more ? read_chunk(reader, &chunk) : NULL;
}

static void clear_ids(const struct tracer_reader *reader, struct tracer_event *event)
{
	const struct kind_layout *layout = &reader->layouts[event->kind];
	for (uint32_t mask = layout->strings | layout->stacks; mask;)
		event->fields[mask_pop(&mask)] = 0;
}

static struct tracer_error *translate_ids(struct tracer_reader *reader, struct tracer_event *event)
{
	const struct kind_layout *layout = &reader->layouts[event->kind];
	for (uint32_t mask = layout->strings; mask;) {
		__u64 *field = &event->fields[mask_pop(&mask)];
		if (*field)
			*field = dictionary_string(&reader->dictionary, *field);
	}
	for (uint32_t mask = layout->stacks; mask;) {
		__u64 *field = &event->fields[mask_pop(&mask)];
		if (*field)
			*field = dictionary_stack(&reader->dictionary, *field);
	}
	return unlikely(reader->dictionary.out_of_memory) ? tracer_error_nomem() : NULL;
}

static struct tracer_error *event_note(struct tracer_reader *reader,
				       const struct tracer_event *event)
{
	if (event->kind == EVENT_program_name)
		return program_names_add(&reader->program_names, event);
	if (reader->on_notice)
		reader->on_notice(reader->notice_arg, event);
	return NULL;
}

struct tracer_error *reader_next_until(struct tracer_reader *reader, uint64_t until,
				       const struct tracer_event **ret)
{
	struct tracer_event *event = &reader->event;
	reader->has_read = true;
	for (bool more = true; more;) {
		if (likely(!reader->withheld) &&
		    !chunk_events_next(&reader->events, reader->decoded, event)) {
			TRY(next_chunk(reader, &more));
			continue;
		}
		if (unlikely(event->flags & EVENT_CHECKPOINT) && !reader->needs_checkpoint)
			continue;
		reader->withheld = event->time > until;
		if (unlikely(reader->withheld))
			break;
		reader->applied_ns = event->time;
		TRY(model_apply(&reader->model, event));
		unsigned handling = reader->handling[event->kind];
		if (handling & HANDLE_TRANSLATE)
			TRY(translate_ids(reader, event));
		else if (handling & HANDLE_CLEAR)
			clear_ids(reader, event);
		if (unlikely(handling & HANDLE_NOTE))
			TRY(event_note(reader, event));
		if (handling & HANDLE_RETURN) {
			*ret = event;
			return NULL;
		}
	}
	*ret = NULL;
	return NULL;
}

struct tracer_error *reader_next_unfiltered(struct tracer_reader *reader,
					    const struct tracer_event **ret)
{
	return reader_next_until(reader, UINT64_MAX, ret);
}

bool reader_selects_event(const struct tracer_reader *reader, const struct tracer_event *event)
{
	const struct filter *filter = &reader->filter;
	if (unlikely(reader->request_glob) && !scope_has(&reader->scope, event->tid, event->time))
		return false;
	return event->time >= reader->floor && event->time <= filter->to &&
	       (!filter_is_narrow(filter) ||
		(filter_selects_cpu(filter, event->cpu) &&
		 filter_selects_task(filter, event->pid, event->tid, event->task)));
}

struct tracer_error *tracer_reader_next(struct tracer_reader *reader,
					const struct tracer_event **ret)
{
	const struct tracer_event *event;
	do
		TRY(reader_next_until(reader, reader->filter.to, &event));
	while (event && !reader_selects_event(reader, event));
	*ret = event;
	return NULL;
}

struct tracer_error *tracer_reader_seek(struct tracer_reader *reader, uint64_t time_ns)
{
	struct input *input = &reader->input;
	time_ns = MAX(time_ns, reader->filter.from);
	if (input->stream && reader->has_read && time_ns <= reader->applied_ns)
		return tracer_error_create(-ESPIPE,
					   "a pipe can be read only once: save it to a file");
	reader->floor = time_ns;
	reader->overrun = 0;
	if (input->stream) {
		reader_keep_only(reader, KEEP_ALL);
		return NULL;
	}

	/* Events at exactly a segment's time may lie at the end of the one before. */
	input->position = TRACE_HEADER_SIZE;
	vec_for_each(&input->segments, segment)
		if (segment->value < time_ns)
			input->position = segment->offset;
	model_deinit(&reader->model);
	reader_keep_only(reader, KEEP_ALL);
	chunk_events_reset(&reader->events);
	reader->chunk.header.type = 0;
	reader->withheld = false;
	return NULL;
}

struct tracer_error *reader_rewind(struct tracer_reader *reader)
{
	return tracer_reader_seek(reader, 0);
}

struct tracer_error *tracer_reader_filter(struct tracer_reader *reader,
					  const struct tracer_filter *filter)
{
	struct filter copy;
	TRY(filter_init(&copy, filter));
	filter_deinit(&reader->filter);
	reader->filter = copy;
	reader_want(reader, ALL_KINDS);
	return reader_rewind(reader);
}

static struct tracer_error *reader_create(int fd, struct tracer_reader **ret)
{
	scoped(tracer_reader_close_pointee) struct tracer_reader *reader =
		calloc(1, sizeof(*reader));
	if (!reader) {
		close(fd);
		return tracer_error_nomem();
	}
	reader->filter.to = UINT64_MAX;
	reader->events.input = &reader->input;
	for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++)
		reader->layouts[kind] = event_kind_layout(kind);
	TRY(input_init(&reader->input, fd));
	bool more;
	if (reader->input.stream)
		TRY(next_chunk(reader, &more));
	/* Every segment opens with the facts, so a damaged first one does not lose them. */
	for (size_t i = 0; i < reader->input.segments.count && !reader->info.count; i++) {
		reader->input.position = reader->input.segments.items[i].offset;
		reader->chunk.header.type = 0;
		TRY(next_chunk(reader, &more));
	}
	if (!reader->input.seen_any)
		return tracer_error_create(-ENODATA,
					   "the trace ends, or is damaged, before its first event");
	TRY(tracer_reader_filter(reader, NULL));
	*ret = take_ptr(reader);
	return NULL;
}

struct tracer_error *tracer_reader_open_fd(int fd, struct tracer_reader **ret)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return copy < 0 ? tracer_error_create(errno, "duplicate descriptor %d", fd)
			: reader_create(copy, ret);
}

struct tracer_error *tracer_reader_open(const char *path, struct tracer_reader **ret)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return tracer_error_create(errno, "open %s", path);
	struct tracer_error *err = reader_create(fd, ret);
	return err ? tracer_error_wrap(err, "%s", path) : NULL;
}

void tracer_reader_close(struct tracer_reader *reader)
{
	if (!reader)
		return;
	chunk_events_deinit(&reader->events);
	input_deinit(&reader->input);
	dictionary_deinit(&reader->dictionary);
	model_deinit(&reader->model);
	program_names_deinit(&reader->program_names);
	intern_deinit(&reader->info_text);
	vec_deinit(&reader->info);
	if (!reader->is_clone) {
		filter_deinit(&reader->filter);
		scope_deinit(&reader->scope);
		free(reader->request_glob);
	}
	reader_drop_attachments(reader);
	free(reader);
}

const char *tracer_reader_warning(struct tracer_reader *reader)
{
	const struct input *input = &reader->input;
	bool unfinished = !input->finished && (!input->stream || input->at_end);
	const char *cut = "unfinished (still being written, cut short, or its recorder was killed)";
	if (input->damaged)
		snprintf(reader->warning, sizeof(reader->warning),
			 "the trace is damaged from byte %" PRIu64 "%s%s: figures cover only "
			 "what could be read",
			 input->first_damage, unfinished ? " and " : "", unfinished ? cut : "");
	else if (unfinished)
		snprintf(reader->warning, sizeof(reader->warning),
			 "the trace is %s: figures cover its first %.1f s", cut,
			 (double)(input->end_time - input->start_time) / SEC);
	return input->damaged || unfinished ? reader->warning : NULL;
}

struct tracer_error *reader_narrow(struct tracer_reader *reader, const char *request_glob,
				   struct scope *scope)
{
	if (!(reader->request_glob = strdup(request_glob)))
		return tracer_error_nomem();
	reader->scope = *scope;
	*scope = (struct scope){ 0 };
	reader_want(reader, ALL_KINDS);
	return reader_rewind(reader);
}
