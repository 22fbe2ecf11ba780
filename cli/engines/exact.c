/* Feeds the instruction stream from what `-e insn` recorded. */
#include "insn/exact/decoder.h"
#include "insn/stream.h"

#define BATCH_STEPS 256
#define BATCH_ACCESSES (4 * BLOCK_SLOT_LIMIT)
#define BLOCK_VALUES_SIZE (BLOCK_PAIR_LIMIT * PAIR_SIZE)

struct exact_engine {
	struct insn_stream *stream;
	struct exact_decoder *decoder;
	uint64_t skipped;

	/* Steps that wait to be emitted together. */
	struct insn_run run;
	size_t access_count, values_size;
	struct insn_step steps[BATCH_STEPS];
	struct insn_access accesses[BATCH_ACCESSES];
	unsigned char values[4 * BLOCK_VALUES_SIZE];
};

static struct tracer_error *engine_create(struct insn_stream *stream, struct tracer_reader *reader,
					  void **ret)
{
	scoped_free struct exact_engine *engine = calloc(1, sizeof(*engine));
	bool accesses = insn_stream_need(stream) == INSN_NEED_ACCESSES;
	if (!engine || !(engine->decoder = exact_decoder_create(reader, accesses)))
		return tracer_error_nomem();
	engine->stream = stream;
	*ret = take_ptr(engine);
	return NULL;
}

static void engine_destroy(void *state)
{
	struct exact_engine *engine = state;
	exact_decoder_destroy(engine->decoder);
	free(engine);
}

static const struct insn_block *block_translate(struct exact_engine *engine,
						const struct exact_block *block)
{
	struct insn insns[BLOCK_INSN_LIMIT];
	for (uint32_t i = 0; i < block->insn_count; i++) {
		const struct exact_insn *from = &block->insns[i];
		const struct frame *frame = from->frame;
		insns[i] = (struct insn){ .ip = from->ip, .size = from->size };
		memcpy(insns[i].code, from->code, from->size);
		insns[i].entry =
			frame && frame->address && frame->address == frame->function_address;
		insns[i].function =
			insn_stream_function(engine->stream, from->function, from->object);
		if (!insns[i].function)
			return NULL;
	}
	return insn_stream_block(engine->stream, insns, block->insn_count);
}

static void batch_add(struct exact_engine *engine, const struct exact_step *step)
{
	engine->steps[engine->run.step_count++] =
		(struct insn_step){ step->block->user, step->insn_count, step->access_count };
	for (uint32_t i = 0; i < step->access_count; i++) {
		const struct tracer_access *from = &step->accesses[i];
		unsigned char *value = engine->values + engine->values_size;
		engine->accesses[engine->access_count++] = (struct insn_access){
			.addr = from->addr,
			.phys = from->phys,
			.value = from->value ? memcpy(value, from->value, from->size) : NULL,
			.size = from->size,
			.insn = from->insn,
			.write = from->write,
		};
		engine->values_size += from->size;
	}
}

static bool batch_full(const struct exact_engine *engine)
{
	return engine->run.step_count == BATCH_STEPS ||
	       engine->access_count > BATCH_ACCESSES - BLOCK_SLOT_LIMIT ||
	       engine->values_size > sizeof(engine->values) - BLOCK_VALUES_SIZE;
}

static struct tracer_error *batch_emit(struct exact_engine *engine, enum insn_start next_start)
{
	if (engine->run.step_count)
		TRY(insn_stream_emit(engine->stream, &engine->run));
	engine->run.start = next_start;
	engine->run.step_count = engine->access_count = engine->values_size = 0;
	return NULL;
}

static enum insn_start start_translate(const struct event_insn_run *run)
{
	if (run->start == RUN_AFTER_GAP || run->every > 1)
		return INSN_AFTER_GAP;
	return run->start == RUN_AFTER_SIGNAL ? INSN_DIVERTED : INSN_CONTINUES;
}

static struct tracer_error *engine_event(void *state, const struct tracer_event *event)
{
	struct exact_engine *engine = state;
	TRY(exact_decoder_event(engine->decoder, event));
	if (event->kind != EVENT_insn_run)
		return NULL;

	bool sampled = event->insn_run.every > 1;
	engine->run = (struct insn_run){
		.task = event->task,
		.time = event->time,
		.cpu = event->cpu,
		.start = start_translate(&event->insn_run),
		.steps = engine->steps,
		.accesses = engine->accesses,
	};
	for (const struct exact_step *step; (step = exact_decoder_next(engine->decoder));) {
		struct exact_block *block = step->block;
		if (!block->user && !(block->user = (void *)block_translate(engine, block)))
			return tracer_error_nomem();
		batch_add(engine, step);
		if (sampled || batch_full(engine))
			TRY(batch_emit(engine, sampled ? INSN_AFTER_GAP : INSN_CONTINUES));
	}
	uint64_t skipped = exact_decoder_skipped(engine->decoder);
	if (skipped != engine->skipped)
		insn_stream_trouble(engine->stream, "instructions in a damaged part of the trace",
				    skipped - engine->skipped);
	engine->skipped = skipped;
	return batch_emit(engine, INSN_CONTINUES);
}

static const struct insn_engine exact_engine = {
	.kinds = EXACT_KINDS,
	.create = engine_create,
	.destroy = engine_destroy,
	.event = engine_event,
};
REGISTER(insn_engines, exact_engine);
