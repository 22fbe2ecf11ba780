/* Builds a stack from the unwinder's frames and those of a process's runtimes. */
#include <sys/mman.h>

#include "base/shortage.h"
#include "runtimes/host.h"

/* Each frame, and where it is on the machine's stack. There is room for a last mark. */
struct frame_list {
	size_t count;
	bool overflowed;
	struct unwound_frame frames[USER_DEPTH_LIMIT + 1];
	struct native_frame places[USER_DEPTH_LIMIT + 1];
};

struct runtime_stack {
	struct unwinder *unwinder;
	const struct process *process;
	uint64_t scratch[RUNTIME_SCRATCH_WORDS];
	const struct runtime_process *runtime; /* The one whose hook runs. */
	struct walk_frame present;	       /* During step(). */
	const struct frame_list *walked;       /* During merge(); else NULL. */
	struct frame_list *out, lists[2];
};

struct runtime_stack *runtime_stack_create(struct unwinder *unwinder)
{
	struct runtime_stack *stack = shortage_if_null(calloc(1, sizeof(*stack)));
	if (stack)
		stack->unwinder = unwinder;
	return stack;
}

void runtime_stack_destroy(struct runtime_stack *stack)
{
	free(stack);
}

static void stack_begin(struct runtime_stack *stack, struct frame_list *list)
{
	list->count = 0;
	list->overflowed = false;
	stack->out = list;
}

static void stack_push(struct runtime_stack *stack, struct unwound_frame frame,
		       struct native_frame place)
{
	struct frame_list *out = stack->out;
	if (out->overflowed)
		return;
	if (out->count == USER_DEPTH_LIMIT) {
		out->overflowed = true;
		frame = (struct unwound_frame){ .key = { CUT_DEPTH_LIMIT, FRAME_TRUNCATED } };
		place = (struct native_frame){ 0 };
	}
	out->frames[out->count] = frame;
	out->places[out->count++] = place;
}

static struct native_frame place_of(const struct walk_frame *frame)
{
	return (struct native_frame){ frame->ip,	  frame->sp,	  frame->fp,
				      frame->interrupted, frame->in_file, frame->has_rule };
}

void runtime_stack_cut(struct runtime_stack *stack, enum cut_reason reason)
{
	const struct frame_list *out = stack->out;
	if (!out->count || !(out->frames[out->count - 1].key.flags & FRAME_TRUNCATED))
		stack_push(stack, (struct unwound_frame){ .key = { reason, FRAME_TRUNCATED } },
			   (struct native_frame){ 0 });
}

void runtime_stack_add(struct runtime_stack *stack, struct runtime_function *function,
		       uint32_t line, uint32_t flags)
{
	if (!function) {
		runtime_stack_cut(stack, CUT_RUNTIME);
		return;
	}
	flags |= FRAME_SOURCE | frame_flags_of_runtime(stack->runtime->ops->id);
	/* The stack pointers stay in order, for a runtime that merges after this one. */
	const struct frame_list *out = stack->out;
	struct native_frame place = place_of(&stack->present);
	if (stack->walked)
		place = out->count ? out->places[out->count - 1] : stack->walked->places[0];
	place.in_file = place.has_rule = false;
	stack_push(stack, (struct unwound_frame){ (struct object *)function, { line, flags } },
		   place);
}

void runtime_stack_keep(struct runtime_stack *stack, size_t index, uint32_t flags)
{
	const struct frame_list *walked = stack->walked;
	if (walked && index >= walked->count)
		return;
	struct unwound_frame frame = walked ? walked->frames[index] : stack->present.frame;
	if (frame.key.flags & FRAME_TRUNCATED) {
		runtime_stack_cut(stack, (enum cut_reason)frame.key.offset);
		return;
	}
	frame.key.flags |= flags;
	stack_push(stack, frame, walked ? walked->places[index] : place_of(&stack->present));
}

bool runtime_stack_word(struct runtime_stack *stack, uint64_t address, uint64_t *ret)
{
	return unwinder_read(stack->unwinder, address, ret);
}

bool runtime_stack_is_code(struct runtime_stack *stack, uint64_t address)
{
	return unwinder_is_code(stack->unwinder, address);
}

