/*
 * From a frame of HotSpot's generated code to its caller. An interpreted frame keeps the frame
 * pointer, and a compiled one has a fixed size. A sample also meets frames that are half built or
 * half gone, and stubs that follow no rule; there the code is read ahead. No caller is believed
 * unless it is at a return address and its own frame is in order.
 */
#include "jit_registers.h"
#include "runtimes/hotspot/hotspot.h"

/* In an interpreted frame, in words below the frame pointer. */
#define SENDER_SP_SLOT 1
#define METHOD_SLOT 3
/* How far an adapter may have moved the stack pointer, for 255 arguments. */
#define ADAPTER_REACH (4 * KIB)

struct step_context {
	struct hotspot *vm;
	struct runtime_stack *stack;
	const struct native_frame *frame;
	struct code_site *site;
	struct native_frame caller;
};

/* A deoptimised frame returns into a stub of its method, and keeps the true address in a slot. */
static struct code_site *return_site(struct step_context *step, const struct native_frame *frame)
{
	struct code_site *site = site_find(step->vm, frame->ip);
	if (!site)
		return NULL;
	const struct blob *blob = site->blob;
	uint64_t original;
	if (blob->kind != BLOB_COMPILED || frame->ip < blob->stubs ||
	    !runtime_stack_word(step->stack, frame->sp + blob->original_pc_offset, &original) ||
	    original < blob->code || original >= blob->stubs)
		return site;
	return site_find(step->vm, original);
}

static bool slot_read(struct step_context *step, const struct native_frame *frame, unsigned slot,
		      uint64_t *ret)
{
	uint64_t address = frame->fp - slot * WORD_SIZE;
	return address >= frame->sp && runtime_stack_word(step->stack, address, ret);
}

/* The blob that holds the address, if a call can return there. */
static const struct blob *blob_returned_to(struct step_context *step, uint64_t ip)
{
	const struct code_site *site = code_heap_of(step->vm, ip) ? site_find(step->vm, ip) : NULL;
	if (!site)
		return NULL;
	const struct blob *blob = site->blob;
	/* The interpreter pushes its return addresses itself, and deoptimisation plants some. */
	bool planted = blob->kind == BLOB_INTERPRETER ||
		       (blob->kind == BLOB_COMPILED && ip >= blob->stubs);
	return site->is_described || site->follows_call || planted ? blob : NULL;
}

/* Whether step->caller, which is a guess, can be a frame at all. */
static bool caller_is_sound(struct step_context *step)
{
	const struct native_frame *caller = &step->caller;
	uint64_t word;
	if (!code_heap_of(step->vm, caller->ip))
		return step->site->blob->kind == BLOB_STUB &&
		       runtime_stack_is_code(step->stack, caller->ip - 1) &&
		       generated_follows_call(step->vm->process, caller->ip);
	const struct blob *blob = blob_returned_to(step, caller->ip);
	if (!blob)
		return false;
	if (blob->kind == BLOB_INTERPRETER)
		return slot_read(step, caller, METHOD_SLOT, &word) && method_find(step->vm, word);
	/* Past the end of the copy, nothing speaks against it. */
	return blob->kind != BLOB_COMPILED ||
	       !runtime_stack_word(step->stack, caller->sp + blob->frame_size - WORD_SIZE, &word) ||
	       code_heap_of(step->vm, word);
}

static bool try_exit(struct step_context *step, const struct frame_exit *exit)
{
	return caller_by_exit(step->stack, step->frame, exit, &step->caller) &&
	       caller_is_sound(step);
}

/* An adapter, and an interpreted method's entry, have the caller's sp in a register. */
static bool try_exit_with_sender_sp(struct step_context *step, const struct frame_exit *exit)
{
	uint64_t sp;
	if (!frame_value_get(step->stack, step->frame, exit->watched, &sp) ||
	    sp - step->frame->sp > ADAPTER_REACH)
		return false;
	if (!caller_by_exit(step->stack, step->frame, exit, &step->caller))
		return false;
	step->caller.sp = sp;
	return caller_is_sound(step);
}

