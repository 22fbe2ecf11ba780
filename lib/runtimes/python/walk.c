/* Writes the program that finds a thread's state and walks its frames. */
#include "runtimes/python/python.h"

#define GC_GENERATION_COUNT 3
/* An object's links in its generation's list. The second holds this flag too. */
#define GC_NEXT 0
#define GC_PREVIOUS 8
#define GC_EXAMINED 2 /* _PyGC_PREV_MASK_COLLECTING */

enum word {
	SEED = CHAIN_FIRST_FREE_WORD,
	RUNTIME,
	INTERPRETER,
	THREAD,
	NEXT_THREAD,
	HAS_OTHERS, /* There are several interpreters. */
	CFRAME,
	FRAME,
	CODE,
	KEY,
	POSITION,
	TENURE, /* A number that changes whenever the GIL changes hands. */
	A,	/* These three hold nothing for long. */
	B,
	C,
	SMALL_WINDOW,
	FRAME_WINDOW = SMALL_WINDOW + 4,
	CODE_WINDOW = FRAME_WINDOW + 16,
};

enum label {
	FIND_THREAD,
	TAKE_THREAD,
	CHECK_THREAD,
	CHECK_GENERATION,
	COLLECTS,
	KEEP_TENURE,
	READ_FRAME,
	READ_CODE,
	EMIT_FRAME,
	NEXT_FRAME,
	END,
	NAME_IS_ASCII,
	FILE_IS_ASCII,
	STOP,
};

/*
 * The thread's state that was remembered is tried first. With several interpreters it may have a
 * state in each, and all are walked: the newest interpreter's first, as the others have called it.
 */
static void find_thread(const struct python_layout *layout, struct chain_program *p)
{
	chain_put(p, CHAIN_ADD, INTERPRETER, RUNTIME, CHAIN_ZERO,
		  layout->runtime_interpreters - layout->interpreter_next);
	chain_load(p, A, INTERPRETER, layout->interpreter_next);
	chain_load(p, HAS_OTHERS, A, layout->interpreter_next);
	chain_jump_if_set(p, FIND_THREAD, HAS_OTHERS);
	chain_move(p, KEY, SEED);
	chain_put(p, CHAIN_HASH, KEY, CHAIN_THREAD_POINTER, 1, 0);
	chain_put(p, CHAIN_RECALL, THREAD, KEY, 0, 0);
	chain_jump_if_set(p, CHECK_THREAD, THREAD);

	chain_label(p, FIND_THREAD);
	chain_jump_if_set(p, TAKE_THREAD, NEXT_THREAD);
	chain_load(p, INTERPRETER, INTERPRETER, layout->interpreter_next);
	chain_jump_if_zero(p, STOP, INTERPRETER);
	chain_load(p, NEXT_THREAD, INTERPRETER, layout->interpreter_threads);
	chain_jump(p, FIND_THREAD);

	/* Remembering those that it passes spares each of them the same search. */
	chain_label(p, TAKE_THREAD);
	chain_move(p, THREAD, NEXT_THREAD);
	chain_load(p, NEXT_THREAD, THREAD, layout->thread_next);
	chain_load(p, A, THREAD, layout->thread_id);
	chain_move(p, KEY, SEED);
	chain_put(p, CHAIN_HASH, KEY, A, 1, 0);
	chain_put(p, CHAIN_REMEMBER, 0, KEY, THREAD, 0);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, FIND_THREAD, A, CHAIN_THREAD_POINTER, 0);

	/* A state with no frames may be a freed one, or that of another interpreter. */
	chain_label(p, CHECK_THREAD);
	chain_load(p, A, THREAD, layout->thread_id);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, FIND_THREAD, A, CHAIN_THREAD_POINTER, 0);
	if (layout->cframe_previous) {
		chain_load(p, CFRAME, THREAD, layout->thread_frame);
		chain_load(p, FRAME, CFRAME, layout->cframe_frame);
	} else {
		chain_load(p, FRAME, THREAD, layout->thread_frame);
	}
	chain_jump_if_zero(p, FIND_THREAD, FRAME);
	if (layout->minor >= 15) { /* Every chain ends in a frame that is always there. */
		chain_load(p, A, FRAME, layout->frame_previous);
		chain_jump_if_zero(p, FIND_THREAD, A);
	}
}

/*
 * While a collection's finalizer has let go of the GIL, another thread may hold it. The holder is
 * the collector if it has kept the GIL since it was last seen not to be such a thread. It also is
 * if objects are being examined, which lets no other code run: a list's first or last then has a
 * flag. Where neither shows, the sample is not marked.
 */