bool runtime_stack_is_generated(const struct runtime_stack *stack)
{
	const struct object *object = stack->present.frame.object;
	return object && !stack->present.in_file && object_is_perf_map(object);
}

bool runtime_stack_is_shared_code(const struct runtime_stack *stack, uint64_t address)
{
	const struct mapping *mapping = process_mapping(stack->process, address);
	return mapping && mapping->prot & PROT_EXEC && mapping->flags & MAP_SHARED;
}

uint64_t runtime_stack_register(const struct runtime_stack *stack, unsigned number)
{
	return unwinder_register(stack->unwinder, number);
}

uint64_t *runtime_stack_scratch(struct runtime_stack *stack)
{
	return stack->scratch;
}

/* The runtimes that take part in one walk, each with its view of the capture. */
struct crew {
	struct runtime_process *runtimes[RUNTIME_SET_LIMIT];
	struct runtime_capture captures[RUNTIME_SET_LIMIT];
	size_t count;
	bool distrusts_generated_code;
};

static enum runtime_step crew_step(const struct crew *crew, struct runtime_stack *stack,
				   struct native_frame *frame)
{
	enum runtime_step step = RUNTIME_STEP_NATIVE;
	for (size_t i = 0; i < crew->count && step == RUNTIME_STEP_NATIVE; i++) {
		struct runtime_process *runtime = crew->runtimes[i];
		bool takes_the_rest = !runtime->ops->marker;
		if (!runtime->ops->step || (takes_the_rest && stack->present.in_file))
			continue;
		if (takes_the_rest)
			runtime_lock(runtime);
		stack->runtime = runtime;
		*frame = place_of(&stack->present);
		frame->in_runtime = stack->present.frame.object == runtime->object;
		step = runtime->ops->step(runtime, runtime->state, &crew->captures[i], frame,
					  stack);
		if (takes_the_rest)
			runtime_unlock(runtime);
	}
	return step;
}

/* False once the stack has ended, whole or with a mark. */
static bool crew_advance(const struct crew *crew, struct runtime_stack *stack)
{
	struct native_frame caller;
	enum runtime_step step = crew_step(crew, stack, &caller);
	if (step == RUNTIME_STEP_FAILED)
		runtime_stack_cut(stack, CUT_RUNTIME);
	if (step == RUNTIME_STEP_FAILED || step == RUNTIME_STEP_OUTERMOST)
		return false;
	if (step == RUNTIME_STEP_DONE) {
		struct walk_frame next = { .ip = caller.ip,
					   .sp = caller.sp,
					   .fp = caller.fp,
					   .interrupted = caller.interrupted,
					   .link = caller.link };
		if (unwinder_jump(stack->unwinder, &next)) {
			stack->present = next;
			return true;
		}
		runtime_stack_cut(stack, CUT_RUNTIME);
		return false;
	}
	if (step != RUNTIME_STEP_NAMED)
		runtime_stack_keep(stack, 0, step == RUNTIME_STEP_HIDDEN ? FRAME_INTERNAL : 0);
	enum cut_reason reason = CUT_RUNTIME;
	if (stack->present.in_file || !crew->distrusts_generated_code) {
		if (unwinder_step(stack->unwinder, &stack->present))
			return true;
		if (!unwinder_was_cut(stack->unwinder, &reason))
			return false;
	}
	runtime_stack_cut(stack, reason);
	return false;
}

static void crew_walk(const struct crew *crew, struct runtime_stack *stack,
		      const struct stack_snapshot *snapshot)
{
	unwinder_begin(stack->unwinder, stack->process, snapshot, &stack->present);
	/* A step need not add a frame, so the depth alone would not end a loop. */
	for (size_t steps = 0; crew_advance(crew, stack) && !stack->out->overflowed; steps++) {
		if (steps == STORED_DEPTH_LIMIT) {
			runtime_stack_cut(stack, CUT_DEPTH_LIMIT);
			return;
		}
	}
}

static void stack_merge(struct runtime_stack *stack, struct runtime_process *runtime,
			const struct runtime_capture *capture)
{
	struct frame_list *walked = stack->out;
	for (size_t i = 0; i < walked->count; i++)
		walked->places[i].in_runtime = walked->frames[i].object == runtime->object;
	stack->runtime = runtime;
	stack->walked = walked;
	stack_begin(stack, &stack->lists[walked == stack->lists]);
	runtime_lock(runtime);
	if (!runtime->ops->merge(runtime, runtime->state, capture, walked->places, walked->count,
				 stack))
		stack->out = walked;
	runtime_unlock(runtime);
	stack->walked = NULL;
}

