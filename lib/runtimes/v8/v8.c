/* JavaScript frames in V8. Nothing is asked of it: its memory is only read. */
#include "runtimes/v8/v8.h"

#include "format/marks.h"

#define POOL_SIZE_LIMIT (48 * MIB)
#define MISS_LIMIT 65536
#define COPIES_LIMIT (4 * CHAIN_COPY_LIMIT)

static enum runtime_attach v8_attach(struct runtime_process *process, void *state)
{
	struct v8 *v8 = state;
	v8->memory = (struct chain_memory){ process, bytes_of_string("") };
	/* A fork has its parent's layout and plan. */
	if (v8->layout.version)
		return RUNTIME_ATTACHED;
	if (!v8_layout_find(process, &v8->layout))
		return RUNTIME_REFUSED;
	struct chain_program program = { 0 };
	v8_walk_write(&v8->layout, &program);
	if (!chain_finish(&program)) {
		runtime_warn(process,
			     "this build of V8 has a layout of its own: no JavaScript frames");
		return RUNTIME_REFUSED;
	}
	runtime_set_plan(process, program.instructions,
			 program.count * sizeof(*program.instructions));
	v8_layout_complete(process, &v8->layout);
	return RUNTIME_ATTACHED;
}

static void v8_inherit(struct runtime_process *process, void *state, const void *parent_state)
{
	((struct v8 *)state)->layout = ((const struct v8 *)parent_state)->layout;
}

static void v8_forget(struct runtime_process *process, void *state)
{
	struct v8 *v8 = state;
	pool_deinit(&v8->pool);
	struct map *maps[] = { &v8->functions, &v8->scripts, &v8->types, &v8->exits, &v8->misses };
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		map_deinit(maps[i]);
	vec_deinit(&v8->codes);
	buf_deinit(&v8->copies);
	buf_deinit(&v8->reads);
	buf_deinit(&v8->text);
	buf_deinit(&v8->table);
}

static void caches_limit(struct v8 *v8)
{
	/* No description is under way, so nothing will ask for what is left. */
	v8->reads.size = 0;
	v8->reads.failed = false;
	if (v8->pool.size > POOL_SIZE_LIMIT)
		v8_forget(v8->memory.process, v8);
	if (v8->misses.count > MISS_LIMIT)
		map_deinit(&v8->misses);
}

/* Copies gather until one with a key says which function they describe. */
static void v8_note(struct runtime_process *process, void *state, struct bytes payload)
{
	struct v8 *v8 = state;
	struct cursor cur = cursor_of(payload);
	struct chain_copy copy;
	cursor_read(&cur, sizeof(copy), &copy);
	cursor_take(&cur, copy.size);
	if (cur.failed)
		return;
	if (!copy.key) {
		if (v8->copies.size < COPIES_LIMIT)
			buf_put(&v8->copies, payload.data, cur.pos);
		return;
	}
	v8->memory.copies = buf_bytes(&v8->copies);
	struct js_function *function = js_function_find(v8, copy.address + 1, copy.key);
	if (function)
		js_function_refresh(v8, function);
	v8->memory.copies.size = 0;
	buf_deinit(&v8->copies);
	caches_limit(v8);
}

/* What is left over belongs to a description whose end was lost. */
static void v8_poll(struct runtime_process *process, void *state)
{
	buf_deinit(&((struct v8 *)state)->copies);
}

static enum runtime_step step(struct runtime_process *process, void *state,
			      const struct runtime_capture *capture, struct native_frame *frame,
			      struct runtime_stack *stack)
{
	struct v8 *v8 = state;
	if (frame->in_runtime &&
	    frame->ip - v8->layout.collector_start < v8->layout.collector_size) {
		v8->collected = capture->time;
		runtime_stack_keep(stack, 0, 0);
		runtime_stack_add(stack,
				  runtime_function(process, bytes_of_string(MARK_COLLECTOR),
						   bytes_of_string("")),
				  0, 0);
		return RUNTIME_STEP_NAMED;
	}
	/* The built-in functions are the part of V8's file that has no unwind table. */
	if (frame->has_rule || (frame->in_file && !frame->in_runtime))
		return RUNTIME_STEP_NATIVE;
	caches_limit(v8);
	v8->time = capture->time;
	return v8_step(v8, capture, frame, stack);
}

static const struct runtime_ops v8_runtime = {
	.id = RUNTIME_V8,
	.marker = "v8dbg_type_JSFunction__JS_FUNCTION_TYPE",
	.state_size = sizeof(struct v8),
	.attach = v8_attach,
	.inherit = v8_inherit,
	.detach = v8_forget,
	.forget = v8_forget,
	.note = v8_note,
	.poll = v8_poll,
	.step = step,
};
REGISTER(runtimes, v8_runtime);
