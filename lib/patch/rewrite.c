/*
 * A window works whether or not the others are patched, and one write changes it. So the process
 * is sound wherever we are killed.
 */
#include "patch/rewrite.h"

#include "base/util.h"

#define WINDOWS_PER_PAUSE 400
#define TRIES 10
#define RETRY_WAIT_US 1000
/* How much stack a signal handler may have used, and how many stacks a thread's handlers. */
#define HANDLER_REACH (256 * KIB)
#define STACK_LIMIT 8

struct batch {
	struct rewrite *first, *end;
	VEC(uint64_t) interrupted; /* Where signal handlers will return to. */
	uint64_t *stack;
};

static void batch_deinit(struct batch *batch)
{
	vec_deinit(&batch->interrupted);
	free(batch->stack);
}

#define for_each_window(function, window)                            \
	for (const struct table_window *window = (function).windows; \
	     window < (function).windows + (function).entry->window_count; window++)

/* Where an instruction inside one of its windows has moved to, or 0. */
static uint64_t moved_address(struct installed_function function, uint64_t ip)
{
	for_each_window(function, window)
		if (ip - window->address < WINDOW_SIZE_LIMIT &&
		    window->moved_to[ip - window->address])
			return window->trampoline + window->moved_to[ip - window->address];
	return 0;
}

/* A thread's control block lies just above its stack. */
static uint64_t stack_end(const struct inject *inject, uint64_t sp, uint64_t thread_pointer)
{
	if (thread_pointer - sp < HANDLER_REACH)
		return thread_pointer;
	vec_for_each(inject_maps(inject), mapping)
		if (sp < mapping->end &&
		    (sp >= mapping->start || !strcmp(mapping->path, "[stack]")))
			return MIN(mapping->end, sp + HANDLER_REACH);
	return sp;
}

/* A handler on an alternate stack leads to the stack that it has interrupted. */
static struct tracer_error *signal_frames_find(struct inject *inject, struct batch *batch,
					       struct inject_place place)
{
	uint64_t next = place.sp;
	for (int stacks = 0; next && stacks < STACK_LIMIT; stacks++) {
		uint64_t start = next & -sizeof(uint64_t), ip, sp;
		size_t size = stack_end(inject, start, place.thread_pointer) - start;
		struct tracer_error *err = inject_read(inject, start, batch->stack, size);
		size_t count = err ? 0 : size / sizeof(uint64_t);
		tracer_error_destroy(err);
		next = 0;
		for (size_t i = 0; i < count; i++) {
			if (!patch_isa_native()->signal_frame(batch->stack + i, count - i, &ip,
							      &sp))
				continue;
			if (!vec_push(&batch->interrupted, ip))
				return tracer_error_nomem();
			if (sp - start >= size)
				next = sp;
		}
	}
	return NULL;
}

static enum patch_refusal function_check(struct inject *inject, const struct batch *batch,
					 struct installed_function function)
{
	vec_for_each(&batch->interrupted, ip)
		if (moved_address(function, *ip))
			return REFUSED_INTERRUPTED;
	for_each_window(function, window)
		if (!window_holds(inject, window, window->original) &&
		    !window_holds(inject, window, window->patch))
			return REFUSED_CHANGED;
	return PATCH_POSSIBLE;
}

static struct tracer_error *function_patch(struct inject *inject,
					   struct installed_function function)
{
	for (size_t i = 0; i < inject_thread_count(inject); i++) {
		uint64_t moved = moved_address(function, inject_thread_place(inject, i).ip);
		if (moved)
			TRY(inject_thread_move(inject, i, moved));
	}
	for_each_window(function, window)
		TRY(inject_write(inject, window->address, window->patch,
				 patch_isa_native()->patch_size));
	return NULL;
}

static struct tracer_error *batch_apply(struct inject *inject, void *arg)
{
	struct batch *batch = arg;
	batch->interrupted.count = 0;
	for (size_t i = 0; i < inject_thread_count(inject); i++)
		TRY(signal_frames_find(inject, batch, inject_thread_place(inject, i)));
	for (struct rewrite *each = batch->first; each < batch->end; each++) {
		if (each->is_done)
			continue;
		enum patch_refusal refusal = function_check(inject, batch, each->function);
		if (!refusal)
			TRY(function_patch(inject, each->function));
		*each->outcome = refusal;
		each->is_done = refusal != REFUSED_INTERRUPTED;
	}
	return NULL;
}

/* A thread that is in a trampoline comes back between windows, where the code never changed. */
static struct tracer_error *batch_remove(struct inject *inject, void *arg)
{
	const struct batch *batch = arg;
	for (struct rewrite *each = batch->first; each < batch->end; each++)
		for_each_window(each->function, window)
			if (window_holds(inject, window, window->patch))
				TRY(inject_write(inject, window->address, window->original,
						 patch_isa_native()->patch_size));
	return NULL;
}

static struct tracer_error *batches_run(struct inject *inject, rewrites *list, inject_fn *fn,
					struct batch *batch)
{
	const struct rewrite *end = list->items + list->count;
	for (batch->end = list->items; batch->end < end;) {
		size_t windows = 0;
		batch->first = batch->end;
		for (; batch->end < end && windows < WINDOWS_PER_PAUSE; batch->end++)
			windows +=
				batch->end->is_done ? 0 : batch->end->function.entry->window_count;
		if (windows)
			TRY(inject_paused(inject, INJECT_ALL_THREADS, fn, batch));
	}
	return NULL;
}

/* The first write to a page has the kernel copy it, which need not be part of the pause. */
static struct tracer_error *pages_copy(struct inject *inject, const rewrites *list)
{
	uint64_t last = 0;
	vec_for_each(list, each) {
		for_each_window(each->function, window) {
			uint64_t page = window->address / (uint64_t)getpagesize();
			if (page != last && window_holds(inject, window, window->original))
				TRY(inject_write(inject, window->address, window->original, 1));
			last = page;
		}
	}
	return NULL;
}

struct tracer_error *patches_apply(struct inject *inject, rewrites *list)
{
	scoped(batch_deinit) struct batch batch = { .stack = malloc(HANDLER_REACH) };
	if (!batch.stack)
		return tracer_error_nomem();
	TRY(pages_copy(inject, list));
	bool is_done = !list->count;
	for (int tries = 0; tries < TRIES && !is_done; tries++) {
		if (tries)
			usleep(RETRY_WAIT_US);
		TRY(batches_run(inject, list, batch_apply, &batch));
		is_done = true;
		vec_for_each(list, each)
			is_done &= each->is_done;
	}
	return NULL;
}

struct tracer_error *patches_remove(struct inject *inject, rewrites *list, bool is_held)
{
	if (is_held)
		return batch_remove(inject,
				    &(struct batch){ list->items, list->items + list->count });
	return list->count ? batches_run(inject, list, batch_remove, &(struct batch){ 0 }) : NULL;
}