static bool try_link(struct step_context *step, uint64_t link)
{
	return caller_by_link(step->stack, step->frame, link, &step->caller) &&
	       caller_is_sound(step);
}

static bool try_frame_size(struct step_context *step)
{
	uint32_t size = step->site->blob->frame_size;
	return size >= 2 * WORD_SIZE && try_link(step, step->frame->sp + size - 2 * WORD_SIZE);
}

/* The stub that guards a method's entry has a word between its frame and the return address. */
static bool try_link_with_gap(struct step_context *step)
{
	const struct native_frame *frame = step->frame;
	uint64_t gap;
	return runtime_stack_word(step->stack, frame->fp + WORD_SIZE, &gap) && gap == UINT64_MAX &&
	       caller_by_link(step->stack, frame, frame->fp + WORD_SIZE, &step->caller) &&
	       runtime_stack_word(step->stack, frame->fp, &step->caller.fp) &&
	       caller_is_sound(step);
}

static bool try_top(struct step_context *step)
{
	return step->frame->interrupted && caller_by_top(step->stack, step->frame, &step->caller) &&
	       caller_is_sound(step);
}

static void add_stub(struct step_context *step)
{
	runtime_stack_add(step->stack, step->site->blob->stub, 0, FRAME_INTERNAL);
}

static bool step_stub(struct step_context *step)
{
	const struct native_frame *frame = step->frame;
	add_stub(step);
	if (!frame->interrupted && frame->ip == step->vm->call_stub_return)
		return caller_by_link(step->stack, frame, frame->fp, &step->caller);
	if (!frame->interrupted && try_frame_size(step))
		return true;
	const struct frame_exit *exit = site_exit(step->vm, step->site, frame->ip);
	if (step->site->blob->kind == BLOB_ADAPTER && exit->kind == EXIT_JUMPS_BY_DATA &&
	    try_exit_with_sender_sp(step, exit))
		return true;
	if (exit->kind != EXIT_NOT_FOUND && try_exit(step, exit))
		return true;
	/* An adapter builds no frame, so the frame pointer would pass over its callers. */
	if (step->site->blob->kind == BLOB_ADAPTER)
		return try_top(step);
	return try_frame_size(step) || try_top(step) ||
	       (frame->fp - frame->sp <= ADAPTER_REACH &&
		(try_link(step, frame->fp) || try_link_with_gap(step)));
}

/* A prologue or an epilogue is the method's own, whatever was inlined next to it. */
static size_t first_scope(struct step_context *step)
{
	const struct code_site *site = step->site;
	if (!step->frame->interrupted || site->scope_count < 2)
		return 0;
	struct frame_value sp = site_exit(step->vm, step->site, step->frame->ip)->sp;
	bool is_partial = sp.base == FRAME_BASE_SP && !sp.loaded &&
			  sp.offset < (int32_t)site->blob->frame_size;
	return is_partial ? site->scope_count - 1U : 0;
}

static bool step_compiled(struct step_context *step)
{
	const struct native_frame *frame = step->frame;
	const struct code_site *site = step->site;
	/* A call from a method to the interpreter passes through one of the method's own stubs. */
	if (frame->interrupted && frame->ip >= site->blob->stubs && try_top(step))
		return true;
	for (size_t first = first_scope(step), i = first; i < site->scope_count; i++)
		runtime_stack_add(step->stack, site->scopes[i].function,
				  first ? 0 : site->scopes[i].line, 0);
	/* The caller is checked by the next step, so that a stack that ends there keeps this frame.
	 */
	if (site->is_described && !frame->interrupted)
		return site->blob->frame_size >= 2 * WORD_SIZE &&
		       caller_by_link(step->stack, frame,
				      frame->sp + site->blob->frame_size - 2 * WORD_SIZE,
				      &step->caller) &&
		       blob_returned_to(step, step->caller.ip);
	return try_exit(step, site_exit(step->vm, step->site, frame->ip)) || try_frame_size(step) ||
	       try_top(step);
}

