/* Follows a stack from a thread's own to its goroutine's, and through calls to and from C. */
#include "runtimes/go/go.h"

#include "jit_registers.h"

#define OLDEST_MINOR 18
#define NEWEST_MINOR 26
#define BUILD_INFO_VERSION 32 /* Where the section has the version's length, and then its text. */
#define SWITCH_CODE_SIZE 256
#define SAME_STACK_REACH (64 * KIB)

/* The newest first. */
static const struct go_layout layouts[] = {
	{ 25, .g_link = 88, .g_id = 152, .g_syscall_sp = 104, .m_current = GO_M_CURRENT },
	{ 23, .g_link = 96, .g_id = 160, .g_syscall_sp = 112,
	  .m_current = GO_M_CURRENT_BEFORE_1_25 },
	{ OLDEST_MINOR, .g_link = 96, .g_id = 152, .g_syscall_sp = 112,
	  .m_current = GO_M_CURRENT_BEFORE_1_25 },
};

static const char *const switch_names[GO_SWITCH_COUNT] = {
	[GO_SYSTEMSTACK] = "runtime.systemstack", [GO_SWITCH_MARK] = "runtime.systemstack_switch",
	[GO_MORESTACK] = "runtime.morestack",	  [GO_CALL_C] = "runtime.asmcgocall",
	[GO_CALLBACK] = "runtime.cgocallback",	  [GO_SCHEDULE] = "runtime.schedule",
	[GO_SIGNAL_RETURN] = "runtime.sigreturn",
};

/* The words of a walk's scratch. */
enum {
	PASSED_SCHEDULER, /* The thread may have taken up another goroutine since. */
	RESUME_IP,	  /* Where the goroutine's stack goes on, behind the frames of C. */
	RESUME_SP,
	SYSTEM_SP, /* Where g0 was left for the next callback out. */
	TRIED_SLEEPER,
};

/* A wrapper for the other calling convention may have the same name, and comes later. */
static void function_note(void *arg, const struct runtime_symbol *symbol)
{
	struct go *go = arg;
	go->plan.has_callbacks |= symbol->name[0] == '_';
	go->has_c |= !strcmp(symbol->name, "crosscall2");
	if (!strcmp(symbol->name, GO_TLS_FUNCTION) && !go->tls_function)
		go->tls_function = symbol->address;
	for (size_t i = 0; i < GO_SWITCH_COUNT; i++) {
		/* From 1.21 it is sigreturn__sigaction. */
		size_t size = strlen(switch_names[i]) + (i != GO_SIGNAL_RETURN);
		if (!strncmp(symbol->name, switch_names[i], size) && !go->switches[i].start) {
			go->switches[i].start = symbol->address;
			go->switches[i].size = symbol->size;
		}
	}
}

static unsigned minor_version(struct runtime_process *process)
{
	char text[32] = "";
	uint64_t info = runtime_symbol(process, ".go.buildinfo", NULL);
	runtime_read_file(process, info + BUILD_INFO_VERSION + 1, text, sizeof(text) - 1);
	const char *version = strstr(text, "go1.");
	return version ? (unsigned)strtoul(version + strlen("go1."), NULL, 10) : 0;
}

static enum runtime_attach tls_find(struct runtime_process *process, struct go *go)
{
	unsigned char code[SWITCH_CODE_SIZE];
	uint64_t start = go->tls_function;
	struct go_tls tls;
	if (!runtime_read_file(process, start, code, sizeof(code)) ||
	    !arch_native()->go_tls_offset((struct bytes){ code, sizeof(code) }, start, &tls)) {
		runtime_warn(process, "%s keeps its goroutines where they cannot be found",
			     runtime_path(process));
		return RUNTIME_REFUSED;
	}
	go->plan.tls_offset =
		tls.indirect ? (int64_t)peek64(process, start + (uint64_t)tls.offset) : tls.offset;
	/* The loader has yet to relocate the library. */
	return tls.indirect && !go->plan.tls_offset ? RUNTIME_NOT_YET : RUNTIME_ATTACHED;
}

