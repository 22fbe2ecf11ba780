/* Takes the place of this folder's other files on a machine for which there is no libipt. */
#include "insn/pt/engine.h"
#include "insn/pt/psb.h"

static struct tracer_error *refusal(void)
{
	return tracer_error_create(-ENOTSUP, "this trace has Intel PT, which only x86-64 decodes");
}

static bool has_pt(const struct tracer_reader *reader)
{
	return source_was_recorded(reader, "pt");
}

struct tracer_error *pt_trace_flags(struct tracer_reader *reader, uint64_t *ret)
{
	*ret = 0;
	return has_pt(reader) ? refusal() : NULL;
}

/* The export to perf.data then leaves each stream in one record. */
bool psb_find(struct bytes trace, size_t from, struct psb *ret)
{
	*ret = (struct psb){ trace.size };
	return false;
}

static struct tracer_error *create(struct insn_stream *stream, struct tracer_reader *reader,
				   void **ret)
{
	*ret = NULL;
	return NULL;
}

static void destroy(void *state)
{
}

static struct tracer_error *take_event(void *state, const struct tracer_event *event)
{
	return refusal();
}

const struct insn_engine pt_engine = {
	.kinds = PT_KINDS,
	.expected = has_pt,
	.create = create,
	.destroy = destroy,
	.event = take_event,
};