static bool add_interpreted(struct step_context *step, uint64_t address, uint64_t bytecode)
{
	const struct java_method *method = method_find(step->vm, address);
	if (!method)
		return false;
	/* The frame has the bytecode pointer as of the last call; the register has it as of now. */
	uint64_t live = runtime_stack_register(step->stack, HOTSPOT_BYTECODE_REGISTER);
	if (step->frame->interrupted && live - method->bytecode < method->bytecode_size)
		bytecode = live;
	/* JDK 8 turns the pointer into an index while it collects. */
	uint64_t index = bytecode < method->bytecode_size ? bytecode : bytecode - method->bytecode;
	uint32_t line = index < method->bytecode_size ? method_line(method, (uint32_t)index) : 0;
	runtime_stack_add(step->stack, method->function, line, 0);
	return true;
}

/* Before a method's frame is built and after it is gone, the frame pointer is the caller's. */
static bool step_between_frames(struct step_context *step)
{
	const struct frame_exit *exit = site_exit(step->vm, step->site, step->frame->ip);
	if (!frame_value_is(exit->fp, FRAME_BASE_FP) && exit->kind != EXIT_BUILDS_FRAME)
		return false;
	/* An entry's first instructions lead to the stub that throws StackOverflowError. */
	if (exit->kind == EXIT_BUILDS_FRAME || exit->kind == EXIT_JUMPS_AWAY) {
		if (!try_exit_with_sender_sp(step, exit))
			return false;
		add_interpreted(step, runtime_stack_register(step->stack, HOTSPOT_METHOD_REGISTER),
				0);
		return true;
	}
	if (exit->kind != EXIT_JUMPS_BY_DATA)
		return exit->kind == EXIT_RETURNS && try_exit(step, exit);
	/* It has popped the return address, and is about to jump there. */
	struct frame_exit jump = *exit;
	jump.ip = exit->target;
	jump.sp.offset -= WORD_SIZE;
	return jump.sp.base < FRAME_BASE_SP && try_exit(step, &jump);
}

static bool step_interpreted(struct step_context *step)
{
	const struct native_frame *frame = step->frame;
	add_stub(step);
	if (frame->interrupted && step_between_frames(step))
		return true;
	/* What the entry has yet to store is in registers. */
	uint64_t method = 0, sender_sp = 0, bytecode = 0;
	if (frame->interrupted) {
		method = runtime_stack_register(step->stack, HOTSPOT_METHOD_REGISTER);
		sender_sp = runtime_stack_register(step->stack,
						   HOTSPOT_SENDER_SP_REGISTER(step->vm->version));
	}
	slot_read(step, frame, METHOD_SLOT, &method);
	slot_read(step, frame, SENDER_SP_SLOT, &sender_sp);
	slot_read(step, frame, HOTSPOT_BYTECODE_SLOT(step->vm->version), &bytecode);
	if (!add_interpreted(step, method, bytecode) ||
	    !caller_by_link(step->stack, frame, frame->fp, &step->caller))
		return false;
	const struct blob *blob = blob_returned_to(step, step->caller.ip);
	if (sender_sp <= frame->fp)
		return HOTSPOT_FRAMES_OVERLAP && blob && blob->kind != BLOB_COMPILED;
	step->caller.sp = sender_sp;
	return blob;
}

enum runtime_step hotspot_step(struct hotspot *vm, struct native_frame *frame,
			       struct runtime_stack *stack)
{
	if (!code_heap_of(vm, frame->ip))
		return RUNTIME_STEP_NATIVE;
	struct step_context step = { .vm = vm, .stack = stack, .frame = frame };
	step.site = frame->interrupted ? site_find(vm, frame->ip) : return_site(&step, frame);
	if (!step.site)
		return RUNTIME_STEP_FAILED;
	enum blob_kind kind = step.site->blob->kind;
	if (!(kind == BLOB_COMPILED	 ? step_compiled(&step)
	      : kind == BLOB_INTERPRETER ? step_interpreted(&step)
					 : step_stub(&step)))
		return RUNTIME_STEP_FAILED;
	*frame = step.caller;
	return RUNTIME_STEP_DONE;
}