static enum runtime_attach go_attach(struct runtime_process *process, void *state)
{
	struct go *go = state;
	runtime_symbols(
		process,
		"@(runtime.@(systemstack?(_switch)|morestack|asmcgocall|cgocallback|schedule|"
		"sigreturn*|load_g)|_cgoexp_*|crosscall2)",
		function_note, go);
	unsigned minor = minor_version(process);
	if (minor < OLDEST_MINOR || minor > NEWEST_MINOR) {
		char version[32] = "an unknown Go";
		if (minor)
			snprintf(version, sizeof(version), "Go 1.%u", minor);
		runtime_warn(process,
			     "%s was built by %s (1.%d to 1.%d are known): no goroutines, and "
			     "stacks are cut where they leave a goroutine's",
			     runtime_path(process), version, OLDEST_MINOR, NEWEST_MINOR);
		return RUNTIME_ATTACHED;
	}
	for (go->layout = layouts; go->layout->first_minor > minor;)
		go->layout++;
	enum runtime_attach status =
		GO_TLS_NEEDS_C && !go->has_c ? RUNTIME_ATTACHED : tls_find(process, go);
	if (status != RUNTIME_ATTACHED)
		return status;
	const struct abi *abi = arch_native()->abi;
	go->plan.g_link = abi->link == abi->ip ? 0 : go->layout->g_link;
	go->plan.g_id = go->layout->g_id;
	go->plan.m_current = go->layout->m_current;
	runtime_set_plan(process, &go->plan, sizeof(go->plan));
	return RUNTIME_ATTACHED;
}

static enum go_switch switch_at(const struct go *go, uint64_t ip)
{
	size_t i = 0;
	while (i < GO_SWITCH_COUNT && ip - go->switches[i].start >= go->switches[i].size)
		i++;
	return i;
}

static enum runtime_step resume_at(struct native_frame *frame, struct runtime_stack *stack,
				   uint64_t ip, uint64_t sp)
{
	runtime_stack_keep(stack, 0, 0);
	*frame = (struct native_frame){ .ip = ip, .sp = sp };
	return sp ? RUNTIME_STEP_DONE : RUNTIME_STEP_FAILED;
}

/* It has a frame of one size on each stack. On g0, that has the sp of the callback before. */
static enum runtime_step step_callback(const struct go_part *part, struct native_frame *frame,
				       struct runtime_stack *stack)
{
	uint64_t *scratch = runtime_stack_scratch(stack), ip;
	uint64_t system_sp = scratch[SYSTEM_SP] ?: part->system_sp;
	struct go_frame shape =
		arch_native()->go_frame(switch_names[GO_CALLBACK], GO_CALLBACK_FRAME_SIZE);
	uint64_t link = (uint64_t)(shape.cfa + shape.link);
	if (frame->sp - part->stack_low >= part->stack_high - part->stack_low ||
	    !runtime_stack_word(stack, frame->sp + link, &scratch[RESUME_IP]))
		return RUNTIME_STEP_NATIVE;
	scratch[RESUME_SP] = frame->sp + (uint64_t)shape.cfa;
	if (system_sp && runtime_stack_word(stack, system_sp + link, &ip) &&
	    runtime_stack_word(stack, system_sp + GO_CALLBACK_SP_OFFSET, &scratch[SYSTEM_SP]))
		return resume_at(frame, stack, ip, system_sp + (uint64_t)shape.cfa);
	resume_at(frame, stack, scratch[RESUME_IP], scratch[RESUME_SP]);
	runtime_stack_cut(stack, CUT_RUNTIME);
	return RUNTIME_STEP_DONE;
}

/* Such a function calls the vDSO on g0, and leaves the frame pointer on the goroutine's stack. */
static enum runtime_step step_without_rule(struct native_frame *frame, struct runtime_stack *stack)
{
	struct native_frame caller = { .sp = frame->fp + 2 * WORD_SIZE };
	if (frame->fp - frame->sp < SAME_STACK_REACH ||
	    !runtime_stack_word(stack, frame->fp, &caller.fp) ||
	    !runtime_stack_word(stack, frame->fp + WORD_SIZE, &caller.ip))
		return RUNTIME_STEP_NATIVE;
	runtime_stack_keep(stack, 0, 0);
	*frame = caller;
	return RUNTIME_STEP_DONE;
}

