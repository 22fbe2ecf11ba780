/* The public face of the decoder: one instruction at a time. */
#include "exact/decoder.h"

struct tracer_insn_reader {
	struct tracer_reader *reader;
	struct exact_decoder *decoder;
	const struct exact_step *step; /* NULL between runs. */
	uint32_t position;	       /* Of the next instruction in the step. */
	const struct tracer_access *next_access, *accesses_end;
	uint32_t start_flags; /* For the next instruction. */
	const struct frame *named;
	struct tracer_insn insn;
};

struct tracer_error *tracer_insn_reader_create(struct tracer_reader *reader,
					       struct tracer_insn_reader **ret)
{
	scoped_free struct tracer_insn_reader *insns = calloc(1, sizeof(*insns));
	if (!insns || !(insns->decoder = exact_decoder_create(reader, true)))
		return tracer_error_nomem();
	insns->reader = reader;
	insns->insn.function = insns->insn.object = "[unknown]";
	reader_want(reader, EXACT_KINDS);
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

/* Leaves insns->step NULL at the end of the trace. */
static struct tracer_error *step_advance(struct tracer_insn_reader *insns)
{
	while (!(insns->step = exact_decoder_next(insns->decoder))) {
		const struct tracer_event *event;
		TRY(reader_next_unfiltered(insns->reader, &event));
		if (!event || event->time > reader_to_ns(insns->reader))
			return NULL;
		TRY(exact_decoder_event(insns->decoder, event));
		if (event->kind == EVENT_insn_run)
			run_enter(insns, event);
	}
	insns->position = 0;
	insns->next_access = insns->step->accesses;
	insns->accesses_end = insns->step->accesses + insns->step->access_count;
	return NULL;
}

static void insn_name(struct tracer_insn_reader *insns, const struct frame *frame)
{
	const struct frame *named = insns->named;
	if (frame && named && frame->object == named->object &&
	    frame->names[frame->name_count - 1].function ==
		    named->names[named->name_count - 1].function)
		return;
	insns->named = frame;
	insns->insn.function = insns->insn.object = "[unknown]";
	if (frame) {
		insns->insn.function = reader_function(insns->reader, frame, frame->name_count - 1);
		insns->insn.object = reader_string(insns->reader, frame->object);
	}
}

struct tracer_error *tracer_insn_reader_next(struct tracer_insn_reader *insns,
					     const struct tracer_insn **ret)
{
	if (!insns->step || insns->position == insns->step->insn_count) {
		TRY(step_advance(insns));
		if (!insns->step) {
			*ret = NULL;
			return NULL;
		}
	}
	const struct exact_block *block = insns->step->block;
	uint32_t position = insns->position++;
	struct tracer_insn *insn = &insns->insn;
	insn->ip = block->insns[position].ip;
	insn->bytes = block->insns[position].code;
	insn->length = block->insns[position].size;
	insn_name(insns, block->insns[position].frame);

	insn->flags = insn->every > 1 ? TRACER_INSN_AFTER_GAP : insns->start_flags;
	insns->start_flags = 0;
	if (position + 1 == block->insn_count) {
		insn->flags |= block->flow == BLOCK_CALL ? TRACER_INSN_CALL : 0;
		insn->flags |= block->flow == BLOCK_RETURN ? TRACER_INSN_RETURN : 0;
	}
	insn->accesses = insns->next_access;
	while (insns->next_access < insns->accesses_end && insns->next_access->insn == position)
		insns->next_access++;
	insn->access_count = (uint32_t)(insns->next_access - insn->accesses);
	*ret = insn;
	return NULL;
}
