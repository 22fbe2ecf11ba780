#include "analysis/latency/sampled_pauses.h"

#include "analysis/code.h"
#include "analysis/cpu/samples.h"
#include "format/marks.h"

static enum runtime_id stack_runtime(const struct tracer_reader *reader, uint32_t stack)
{
	struct code code = code_first(reader, stack);
	while (code.stack && !(code.frame->flags & FRAME_SOURCE))
		code = code_next(reader, code);
	return code.stack ? frame_flags_runtime(code.frame->flags) : RUNTIME_NATIVE;
}

bool sampled_pause_follow(struct sampled_pause *pause, struct marked_stacks *marked,
			  const struct tracer_reader *reader, const struct tracer_event *event)
{
	/* A collection goes on after a wait for a page, which is in no system call. */
	if (event->kind == EVENT_switch_out)
		return pause->cpu_ns && event->switch_out.state == TASK_BLOCKED &&
		       event->switch_out.syscall;
	if (!sample_event_is_clock(reader_string(reader, (uint32_t)event->sample.event)))
		return false;
	uint32_t callers =
		marked_callers(marked, reader, (uint32_t)event->sample.stack, MARK_COLLECTOR);
	if (!callers)
		return pause->cpu_ns;
	/* A sample stands for the period before it. */
	if (!pause->cpu_ns)
		*pause = (struct sampled_pause){
			.start_ns = event->time - MIN(event->time, event->sample.period),
			.stack = callers,
			.runtime = stack_runtime(reader, callers),
		};
	pause->end_ns = event->time;
	pause->cpu_ns += event->sample.period;
	return false;
}