static void find_collector(const struct python_layout *layout, struct chain_program *p)
{
	chain_put(p, CHAIN_RECALL, A, KEY, 0, 0);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, COLLECTS, A, TENURE, 0);
	if (layout->gc_generations) {
		chain_put(p, CHAIN_ADD, B, INTERPRETER, CHAIN_ZERO,
			  layout->interpreter_gc + layout->gc_generations);
	} else if (layout->gc_youngest) {
		chain_load(p, B, INTERPRETER, layout->interpreter_gc + layout->gc_youngest);
	} else {
		chain_jump(p, READ_FRAME);
		return;
	}
	chain_move(p, C, B);
	chain_label(p, CHECK_GENERATION);
	for (int link = GC_NEXT; link <= GC_PREVIOUS; link += GC_PREVIOUS) {
		chain_load(p, A, C, link);
		chain_load(p, A, A, GC_PREVIOUS);
		chain_put(p, CHAIN_FIELD, A, A, 0, GC_EXAMINED);
		chain_jump_if_set(p, COLLECTS, A);
	}
	chain_put(p, CHAIN_ADD, C, C, CHAIN_ZERO, layout->gc_generation_size);
	chain_put(p, CHAIN_JUMP_IF_BELOW, CHECK_GENERATION, C, B,
		  (int64_t)GC_GENERATION_COUNT * layout->gc_generation_size);
	chain_jump(p, READ_FRAME);
}

static void read_collector(const struct python_layout *layout, struct chain_program *p)
{
	int64_t collecting = layout->interpreter_gc + layout->gc_collecting;
	chain_move(p, KEY, SEED);
	chain_put(p, CHAIN_HASH, KEY, THREAD, 1, 0);
	chain_extract(p, A, chain_load_window(p, A, INTERPRETER, collecting), collecting, 8);
	chain_jump_if_zero(p, KEEP_TENURE, A);
	find_collector(layout, p);
	chain_label(p, COLLECTS);
	chain_emit(p, CHAIN_ROW_COLLECTING, CHAIN_ZERO);
	chain_label(p, KEEP_TENURE);
	chain_put(p, CHAIN_REMEMBER, 0, KEY, TENURE, 0);
}

static void read_gil(const struct python_layout *layout, struct chain_program *p)
{
	chain_load(p, INTERPRETER, THREAD, layout->thread_interpreter);
	if (layout->minor >= 12)
		chain_load(p, A, INTERPRETER, layout->gil);
	else
		chain_put(p, CHAIN_ADD, A, RUNTIME, CHAIN_ZERO, layout->gil);
	struct chain_window gil = chain_load_window(p, SMALL_WINDOW, A, layout->gil_holder,
						    layout->gil_locked, layout->gil_switches);
	unsigned holder = chain_word(gil, layout->gil_holder);
	chain_put(p, CHAIN_EMIT, A, holder, THREAD, CHAIN_ROW_LOCK);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, READ_FRAME, holder, THREAD, 0);
	chain_extract(p, A, gil, layout->gil_locked, 8);
	chain_jump_if_zero(p, READ_FRAME, A);
	chain_emit(p, CHAIN_ROW_HOLDS_LOCK, CHAIN_ZERO);
	/* Never 0, which is what an unknown key recalls. */
	chain_put(p, CHAIN_ADD, TENURE, chain_word(gil, layout->gil_switches), CHAIN_ZERO, 1);
	read_collector(layout, p);
}

static void copy_string(const struct python_layout *layout, struct chain_program *p,
			unsigned string, enum label is_ascii)
{
	struct chain_window header = chain_load_window(p, SMALL_WINDOW, string,
						       layout->string_length, layout->string_state);
	unsigned length = chain_word(header, layout->string_length);
	unsigned state = chain_word(header, layout->string_state);
	chain_put(p, CHAIN_FIELD, A, state, layout->string_ascii_bit, 1);
	chain_jump_if_set(p, is_ascii, A);
	chain_put(p, CHAIN_FIELD, A, state, layout->string_kind_bit, 7);
	chain_put(p, CHAIN_MULTIPLY, length, length, A, 0);
	chain_put(p, CHAIN_ADD, length, length, CHAIN_ZERO,
		  layout->string_data - layout->string_ascii_data);
	chain_label(p, is_ascii);
	chain_put(p, CHAIN_COPY, KEY, string, length, layout->string_ascii_data);
}

/*
 * From 3.12 each code object has a number of its own. Before that, new code can get the addresses
 * of freed code for all of its parts, so its name's hash and the end of its file's name count too.
 */
static void identify_code(const struct python_layout *layout, struct chain_program *p,
			  struct chain_window code)
{
	chain_put(p, CHAIN_ADD, KEY, SEED, CODE, 0);
	chain_put(p, CHAIN_HASH, KEY, code.word, code.count, 0);
	if (layout->minor >= 12)
		return;
	unsigned file = chain_word(code, layout->code_file);
	chain_load(p, A, chain_word(code, layout->code_short_name), layout->string_hash);
	chain_load(p, B, file, layout->string_length);
	chain_put(p, CHAIN_ADD, C, file, B, 0);
	chain_load(p, C, C, layout->string_ascii_data - 8);
	chain_put(p, CHAIN_HASH, KEY, A, 3, 0);
}

