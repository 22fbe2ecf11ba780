/*
 * From a frame of V8's to its caller. Every such frame keeps the frame pointer, below which are a
 * context and a closure, or else a marker that says what other kind it is. Only a sample meets code
 * that has no frame: a prologue, an epilogue, a small built-in function or a bytecode's handler.
 */
#include "jit_registers.h"
#include "runtimes/v8/v8.h"

#define FUNCTION_TYPE_COUNT 17 /* Constructors of built-in classes have types of their own. */
#define COMPILED_LOOKAHEAD 24
#define BUILTIN_LOOKAHEAD 160
#define BUILTINS_SIZE_LIMIT (4 * MIB)
#define INLINING_DEPTH_LIMIT 64

/* The words of a walk's scratch. */
enum {
	NEXT_PART,
	NEXT_ROW,
	/* A bytecode's handler has these in registers, and saves the offset only to make a call. */
	LIVE_BYTECODE,
	LIVE_OFFSET,
};

/* The frame that the walk has come to. */
struct visit {
	struct v8 *v8;
	const struct runtime_capture *capture;
	struct runtime_stack *stack;
	const struct native_frame *frame;
	uint64_t address;
	struct js_code *code; /* NULL for built-in code, and for code that has gone. */
};

static bool code_is(const struct visit *visit, unsigned kind)
{
	return visit->code && visit->code->kind == kind;
}

/* False if the frame has yet to get that slot. */
static bool slot_read(const struct visit *visit, unsigned slot, uint64_t *ret)
{
	uint64_t address = visit->frame->fp - (uint64_t)slot * WORD_SIZE;
	return address >= visit->frame->sp && runtime_stack_word(visit->stack, address, ret);
}

/* Rows and frames both come innermost first. */
static const struct chain_row *row_find(const struct visit *visit)
{
	uint64_t *scratch = runtime_stack_scratch(visit->stack);
	for (; scratch[NEXT_PART] < visit->capture->part_count; scratch[NEXT_PART]++) {
		struct bytes part = visit->capture->parts[scratch[NEXT_PART]];
		for (; scratch[NEXT_ROW] < part.size / sizeof(struct chain_row);
		     scratch[NEXT_ROW]++) {
			const struct chain_row *row =
				(const struct chain_row *)part.data + scratch[NEXT_ROW];
			if (row->position >= visit->frame->fp)
				return row->position == visit->frame->fp ? row : NULL;
		}
		scratch[NEXT_ROW] = 0;
	}
	return NULL;
}

static bool frame_has_bytecode_of(const struct visit *visit, struct js_function *function)
{
	uint64_t bytecode;
	if (!slot_read(visit, BYTECODE_SLOT, &bytecode) || !IS_OBJECT(bytecode))
		return false;
	if (bytecode != function->bytecode)
		js_function_refresh(visit->v8, function);
	return bytecode == function->bytecode;
}

/*
 * For a frame that BPF has not looked at. Another closure may have taken this one's place, so its
 * function must have the frame's bytecode, or be built in like the frame's code.
 */
static struct js_function *function_of_closure(const struct visit *visit, uint64_t closure)
{
	struct v8 *v8 = visit->v8;
	struct js_function *function =
		js_function_find(v8, v8_field(v8, closure, v8->layout.function_shared), 0);
	if (function && function->script)
		return frame_has_bytecode_of(visit, function) ? function : NULL;
	bool is_closure =
		(uint32_t)(v8_type(v8, closure) - v8->layout.type_function) < FUNCTION_TYPE_COUNT;
	return is_closure && visit->frame->in_file ? function : NULL;
}

static void function_add(const struct visit *visit, const struct js_function *function,
			 int32_t source)
{
	runtime_stack_add(visit->stack, function ? function->function : NULL,
			  function ? js_function_line(function, source) : 0, 0);
}

/* For code that may have inlined others, of which nothing is known. */
static void gap_add(const struct visit *visit, const struct js_function *function)
{
	runtime_stack_cut(visit->stack, CUT_RUNTIME);
	function_add(visit, function, -1);
}

/* A place names an inlining, which has the place of its call, and so on. */
static void optimized_add(const struct visit *visit)
{
	const struct js_code *code = visit->code;
	struct js_place place = js_place_at(code->positions, visit->address - code->start);
	for (int depth = 0;
	     (size_t)place.inlining < code->inlining_count && depth < INLINING_DEPTH_LIMIT;
	     depth++) {
		const struct js_inlining *inlining = &code->inlinings[place.inlining];
		function_add(visit, inlining->function, place.source);
		place = inlining->call;
	}
	if (place.inlining == NOT_INLINED || (code->positions && !code->inlining_count))
		function_add(visit, code->function, place.source);
	else
		gap_add(visit, code->function);
}

