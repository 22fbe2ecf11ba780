#include "insn/calls.h"

#include "base/map_owned.h"

/* Deeper frames are taken to be calls that never return, and the stack starts over. */
#define DEPTH_LIMIT (1u << 20)
/* How far down a return or a jump looks for its frame, so that each costs a bounded time. */
#define SEARCH_LIMIT STACK_DEPTH_LIMIT
#define NOT_FOUND SIZE_MAX

struct call_frame {
	const struct insn_function *function;
	uint64_t return_ip; /* 0 if unknown. */
	uint64_t setjmp_ip; /* Where its latest setjmp() returned, and so a longjmp() lands. */
	bool sets_jump;	    /* It is setjmp(), or was before a tail call. */
	/* Of a handler: the last instruction before it, and whether it is on its way back. */
	const struct insn *interrupted;
	bool returning;
};

struct thread {
	struct task task;
	struct insn_call_sink *sink;
	VEC(struct call_frame) frames;
	const struct insn *last;
	uint64_t time, instructions;
	uint32_t cpu;
};

static struct call_frame *top(struct thread *thread)
{
	return &thread->frames.items[thread->frames.count - 1];
}

static struct insn_call describe_top(struct thread *thread, uint32_t flags)
{
	return (struct insn_call){
		.task = &thread->task,
		.time = thread->time,
		.cpu = thread->cpu,
		.depth = (uint32_t)thread->frames.count - 1,
		.flags = flags,
		.function = top(thread)->function,
		.instructions = thread->instructions,
	};
}

/* Leaves frames until depth of them remain. */
static struct tracer_error *leave_to(struct thread *thread, size_t depth, uint32_t flags)
{
	for (; thread->frames.count > depth; thread->frames.count--) {
		struct insn_call call = describe_top(thread, flags);
		TRY(thread->sink->leave(thread->sink, &call));
	}
	return NULL;
}

/* Inline, because passing the frame in memory stalls the processor. */
static inline __attribute__((always_inline)) struct tracer_error *
enter(struct thread *thread, struct call_frame frame, uint32_t flags)
{
	if (thread->frames.count == DEPTH_LIMIT)
		TRY(leave_to(thread, 0, INSN_CALL_UNFINISHED));
	frame.sets_jump |= frame.function->sets_jump;
	if (!vec_push(&thread->frames, frame))
		return tracer_error_nomem();
	struct insn_call call = describe_top(thread, flags);
	return thread->sink->enter(thread->sink, &call);
}

/* Starts a stack of which nothing is known but where it is now. */
static struct tracer_error *enter_first(struct thread *thread, const struct insn *to)
{
	return enter(thread, (struct call_frame){ .function = to->function },
		     to->entry ? 0 : INSN_CALL_BEGAN_EARLIER);
}

/* Another function takes over the top frame, and returns in its place. */
static struct tracer_error *replace_top(struct thread *thread, const struct insn *to)
{
	struct call_frame frame = *top(thread);
	frame.function = to->function;
	frame.setjmp_ip = 0;
	TRY(leave_to(thread, thread->frames.count - 1, INSN_CALL_TAIL));
	return enter(thread, frame, to->entry ? INSN_CALL_TAIL : INSN_CALL_BEGAN_EARLIER);
}

/* The index of the innermost frame for which the condition holds, or NOT_FOUND. */
#define find_frame(thread, frame, condition)                                          \
	({                                                                            \
		size_t count_ = (thread)->frames.count, found_ = NOT_FOUND;           \
		for (size_t i_ = count_; i_-- && count_ - i_ <= SEARCH_LIMIT;) {      \
			const struct call_frame *frame = &(thread)->frames.items[i_]; \
			if (condition) {                                              \
				found_ = i_;                                          \
				break;                                                \
			}                                                             \
		}                                                                     \
		found_;                                                               \
	})