/* Without C's library, the code that a handler returns to is Go's own, and has no table. */
static enum runtime_step step_signal_return(struct native_frame *frame, struct runtime_stack *stack)
{
	struct native_frame caller = { .interrupted = true };
	runtime_stack_keep(stack, 0, 0);
	if (!runtime_stack_word(stack, frame->sp + SIGNAL_IP_OFFSET, &caller.ip) ||
	    !runtime_stack_word(stack, frame->sp + SIGNAL_SP_OFFSET, &caller.sp) ||
	    !runtime_stack_word(stack, frame->sp + SIGNAL_FP_OFFSET, &caller.fp))
		return RUNTIME_STEP_FAILED;
	*frame = caller;
	return RUNTIME_STEP_DONE;
}

/* Past a switch of stacks, the frame pointer may skip a function, so the stack ends there. */
static enum runtime_step step_without_layout(const struct go *go, const struct native_frame *frame,
					     struct runtime_stack *stack)
{
	if (!frame->in_runtime || frame->has_rule ||
	    switch_at(go, frame->ip - !frame->interrupted) == GO_SWITCH_COUNT)
		return RUNTIME_STEP_NATIVE;
	runtime_stack_keep(stack, 0, 0);
	return RUNTIME_STEP_FAILED;
}

static enum runtime_step go_step(struct runtime_process *process, void *state,
				 const struct runtime_capture *capture, struct native_frame *frame,
				 struct runtime_stack *stack)
{
	if (!((const struct go *)state)->layout)
		return step_without_layout(state, frame, stack);
	uint64_t *scratch = runtime_stack_scratch(stack);
	if (capture->asleep && !scratch[TRIED_SLEEPER]) {
		scratch[TRIED_SLEEPER] = true;
		if (go_unwind_sleeper(process, state, capture, stack))
			return RUNTIME_STEP_OUTERMOST;
	}
	if (!frame->in_runtime)
		return RUNTIME_STEP_NATIVE;
	enum go_switch kind = switch_at(state, frame->ip - !frame->interrupted);
	scratch[PASSED_SCHEDULER] |= kind == GO_SCHEDULE;
	if (kind == GO_SWITCH_MARK)
		return RUNTIME_STEP_HIDDEN;
	if (kind == GO_SIGNAL_RETURN)
		return step_signal_return(frame, stack);
	if (frame->has_rule || kind == GO_SCHEDULE)
		return RUNTIME_STEP_NATIVE;
	if (kind == GO_SWITCH_COUNT)
		return step_without_rule(frame, stack);
	struct go_part part = { 0 };
	bool known = capture->part_count && capture->parts[0].size >= sizeof(part);
	if (known)
		memcpy(&part, capture->parts[0].data, sizeof(part));
	if (kind == GO_CALLBACK)
		return step_callback(&part, frame, stack);
	uint64_t size = part.stack_high - part.stack_low;
	bool stays = frame->sp - part.stack_low < size ||
		     (kind == GO_CALL_C && frame->fp - part.stack_low >= size &&
		      frame->fp - frame->sp < SAME_STACK_REACH);
	/* With no goroutine, systemstack has nothing to switch from, and only jumps on. */
	if (stays || (kind == GO_SYSTEMSTACK && frame->interrupted && known && !size))
		return RUNTIME_STEP_NATIVE;
	if (kind == GO_CALL_C && scratch[RESUME_SP])
		return resume_at(frame, stack, scratch[RESUME_IP], scratch[RESUME_SP]);
	if (scratch[PASSED_SCHEDULER] || (known && !size)) {
		runtime_stack_keep(stack, 0, 0);
		return RUNTIME_STEP_OUTERMOST;
	}
	enum runtime_step step = resume_at(frame, stack, part.pc, part.sp);
	frame->link = part.link;
	return step;
}

static const struct runtime_ops go_runtime = {
	.id = RUNTIME_GO,
	.marker = ".go.buildinfo",
	.state_size = sizeof(struct go),
	.concurrent = true,
	.attach = go_attach,
	.step = go_step,
	.list_tasks = go_list_tasks,
	.list_heap = go_list_heap,
	.detach = go_detach,
};
REGISTER(runtimes, go_runtime);
