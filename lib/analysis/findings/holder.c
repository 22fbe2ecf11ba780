#include "analysis/findings/holder.h"

#include "analysis/code.h"
#include "syscall/table.h"
#include "text/safe.h"

#define FUNCTIONS_NAMED 2

void activity_note_wait(struct recent_activity *thread, const struct wait_span *span,
			struct purpose purpose)
{
	memmove(thread->waits + 1, thread->waits, (WAITS_KEPT - 1) * sizeof(*thread->waits));
	thread->waits[0] = (struct activity){
		.start_ns = span->start_ns,
		.end_ns = span->end_ns,
		.stack = purpose.callers,
		.syscall = span->syscall,
		.blocked = true,
		.asleep = purpose.kind == PURPOSE_SLEEP,
		.in_request = span->in_request,
	};
}

struct activity activity_during(const struct recent_activity *thread, const struct wait_span *other,
				uint64_t start_ns)
{
	uint64_t end_ns = other->end_ns;
	/* While it waited in the same place, it held nothing. */
	for (size_t i = 0; i < WAITS_KEPT; i++)
		if (other->stack && thread->waits[i].stack == other->stack)
			start_ns = MIN(MAX(start_ns, thread->waits[i].end_ns), end_ns);
	for (size_t i = 0; i < WAITS_KEPT; i++) {
		uint64_t from = MAX(thread->waits[i].start_ns, start_ns);
		uint64_t to = MIN(thread->waits[i].end_ns, end_ns);
		if (to > from && to - from > (end_ns - start_ns) / 2)
			return thread->waits[i];
	}
	return thread->sample.start_ns > start_ns ? thread->sample : (struct activity){ 0 };
}

struct activity activity_last(const struct recent_activity *thread)
{
	return thread->waits->end_ns > thread->sample.end_ns ? *thread->waits : thread->sample;
}

bool holder_is_idle(const struct holder *holder)
{
	return holder->activity.syscall && !holder->activity.in_request &&
	       syscall_info_or_opaque(holder->activity.syscall - 1)->traits & TRAIT_IDLE;
}

static const char *code_describe(struct diagnosis *diagnosis, uint32_t stack)
{
	scoped(buf_deinit) struct buf text = { 0 };
	code_put_with_callers(&text, diagnosis->reader, code_telling(diagnosis->reader, stack),
			      FUNCTIONS_NAMED);
	return diagnosis_printf(diagnosis, "%s", text_string(&text));
}

const char *holder_describe(struct diagnosis *diagnosis, const struct holder *holder,
			    const char *verb)
{
	scoped(buf_deinit) struct buf text = { 0 };
	const struct activity *activity = &holder->activity;
	if (holder->tid)
		buf_printf(&text, "; %s (tid %u) %s it", holder->name, holder->tid, verb);
	else
		buf_printf(&text, "; %s %s %s it", holder->name,
			   holder->in_many_processes ? "processes" : "threads", verb);
	const char *doing = code_describe(diagnosis, activity->stack);
	const char *held_in = code_describe(diagnosis, holder->stack);
	if (activity->asleep)
		text_put(&text, ", asleep");
	else if (activity->syscall)
		buf_printf(&text, ", blocked in %s",
			   syscall_info_or_opaque(activity->syscall - 1)->name);
	else if (*doing)
		text_put(&text, activity->blocked ? ", blocked" : ", running");
	if (*doing)
		buf_printf(&text, " at %s", doing);
	struct code release = code_telling(diagnosis->reader, holder->stack);
	if (*held_in && held_in != doing && code_origin(diagnosis->reader, release) == CODE_PROGRAM)
		buf_printf(&text, ", and let go in %s", held_in);
	return diagnosis_printf(diagnosis, "%s", text_string(&text));
}