/* The frame that a longjmp or an exception goes back to. */
static size_t find_landing(struct thread *thread, const struct insn *to)
{
	size_t index = find_frame(thread, frame, frame->setjmp_ip == to->ip);
	return index != NOT_FOUND ? index
				  : find_frame(thread, frame, frame->function == to->function);
}

static struct tracer_error *follow_jump(struct thread *thread, const struct insn *from,
					const struct insn *to)
{
	if (to->function == top(thread)->function)
		return NULL;
	size_t index = to->entry || from->target ? NOT_FOUND : find_landing(thread, to);
	if (index == NOT_FOUND)
		return replace_top(thread, to);
	return leave_to(thread, index + 1, INSN_CALL_UNWOUND);
}

static struct tracer_error *return_from(struct thread *thread, size_t index, const struct insn *to)
{
	TRY(leave_to(thread, index + 1, INSN_CALL_UNWOUND));
	bool from_setjmp = top(thread)->sets_jump;
	TRY(leave_to(thread, index, 0));
	if (!thread->frames.count)
		return enter_first(thread, to);
	if (from_setjmp)
		top(thread)->setjmp_ip = to->ip;
	return NULL;
}

static struct tracer_error *follow_return(struct thread *thread, const struct insn *from,
					  const struct insn *to)
{
	struct call_frame *frame = top(thread);
	size_t depth = thread->frames.count;
	if (frame->return_ip == to->ip)
		return return_from(thread, depth - 1, to);
	if (frame->interrupted) {
		/* A signal handler returns into the code that makes the sigreturn call. */
		frame->returning = true;
		return replace_top(thread, to);
	}
	size_t index = find_frame(thread, outer, outer->return_ip == to->ip);
	if (index != NOT_FOUND)
		return return_from(thread, index, to);
	if (depth > 1 && frame[-1].function == frame->function &&
	    strstr(frame->function->name, "indirect_thunk")) {
		/* A retpoline calls into itself, and overwrites the return address to jump. */
		TRY(leave_to(thread, depth - 1, 0));
		return follow_jump(thread, from, to);
	}
	if (to->entry)
		return replace_top(thread, to);
	/* The caller precedes the trace, or this is the unwinder, or another stack. */
	TRY(leave_to(thread, depth - 1, frame->return_ip ? INSN_CALL_UNWOUND : 0));
	index = find_landing(thread, to);
	TRY(leave_to(thread, index == NOT_FOUND ? 0 : index + 1, INSN_CALL_UNWOUND));
	return thread->frames.count ? NULL : enter_first(thread, to);
}

/* Whether the instruction itself can have led there. */
static bool leads_to(const struct insn *from, const struct insn *to)
{
	switch (from->flow) {
	case INSN_PLAIN:
	case INSN_SYSCALL:
		/* A string instruction repeats, and an interrupted system call restarts. */
		return to->ip == from->ip + from->size || to->ip == from->ip;
	case INSN_BRANCH:
		return to->ip == from->ip + from->size || to->ip == from->target;
	default:
		return !from->target || to->ip == from->target;
	}
}

static struct tracer_error *enter_handler(struct thread *thread, const struct insn *from,
					  const struct insn *to)
{
	return enter(thread, (struct call_frame){ .function = to->function, .interrupted = from },
		     INSN_CALL_HANDLER);
}

/* Leaves each handler that *from ends, and makes *from what the handler interrupted. */
static struct tracer_error *leave_handlers(struct thread *thread, const struct insn **from,
					   const struct insn *to)
{
	for (;;) {
		size_t index = NOT_FOUND;
		bool to_kernel = (int64_t)to->ip < 0;
		if ((*from)->flow == INSN_FAR_RETURN)
			index = find_frame(thread, frame, frame->interrupted);
		else if ((*from)->flow == INSN_SYSCALL && top(thread)->returning && !to_kernel)
			index = thread->frames.count - 1;
		if (index == NOT_FOUND || !index)
			return NULL;
		*from = thread->frames.items[index].interrupted;
		TRY(leave_to(thread, index, 0));
	}
}

