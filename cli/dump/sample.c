/* Samples, with the last branches of those that carry PT. */
#include "base/map_owned.h"
#include "dump/insn.h"
#include "insn/pt/engine.h"
#include "text/safe.h"

#define BRANCHES_SHOWN 32

struct sample_printer {
	struct insn_branches branches; /* First, so that its callback can cast it. */
	struct insn_stream *stream;    /* NULL unless the trace has such samples. */
	struct map recent;	       /* By tid. */
};

struct recent {
	uint64_t time;
	size_t count;
	struct insn_branch ring[BRANCHES_SHOWN];
};

static struct tracer_error *remember(struct insn_branches *branches, const struct insn_run *run,
				     struct insn_branch branch)
{
	struct sample_printer *printer = (struct sample_printer *)branches;
	struct recent *recent = map_get_zeroed(&printer->recent, run->task->tid, sizeof(*recent));
	if (!recent)
		return tracer_error_nomem();
	if (recent->time != run->time)
		recent->count = 0;
	recent->time = run->time;
	recent->ring[recent->count++ % BRANCHES_SHOWN] = branch;
	return NULL;
}

static struct tracer_error *sample_start(struct dump *dump, void *state)
{
	struct sample_printer *printer = state;
	uint64_t pt_flags;
	TRY(pt_trace_flags(dump->reader, &pt_flags));
	if (!(pt_flags & PT_SAMPLED))
		return NULL;
	printer->branches.taken = remember;
	TRY(insn_stream_create(dump->reader, insn_branches_consumer(&printer->branches),
			       &printer->stream));
	return insn_stream_read_ahead(printer->stream);
}

/* Newest first, like a stack. In text they go under the line, before the stack. */
static void print_branches(struct dump *dump, const struct recent *recent)
{
	if (dump->json)
		dump_open(dump, "branches", '[');
	for (size_t i = 1; i <= MIN(recent->count, BRANCHES_SHOWN); i++) {
		if (dump->json)
			dump_open(dump, NULL, '{');
		else
			text_put(&dump->line, "\n      after");
		dump_branch(dump, recent->ring[(recent->count - i) % BRANCHES_SHOWN]);
		if (dump->json)
			dump_close(dump, '}');
	}
	if (dump->json)
		dump_close(dump, ']');
}

static struct tracer_error *sample_print(struct dump *dump, void *state,
					 const struct tracer_event *event)
{
	struct sample_printer *printer = state;
	if (printer->stream)
		TRY(insn_stream_event(printer->stream, event));
	dump_begin(dump, event, "sample");
	dump_fields(dump, event, 0);
	const struct recent *recent = map_get(&printer->recent, event->tid);
	if (recent && recent->time == event->time)
		print_branches(dump, recent);
	dump_end(dump);
	return NULL;
}

static struct tracer_error *sample_finish(struct dump *dump, void *state)
{
	return dump_stream_finish(dump, ((struct sample_printer *)state)->stream);
}

static void sample_deinit(void *state)
{
	struct sample_printer *printer = state;
	insn_stream_destroy(printer->stream);
	insn_branches_deinit(&printer->branches);
	map_free_all(&printer->recent);
}

static const struct dump_printer sample_printer = {
	.name = "sample",
	.kinds = KIND_BIT(EVENT_sample),
	.state_size = sizeof(struct sample_printer),
	.start = sample_start,
	.print = sample_print,
	.finish = sample_finish,
	.deinit = sample_deinit,
};
REGISTER(dump_printers, sample_printer);