static bool locks_for_steps(const struct runtime_process *runtime)
{
	return runtime->ops->step && runtime->ops->marker && !runtime->ops->concurrent;
}

/* Leaves those members locked. Only the writer's thread changes a status, and never during a walk.
 */
static void crew_gather(struct crew *crew, const struct runtime_set *runtimes,
			const struct runtime_capture *capture)
{
	for (size_t i = 0; i < runtimes->count; i++) {
		struct runtime_process *runtime = runtimes->items[i];
		if (runtime->status != RUNTIME_ATTACHED) {
			crew->distrusts_generated_code |= runtime->ops->omits_frame_pointers;
			continue;
		}
		if (locks_for_steps(runtime))
			runtime_lock(runtime);
		crew->captures[crew->count] = *capture;
		if (runtime->ops->id != capture->parts_runtime)
			crew->captures[crew->count].part_count = 0;
		crew->runtimes[crew->count++] = runtime;
	}
}

const struct unwound_frame *runtime_stack_walk(struct runtime_stack *stack,
					       const struct process *process,
					       const struct runtime_set *runtimes,
					       const struct runtime_capture *capture, size_t *count)
{
	if (!runtimes->count)
		return unwinder_walk(stack->unwinder, process, capture->snapshot, count);
	struct crew crew = { .count = 0 };
	crew_gather(&crew, runtimes, capture);
	stack->process = process;
	memset(stack->scratch, 0, sizeof(stack->scratch));
	stack_begin(stack, stack->lists);
	crew_walk(&crew, stack, capture->snapshot);
	for (size_t i = 0; i < crew.count; i++)
		if (locks_for_steps(crew.runtimes[i]))
			runtime_unlock(crew.runtimes[i]);
	for (size_t i = 0; i < crew.count; i++)
		if (crew.runtimes[i]->ops->merge)
			stack_merge(stack, crew.runtimes[i], &crew.captures[i]);
	*count = stack->out->count;
	return stack->out->frames;
}

/* Each of a runtime's loops has a bound, but a process could make them multiply. */
#define TASKS_LIMIT_NS (10 * SEC)

struct runtime_tasks {
	struct runtime_stack *stack;
	runtime_task_fn *fn;
	void *arg;
	bool begun;
	char state[64];
};

static void task_end(struct runtime_tasks *tasks)
{
	const struct frame_list *out = tasks->stack->out;
	if (tasks->begun)
		tasks->fn(tasks->arg, tasks->state, out->frames, out->count);
}

struct runtime_stack *runtime_task_begin(struct runtime_tasks *tasks, const char *state)
{
	task_end(tasks);
	tasks->begun = true;
	snprintf(tasks->state, sizeof(tasks->state), "%s", state);
	stack_begin(tasks->stack, tasks->stack->lists);
	return tasks->stack;
}

void runtime_stack_unwind(struct runtime_stack *stack, const struct runtime_capture *capture)
{
	struct crew crew = { { (struct runtime_process *)stack->runtime }, { *capture }, 1 };
	memset(stack->scratch, 0, sizeof(stack->scratch));
	crew_walk(&crew, stack, capture->snapshot);
}

void runtime_tasks_list(struct runtime_stack *stack, const struct process *process,
			struct runtime_process *runtime, runtime_task_fn *fn, void *arg)
{
	struct runtime_tasks tasks = { stack, fn, arg };
	stack->process = process;
	stack->runtime = runtime;
	runtime_lock(runtime);
	runtime->deadline_ns = now_ns() + (runtime->host->tasks_limit_ns ?: TASKS_LIMIT_NS);
	runtime->ops->list_tasks(runtime, runtime->state, &tasks);
	if (now_ns() > runtime->deadline_ns)
		runtime_warn(runtime,
			     "the list of a %s process's tasks is incomplete: reading them took "
			     "too long",
			     runtime_name(runtime->ops->id));
	runtime->deadline_ns = 0;
	runtime_unlock(runtime);
	task_end(&tasks);
}