static struct tracer_error *follow(struct thread *thread, const struct insn *from,
				   const struct insn *to, bool diverted)
{
	if (from->flow >= INSN_SYSCALL) {
		const struct insn *ending = from;
		TRY(leave_handlers(thread, &from, to));
		diverted &= from == ending;
	}
	if (from->flow == INSN_FAR_RETURN) {
		TRY(leave_to(thread, 0, 0));
		return enter_first(thread, to);
	}
	uint64_t next_ip = from->ip + from->size;
	/* A call only reads its own address, or its callee is outside an address filter. */
	if (from->flow == INSN_CALL && to->ip == next_ip && !to->entry)
		return NULL;
	if (diverted || !leads_to(from, to))
		return enter_handler(thread, from, to);
	if (from->flow == INSN_CALL)
		return enter(thread,
			     (struct call_frame){ .function = to->function, .return_ip = next_ip },
			     0);
	if (from->flow == INSN_RETURN)
		return follow_return(thread, from, to);
	return follow_jump(thread, from, to);
}

/*
 * Most steps are reached by a branch, and stay inside the function. Takes those from the i'th on,
 * and returns the next. The conditions make one test, since a processor could predict few of them.
 */
static size_t skip_local_steps(struct thread *thread, const struct insn_run *run, size_t i)
{
	const struct insn_function *function = top(thread)->function;
	const struct insn *from = thread->last;
	uint64_t instructions = 0;
	for (; i < run->step_count; i++) {
		const struct insn_step *step = &run->steps[i];
		const struct insn *to = step->block->insns, *last = to + step->count - 1;
		unsigned is_reached = (to->ip == from->ip + from->size) | (to->ip == from->target);
		if (!(is_reached & (from->flow <= INSN_JUMP) & (to->function == function) &
		      (last->function == function)))
			break;
		instructions += step->count;
		from = last;
	}
	thread->instructions += instructions;
	thread->last = from;
	return i;
}

static struct tracer_error *take_run(struct insn_consumer *consumer, const struct insn_run *run)
{
	struct insn_calls *calls = (struct insn_calls *)consumer;
	struct thread *thread = map_get_zeroed(&calls->threads, run->task->index, sizeof(*thread));
	if (!thread)
		return tracer_error_nomem();
	thread->task = *run->task;
	thread->sink = calls->sink;
	if (run->start == INSN_AFTER_GAP)
		TRY(leave_to(thread, 0, INSN_CALL_UNFINISHED));
	thread->time = MAX(thread->time, run->time);
	thread->cpu = run->cpu;
	for (size_t i = 0; i < run->step_count; i++) {
		if (i && (i = skip_local_steps(thread, run, i)) == run->step_count)
			break;
		const struct insn_step *step = &run->steps[i];
		const struct insn *to = step->block->insns;
		if (!thread->frames.count)
			TRY(enter_first(thread, to));
		else
			TRY(follow(thread, thread->last, to, !i && run->start == INSN_DIVERTED));
		thread->instructions += step->count;
		thread->last = to + step->count - 1;
		if (thread->last->function != to->function)
			TRY(replace_top(thread, thread->last));
	}
	return NULL;
}

struct insn_consumer *insn_calls_consumer(struct insn_calls *calls)
{
	calls->consumer = (struct insn_consumer){ .need = INSN_NEED_ORDER, .run = take_run };
	return &calls->consumer;
}

struct tracer_error *insn_calls_finish(struct insn_calls *calls)
{
	map_for_each(&calls->threads, entry)
		TRY(leave_to(entry->pointer, 0, INSN_CALL_UNFINISHED));
	return NULL;
}

void insn_calls_deinit(struct insn_calls *calls)
{
	map_for_each(&calls->threads, entry)
		vec_deinit(&((struct thread *)entry->pointer)->frames);
	map_free_all(&calls->threads);
}
