/* The public face of the decoder: one instruction at a time. */
#include "insn/exact/decoder.h"

struct tracer_insn_reader {
	struct tracer_reader *reader;
	struct exact_decoder *decoder;
	/* What is left of the step. */
	const struct exact_insn *next, *end;
	const struct tracer_access *next_access, *accesses_end;
	uint32_t position;		 /* Of next, in its block. */
	uint32_t start_flags, end_flags; /* For the next instruction, and for the step's last. */
	struct tracer_insn insn;
};

struct tracer_error *tracer_insn_reader_create(struct tracer_reader *reader,
					       struct tracer_insn_reader **ret)
{
	scoped_free struct tracer_insn_reader *insns = calloc(1, sizeof(*insns));
	if (!insns || !(insns->decoder = exact_decoder_create(reader, true)))
		return tracer_error_nomem();
	insns->reader = reader;
	/* A pipe cannot go back to the chunk's start when a later filter wants other kinds. */
	reader_want(reader, reader_is_stream(reader) ? ALL_KINDS : EXACT_KINDS);
	*ret = take_ptr(insns);
	return NULL;
}

void tracer_insn_reader_destroy(struct tracer_insn_reader *insns)
{
	if (insns)
		exact_decoder_destroy(insns->decoder);
	free(insns);
}

uint64_t tracer_insn_reader_skipped(const struct tracer_insn_reader *insns)
{
	return exact_decoder_skipped(insns->decoder);
}

static void run_enter(struct tracer_insn_reader *insns, const struct tracer_event *event)
{
	insns->insn.time_ns = event->time;
	insns->insn.pid = event->pid;
	insns->insn.tid = event->tid;
	insns->insn.every = (uint32_t)event->insn_run.every;
	insns->start_flags = 0;
	if (event->insn_run.start == RUN_AFTER_GAP)
		insns->start_flags = TRACER_INSN_AFTER_GAP;
	else if (event->insn_run.start == RUN_AFTER_SIGNAL)
		insns->start_flags = TRACER_INSN_AFTER_SIGNAL;
}

static void step_enter(struct tracer_insn_reader *insns, const struct exact_step *step)
{
	const struct exact_block *block = step->block;
	insns->position = 0;
	insns->next = block->insns;
	insns->end = block->insns + step->insn_count;
	insns->next_access = step->accesses;
	insns->accesses_end = step->accesses + step->access_count;
	if (insns->insn.every > 1)
		insns->start_flags = TRACER_INSN_AFTER_GAP;
	insns->end_flags = (block->flow == BLOCK_CALL ? TRACER_INSN_CALL : 0) |
			   (block->flow == BLOCK_RETURN ? TRACER_INSN_RETURN : 0);
	if (step->insn_count < block->insn_count)
		insns->end_flags = 0;
}

static inline const struct tracer_insn *insn_take(struct tracer_insn_reader *insns)
{
	const struct exact_insn *from = insns->next++;
	struct tracer_insn *insn = &insns->insn;
	insn->ip = from->ip;
	insn->bytes = from->code;
	insn->length = from->size;
	insn->function = from->function;
	insn->object = from->object;
	insn->flags = insns->start_flags | (insns->next == insns->end ? insns->end_flags : 0);
	insns->start_flags = 0;

	const struct tracer_access *access = insns->next_access;
	insn->accesses = access;
	while (access < insns->accesses_end && access->insn == insns->position)
		access++;
	insn->access_count = (uint32_t)(access - insn->accesses);
	insns->next_access = access;
	insns->position++;
	return insn;
}

/* Apart, so that the common case saves no registers. */
static __attribute__((noinline)) struct tracer_error *
next_from_new_step(struct tracer_insn_reader *insns, const struct tracer_insn **ret)
{
	const struct exact_step *step;
	while (!(step = exact_decoder_next(insns->decoder))) {
		const struct tracer_event *event;
		TRY(reader_next_until(insns->reader, reader_limit_ns(insns->reader), &event));
		if (!event) {
			*ret = NULL;
			return NULL;
		}
		TRY(exact_decoder_event(insns->decoder, event));
		if (event->kind == EVENT_insn_run)
			run_enter(insns, event);
	}
	step_enter(insns, step);
	*ret = insn_take(insns);
	return NULL;
}

struct tracer_error *tracer_insn_reader_next(struct tracer_insn_reader *insns,
					     const struct tracer_insn **ret)
{
	if (insns->next == insns->end)
		return next_from_new_step(insns, ret);
	*ret = insn_take(insns);
	return NULL;
}