static void bytecode_add(const struct visit *visit, struct js_function *function, int64_t offset)
{
	if (!function->positions)
		js_function_refresh(visit->v8, function);
	function_add(visit, function,
		     offset < 0 ? -1 : js_place_at(function->positions, (uint64_t)offset).source);
}

static void baseline_add(const struct visit *visit, struct js_function *function)
{
	const struct js_code *code = visit->code;
	uint64_t bytecode;
	if (slot_read(visit, BYTECODE_SLOT, &bytecode) && bytecode != code->bytecode &&
	    (js_function_refresh(visit->v8, function), function->bytecode != code->bytecode))
		gap_add(visit, function);
	else
		bytecode_add(visit, function,
			     js_place_at(code->positions, visit->address - code->start).source);
}

/* The frame's address is in the interpreter, in a built-in function, or in code that has gone. */
static void interpreted_add(const struct visit *visit, struct js_function *function)
{
	const uint64_t *scratch = runtime_stack_scratch(visit->stack);
	/* Offsets count from the tagged pointer to the array. */
	uint64_t saved, bytecode, first = visit->v8->layout.bytecode_start - 1;
	bool in_file = visit->frame->in_file;
	if (!function->script || (in_file && !slot_read(visit, OFFSET_SLOT, &saved)) ||
	    visit->address - function->baseline_start < function->baseline_size) {
		function_add(visit, function, -1);
		return;
	}
	if (!slot_read(visit, OFFSET_SLOT, &saved) || !slot_read(visit, BYTECODE_SLOT, &bytecode) ||
	    !((in_file && !visit->frame->interrupted) || frame_has_bytecode_of(visit, function)) ||
	    (IS_OBJECT(saved) && !in_file)) {
		gap_add(visit, function);
		return;
	}
	/* Baseline code keeps an object there, and has built-in functions make and end its frame.
	 */
	int64_t offset = IS_OBJECT(saved) ? -1 : MAX(SMALL_INTEGER(saved) - (int64_t)first, 0);
	if (offset >= 0 && scratch[LIVE_BYTECODE] == bytecode &&
	    frame_has_bytecode_of(visit, function) &&
	    scratch[LIVE_OFFSET] - first < function->bytecode_size)
		offset = (int64_t)(scratch[LIVE_OFFSET] - first);
	bytecode_add(visit, function, offset);
}

static void closure_add(const struct visit *visit, uint64_t closure)
{
	const struct chain_row *row = row_find(visit);
	struct js_function *function =
		row ? js_function_find(visit->v8, row->address, row->key) : NULL;
	/* A built-in function's own address may have been taken from a slot that it had not set. */
	if (function && !function->script) {
		function_add(visit, function, -1);
		return;
	}
	if (code_is(visit, CODE_OPTIMIZED)) {
		struct js_code *code = visit->code;
		bool fits = function && code->function && code->function->id == function->id;
		if (fits)
			code->confirmed = visit->v8->time;
		/*
		 * BPF found no function: the collector was moving it, or a library had hidden the
		 * frame pointer. Other code may be there now.
		 */
		if (!function && visit->capture->part_count && !js_code_is_certain(visit->v8, code))
			runtime_stack_cut(visit->stack, CUT_RUNTIME);
		else if (!function || fits)
			optimized_add(visit);
		else
			gap_add(visit, function);
		return;
	}
	function = function ?: function_of_closure(visit, closure);
	if (function && code_is(visit, CODE_BASELINE))
		baseline_add(visit, function);
	else if (function)
		interpreted_add(visit, function);
	else if (!code_is(visit, CODE_STUB)) /* An old regular expression's frame has no marker. */
		runtime_stack_cut(visit->stack, CUT_RUNTIME);
}