static void read_code(const struct python_layout *layout, struct chain_program *p)
{
	struct chain_window code =
		chain_load_window(p, CODE_WINDOW, CODE, layout->object_type, layout->code_lines);
	unsigned lines = chain_word(code, layout->code_lines);
	chain_jump_if_zero(p, STOP, lines);
	identify_code(layout, p, code);
	chain_put(p, CHAIN_RECALL, A, KEY, 0, 0);
	chain_jump_if_set(p, EMIT_FRAME, A);
	chain_put(p, CHAIN_COPY, KEY, CODE, CHAIN_ZERO, layout->code_size);
	copy_string(layout, p, chain_word(code, layout->code_name), NAME_IS_ASCII);
	copy_string(layout, p, chain_word(code, layout->code_file), FILE_IS_ASCII);
	chain_load(p, A, lines, layout->object_size);
	chain_put(p, CHAIN_COPY, KEY, lines, A, layout->bytes_data);
	chain_put(p, CHAIN_REMEMBER, 0, KEY, CODE, 0);
}

/* The word that has the position, as python_describe() expects it. */
static unsigned read_position(const struct python_layout *layout, struct chain_program *p,
			      struct chain_window frame)
{
	unsigned position = chain_word(frame, layout->frame_position);
	if (layout->minor < 11) { /* An int that starts at -1. */
		chain_put(p, CHAIN_ADD, POSITION, position, CHAIN_ZERO, 1);
		chain_put(p, CHAIN_FIELD, POSITION, POSITION, 0, INT32_MAX);
		return POSITION;
	}
	if (!layout->code_copies)
		return position;
	chain_extract(p, A, frame, layout->frame_copy_index, 31);
	chain_put(p, CHAIN_MULTIPLY, A, A, CHAIN_ZERO, sizeof(uint64_t));
	chain_load(p, B, CODE, layout->code_copies);
	chain_put(p, CHAIN_ADD, A, A, B, 0);
	chain_load(p, A, A, layout->copies_entries);
	chain_put(p, CHAIN_SUBTRACT, POSITION, position, A, 0);
	return POSITION;
}

static void walk_frames(const struct python_layout *layout, struct chain_program *p)
{
	chain_label(p, READ_FRAME);
	struct chain_window frame = chain_load_window(
		p, FRAME_WINDOW, FRAME, layout->frame_previous, layout->frame_code,
		layout->frame_position, layout->frame_owner ?: layout->frame_position);
	if (layout->minor >= 12) {
		chain_extract(p, A, frame, layout->frame_owner, 8);
		chain_put(p, CHAIN_JUMP_IF_BELOW, READ_CODE, A, CHAIN_ZERO, layout->owner_is_entry);
		chain_put(p, CHAIN_JUMP_IF_DIFFERENT, STOP, A, CHAIN_ZERO, layout->owner_is_entry);
		chain_emit(p, CHAIN_ROW_ENTRY, FRAME);
		chain_jump_if_set(p, NEXT_FRAME, chain_word(frame, layout->frame_previous));
		chain_jump(p, END);
	}

	chain_label(p, READ_CODE);
	/* From 3.14 the low bits are a tag. */
	chain_put(p, CHAIN_FIELD, CODE, chain_word(frame, layout->frame_code), 0, ~3);
	read_code(layout, p);
	chain_label(p, EMIT_FRAME);
	chain_put(p, CHAIN_EMIT, CODE, KEY, read_position(layout, p, frame), CHAIN_ROW_FRAME);
	if (layout->minor < 11) {
		chain_emit(p, CHAIN_ROW_ENTRY, CHAIN_ZERO);
	} else if (layout->minor == 11) {
		chain_extract(p, A, frame, layout->frame_owner, 8);
		chain_jump_if_zero(p, NEXT_FRAME, A);
		chain_emit(p, CHAIN_ROW_ENTRY, CFRAME);
		chain_load(p, CFRAME, CFRAME, layout->cframe_previous);
	}

	chain_label(p, NEXT_FRAME);
	chain_move(p, FRAME, chain_word(frame, layout->frame_previous));
	chain_jump_if_set(p, READ_FRAME, FRAME);
	/* A generator has no caller for a moment, as it starts or yields: that is not the end. */
	if (layout->minor == 11) {
		chain_load(p, A, CFRAME, layout->cframe_previous);
		chain_jump_if_set(p, STOP, A);
	} else if (layout->minor > 11) {
		chain_jump(p, STOP);
	}
	chain_label(p, END);
	chain_emit(p, CHAIN_ROW_END, CHAIN_ZERO);
	chain_jump_if_set(p, FIND_THREAD, HAS_OTHERS);
	chain_label(p, STOP);
}

void python_write_walk(const struct python_layout *layout, uint64_t runtime,
		       struct chain_program *program)
{
	chain_set_seed(program, SEED);
	chain_set(program, RUNTIME, runtime);
	find_thread(layout, program);
	if (layout->gil_size)
		read_gil(layout, program);
	walk_frames(layout, program);
}
