#include "insn/stream.h"

#include <inttypes.h>
#include <pthread.h>

#include "insn/table.h"
#include "text/units.h"

struct engine {
	const struct insn_engine *ops;
	void *state;
};

struct trouble {
	const char *why;
	uint64_t times;
};

struct insn_stream {
	struct tracer_reader *reader;
	struct insn_consumer *consumer;
	VEC(struct engine) engines;
	bool read_ahead;
	uint64_t from, to;
	pthread_mutex_t lock; /* Of the table, to which an engine's own threads add. */
	struct insn_table table;
	struct map last_insns; /* By task index, to count calls across runs. */
	struct map skipped;    /* Task indexes whose last run the filter left out. */
	VEC(struct trouble) troubles;
	struct buf warning;
};

struct tracer_error *insn_stream_create(struct tracer_reader *reader,
					struct insn_consumer *consumer, struct insn_stream **ret)
{
	scoped(insn_stream_destroy_pointee) struct insn_stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return tracer_error_nomem();
	pthread_mutex_init(&stream->lock, NULL);
	stream->reader = reader;
	stream->consumer = consumer;
	/* What ran just outside the trace's own range is wanted unless the filter narrows it. */
	stream->to = UINT64_MAX;
	if (reader_from_ns(reader) > tracer_reader_start_ns(reader))
		stream->from = reader_from_ns(reader);
	if (reader_to_ns(reader) != tracer_reader_end_ns(reader))
		stream->to = reader_to_ns(reader);
	registry_for_each(insn_engines, ops) {
		if (!vec_reserve(&stream->engines, stream->engines.count + 1))
			return tracer_error_nomem();
		struct engine engine = { .ops = ops };
		TRY(ops->create(stream, reader, &engine.state));
		stream->engines.items[stream->engines.count++] = engine;
	}
	*ret = take_ptr(stream);
	return NULL;
}

void insn_stream_destroy(struct insn_stream *stream)
{
	if (!stream)
		return;
	vec_for_each(&stream->engines, engine)
		engine->ops->destroy(engine->state);
	vec_deinit(&stream->engines);
	vec_deinit(&stream->troubles);
	insn_table_deinit(&stream->table);
	map_deinit(&stream->last_insns);
	map_deinit(&stream->skipped);
	buf_deinit(&stream->warning);
	free(stream);
}

const struct insn_function *insn_stream_function(struct insn_stream *stream, const char *name,
						 const char *object)
{
	pthread_mutex_lock(&stream->lock);
	const struct insn_function *function = insn_table_function(&stream->table, name, object);
	pthread_mutex_unlock(&stream->lock);
	return function;
}

const struct insn_block *insn_stream_block(struct insn_stream *stream, const struct insn *insns,
					   uint32_t count)
{
	pthread_mutex_lock(&stream->lock);
	const struct insn_block *block = insn_table_block(&stream->table, insns, count);
	pthread_mutex_unlock(&stream->lock);
	return block;
}

enum insn_need insn_stream_need(const struct insn_stream *stream)
{
	return stream->consumer->need;
}

bool insn_stream_overlaps(const struct insn_stream *stream, uint64_t from, uint64_t to)
{
	return to >= stream->from && from <= stream->to;
}

bool insn_stream_selects(const struct insn_stream *stream, const struct task *task, uint32_t cpu,
			 uint64_t time)
{
	return insn_stream_overlaps(stream, time, time) &&
	       reader_selects_cpu(stream->reader, cpu) && reader_selects_task(stream->reader, task);
}

void insn_stream_count(struct insn_stream *stream, const struct insn_block *block, uint32_t count,
		       uint64_t times, uint64_t calls)
{
	struct block_tally *tally = block_tally(block);
	__atomic_fetch_add(&tally->stops[count - 1], times, __ATOMIC_RELAXED);
	__atomic_fetch_add(&tally->calls, calls, __ATOMIC_RELAXED);
}

static struct tracer_error *count_run(struct insn_stream *stream, const struct insn_run *run)
{
	struct map_entry *entry = map_insert(&stream->last_insns, run->task->index);
	if (!entry)
		return tracer_error_nomem();
	const struct insn *last = run->start == INSN_CONTINUES ? entry->pointer : NULL;
	for (const struct insn_step *step = run->steps; step < run->steps + run->step_count;
	     step++) {
		struct block_tally *tally = block_tally(step->block);
		tally->stops[step->count - 1]++;
		tally->calls += insn_enters(last, step->block->insns);
		last = &step->block->insns[step->count - 1];
	}
	entry->pointer = (void *)last;
	return NULL;
}

