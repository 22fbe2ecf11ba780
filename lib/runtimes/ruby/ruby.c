/* CRuby from 3.1 on. */
#include "runtimes/ruby/ruby.h"
#include "runtimes/generated_code.h"

/* The registers that YJIT's entry saves, and those that it saves around a call. */
#define JIT_FRAME_SIZE 128

static const struct ruby_layout *layout_find(struct runtime_process *process)
{
	char version[16] = "";
	uint64_t size, address = runtime_symbol(process, "ruby_version", &size);
	runtime_read_file(process, address, version, MIN(size, sizeof(version) - 1));
	int32_t patch_level = -1; /* That of previews, whose layout may be any. */
	runtime_read_file(process, runtime_symbol(process, "ruby_patchlevel", NULL), &patch_level,
			  sizeof(patch_level));
	for (const struct ruby_layout *layout = ruby_layouts; layout->major; layout++) {
		char start[32];
		snprintf(start, sizeof(start), "%d.%d.", layout->major, layout->minor);
		if (patch_level >= 0 && strncmp(version, start, strlen(start)) == 0)
			return layout;
	}
	runtime_warn(process, "%s is Ruby %s%s, whose layout is not known: only native frames",
		     runtime_path(process), version, patch_level < 0 ? "dev" : "");
	return NULL;
}

static enum runtime_attach ruby_attach(struct runtime_process *process, void *state)
{
	struct ruby *ruby = state;
	struct chain *chain = &ruby->chain;
	const struct ruby_layout *layout = layout_find(process);
	if (!layout)
		return RUNTIME_REFUSED;
	chain->codes.describe = ruby_describe;
	chain->codes.language = layout;
	chain->has_jit = true;
	ruby_prepare_loop(process, ruby);
	ruby->text = runtime_symbol(process, ".text", &ruby->text_size);
	ruby_write_walk(layout, &chain->program);
	return chain_start(process, chain, "ruby");
}

static void ruby_detach(struct runtime_process *process, void *state)
{
	buf_deinit(&((struct ruby *)state)->functions);
	chain_detach(process, state);
}

/*
 * YJIT's code has one native frame however many methods it runs. That has no unwind table and may
 * have no frame pointer, but holds only saved registers: the first return address ends it.
 */
static bool jit_caller_find(const struct ruby *ruby, struct runtime_stack *stack,
			    const struct native_frame *frame, struct native_frame *ret)
{
	uint64_t end = frame->sp + JIT_FRAME_SIZE;
	if (frame->fp < end && caller_by_link(stack, frame, frame->fp, ret) &&
	    runtime_stack_is_code(stack, ret->ip))
		return true;
	*ret = (struct native_frame){ .sp = frame->sp, .fp = frame->fp };
	while (ret->sp < end && runtime_stack_word(stack, ret->sp, &ret->ip)) {
		ret->sp += WORD_SIZE;
		if (ret->ip - ruby->text < ruby->text_size)
			return true;
	}
	return false;
}

static enum runtime_step ruby_step(struct runtime_process *process, void *state,
				   const struct runtime_capture *capture,
				   struct native_frame *frame, struct runtime_stack *stack)
{
	struct native_frame caller;
	if (!runtime_stack_is_generated(stack) || !jit_caller_find(state, stack, frame, &caller))
		return RUNTIME_STEP_NATIVE;
	runtime_stack_keep(stack, 0, FRAME_INTERNAL);
	*frame = caller;
	return RUNTIME_STEP_DONE;
}

static const struct runtime_ops ruby_runtime = {
	.id = RUNTIME_RUBY,
	.marker = "ruby_run_node",
	.state_size = sizeof(struct ruby),
	.attach = ruby_attach,
	.step = ruby_step,
	.detach = ruby_detach,
	.forget = chain_forget,
	.note = chain_note,
	.poll = chain_poll,
	.merge = chain_merge,
};
REGISTER(runtimes, ruby_runtime);