/* NULL if the code can no longer be read. */
static const struct frame_exit *exit_find(const struct visit *visit, bool compiled)
{
	struct v8 *v8 = visit->v8;
	const struct js_code *code = visit->code;
	uint64_t ip = visit->frame->ip, key = chain_mix(ip, code ? code->identity : 0);
	struct frame_exit *exit = map_get(&v8->exits, key);
	if (exit || !runtime_read(v8->memory.process, ip, &(char){ 0 }, 1))
		return exit;
	/* One built-in function jumps to another, and leaves the stack as a return would need it.
	 */
	struct frame_exit_query query = {
		.start = code ? code->start : ip - MIN(ip, BUILTINS_SIZE_LIMIT),
		.end = code ? code->start + code->size : ip + BUILTINS_SIZE_LIMIT,
		.instruction_limit = compiled ? COMPILED_LOOKAHEAD : BUILTIN_LOOKAHEAD,
		.through_calls = !compiled,
	};
	exit = pool_allocate(&v8->pool, sizeof(*exit));
	struct map_entry *entry = exit ? map_insert(&v8->exits, key) : NULL;
	if (!entry)
		return NULL;
	*exit = generated_exit(v8->memory.process, query, ip);
	return entry->pointer = exit;
}

static bool caller_is_on_top(const struct visit *visit, struct native_frame *ret)
{
	return caller_by_top(visit->stack, visit->frame, ret) &&
	       runtime_stack_is_code(visit->stack, ret->ip);
}

/* For an interrupted frame. False if the frame pointer is its own, or skips nothing that shows. */
static bool caller_without_frame(const struct visit *visit, bool has_marker,
				 struct native_frame *ret)
{
	const struct js_code *code = visit->code;
	if (V8_BASELINE_CALLS_FOR_FRAME && code_is(visit, CODE_BASELINE) && code->positions &&
	    code->positions->count &&
	    visit->address - code->start < code->positions->items[0].offset)
		return caller_is_on_top(visit, ret);
	bool compiled = code && code->kind != CODE_STUB;
	const struct frame_exit *exit = exit_find(visit, compiled);
	/* Compiled code jumps by data in a switch, and away only to deoptimize. */
	if (exit && (exit->ip.base == FRAME_BASE_FP ||
		     (exit->kind > EXIT_BUILDS_FRAME && (compiled || has_marker))))
		return false;
	if (exit && caller_by_exit(visit->stack, visit->frame, exit, ret) &&
	    runtime_stack_is_code(visit->stack, ret->ip))
		return true;
	/* The way out may lead through a loop that moves the arguments and the return address. */
	return !compiled && !has_marker && caller_is_on_top(visit, ret);
}

static void wasm_add(const struct visit *visit)
{
	runtime_stack_add(visit->stack,
			  runtime_function(visit->v8->memory.process,
					   bytes_of_string("(WebAssembly)"), bytes_of_string("")),
			  0, 0);
}

enum runtime_step v8_step(struct v8 *v8, const struct runtime_capture *capture,
			  struct native_frame *frame, struct runtime_stack *stack)
{
	struct visit visit = { v8, capture, stack, frame, frame->ip - !frame->interrupted };
	struct native_frame caller;
	uint64_t context = 0, closure = 0, *scratch = runtime_stack_scratch(stack);
	bool has_marker = slot_read(&visit, CONTEXT_SLOT, &context) && !IS_OBJECT(context);
	bool is_wasm = has_marker && context == (uint64_t)v8->layout.frame_wasm << 1;
	if (!frame->in_file && !is_wasm)
		visit.code = js_code_find(v8, visit.address);
	if (!visit.code || visit.code->kind == CODE_STUB)
		runtime_stack_keep(stack, 0, FRAME_INTERNAL);

	if (frame->interrupted) {
		scratch[LIVE_BYTECODE] = runtime_stack_register(stack, V8_BYTECODE_ARRAY_REGISTER);
		scratch[LIVE_OFFSET] = runtime_stack_register(stack, V8_BYTECODE_OFFSET_REGISTER);
	} else if (has_marker) {
		scratch[LIVE_BYTECODE] = 0;
	}
	bool has_frame = !frame->interrupted || !caller_without_frame(&visit, has_marker, &caller);
	if (has_frame && !has_marker && slot_read(&visit, CLOSURE_SLOT, &closure) &&
	    IS_OBJECT(closure)) {
		closure_add(&visit, closure);
		scratch[LIVE_BYTECODE] = 0;
	} else if (has_frame && is_wasm) {
		wasm_add(&visit);
	} else if (frame->interrupted && code_is(&visit, CODE_OPTIMIZED)) {
		/* With no closure to check it by, the code may have come since the sample. */
		if (js_code_is_certain(v8, visit.code))
			optimized_add(&visit);
		else
			runtime_stack_keep(stack, 0, FRAME_INTERNAL);
	}
	if (has_frame && !caller_by_link(stack, frame, frame->fp, &caller))
		return RUNTIME_STEP_FAILED;
	*frame = caller;
	return RUNTIME_STEP_DONE;
}