struct tracer_error *insn_stream_emit(struct insn_stream *stream, const struct insn_run *run)
{
	if (!insn_stream_selects(stream, run->task, run->cpu, run->time))
		return map_insert(&stream->skipped, run->task->index) ? NULL : tracer_error_nomem();
	struct insn_run after_gap;
	if (map_find(&stream->skipped, run->task->index)) {
		map_remove(&stream->skipped, run->task->index);
		after_gap = *run;
		after_gap.start = INSN_AFTER_GAP;
		run = &after_gap;
	}
	if (insn_stream_need(stream) == INSN_NEED_COUNTS)
		return count_run(stream, run);
	return stream->consumer->run(stream->consumer, run);
}

kind_set insn_stream_kinds(const struct insn_stream *stream)
{
	kind_set kinds = 0;
	for (size_t i = 0; i < stream->engines.count; i++)
		kinds |= stream->engines.items[i].ops->kinds;
	return kinds;
}

/* Shows the event to the engines that lag, or to the others. */
static struct tracer_error *show(struct insn_stream *stream, const struct tracer_event *event,
				 bool lagging)
{
	vec_for_each(&stream->engines, engine)
		if (!!engine->ops->advance == lagging && engine->ops->kinds & KIND_BIT(event->kind))
			TRY(engine->ops->event(engine->state, event));
	return NULL;
}

static struct tracer_error *advance(struct insn_stream *stream, uint64_t time)
{
	vec_for_each(&stream->engines, engine)
		if (engine->ops->advance)
			TRY(engine->ops->advance(engine->state, time));
	return NULL;
}

struct tracer_error *insn_stream_read_ahead(struct insn_stream *stream)
{
	bool lagging = false;
	vec_for_each(&stream->engines, engine)
		lagging |= engine->ops->advance && engine->ops->expected(stream->reader);
	if (!lagging || reader_is_stream(stream->reader))
		return NULL;
	reader_want(stream->reader, insn_stream_kinds(stream));
	for (;;) {
		const struct tracer_event *event;
		TRY(reader_next_unfiltered(stream->reader, &event));
		if (!event)
			break;
		TRY(show(stream, event, true));
	}
	stream->read_ahead = true;
	return reader_rewind(stream->reader);
}

struct tracer_error *insn_stream_event(struct insn_stream *stream, const struct tracer_event *event)
{
	TRY(stream->read_ahead ? advance(stream, event->time) : show(stream, event, true));
	return show(stream, event, false);
}

struct tracer_error *insn_stream_finish(struct insn_stream *stream)
{
	return advance(stream, UINT64_MAX);
}

struct tracer_error *insn_stream_read(struct insn_stream *stream)
{
	reader_want(stream->reader, insn_stream_kinds(stream));
	for (;;) {
		const struct tracer_event *event;
		TRY(reader_next_unfiltered(stream->reader, &event));
		if (!event)
			return insn_stream_finish(stream);
		TRY(insn_stream_event(stream, event));
	}
}

struct tracer_error *insn_stream_counts(const struct insn_stream *stream,
					struct tracer_error *(*fn)(void *arg,
								   const struct insn *insn,
								   uint64_t times, uint64_t calls),
					void *arg)
{
	for (size_t index = 0; index < stream->table.blocks.count; index++) {
		const struct insn_block *block = stream->table.blocks.items[index];
		uint64_t times = 0;
		for (uint32_t i = block ? block->count : 0; i--;) {
			const struct insn *insn = &block->insns[i];
			const struct block_tally *tally = block_tally(block);
			times += tally->stops[i];
			uint64_t calls = i ? times * insn_enters(insn - 1, insn) : tally->calls;
			if (times || calls)
				TRY(fn(arg, insn, times, calls));
		}
	}
	return NULL;
}

void insn_stream_trouble(struct insn_stream *stream, const char *why, uint64_t times)
{
	vec_for_each(&stream->troubles, trouble) {
		if (!strcmp(trouble->why, why)) {
			trouble->times += times;
			return;
		}
	}
	if (!vec_push(&stream->troubles, (struct trouble){ why, times }))
		stream->warning.failed = true;
}

const char *insn_stream_warning(struct insn_stream *stream)
{
	stream->warning.size = 0;
	vec_for_each(&stream->troubles, trouble)
		buf_printf(&stream->warning, "%s%s (%" PRIu64 " time%s)",
			   trouble == stream->troubles.items ? "instructions are missing: " : "; ",
			   trouble->why, trouble->times, plural(trouble->times, "s"));
	if (stream->warning.failed)
		return "instructions are missing";
	return stream->warning.size ? (const char *)stream->warning.data : NULL;
}
