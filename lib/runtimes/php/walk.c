/* Writes the program that walks PHP's frames. A row's position is the line itself. */
#include "runtimes/php/php.h"

#define EVAL_SUFFIX ") : eval()'d code"

enum word {
	SEED = CHAIN_FIRST_FREE_WORD,
	FRAME,
	INNER_FRAME, /* The last that was emitted. */
	PLACEHOLDER, /* Set while the generators that it stands for are emitted. */
	LIVE_INSTRUCTION,
	KEY,
	LINE,
	/* These make the key: each string's address, hash and length. */
	NAME,
	CLASS_NAME = NAME + 3,
	FILE_NAME = CLASS_NAME + 3,
	A = FILE_NAME + 3, /* These two hold nothing for long. */
	B,
	FRAME_WINDOW,
	FUNCTION_WINDOW = FRAME_WINDOW + 8,
};

enum label {
	READ_FRAME,
	NEXT_GENERATOR,
	FOUND_GENERATOR,
	READ_FUNCTION,
	HAS_SOURCE,
	READ_LINE,
	IDENTIFY,
	HAS_HASH,
	COPIED_NAME,
	COPIED_CLASS_NAME,
	COPIED_FILE_NAME,
	EMIT_FRAME,
	NEXT_FRAME,
	STOP,
};

/*
 * The generators that wait in `yield from` are not in the chain. A placeholder stands for them, and
 * they are linked from the outermost inwards: so each turn looks for the one around the last frame.
 */
static void read_placeholder(const struct php_layout *layout, struct chain_program *p,
			     struct chain_window frame)
{
	unsigned generator = chain_word(frame, layout->frame_object);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, NEXT_FRAME, FRAME, generator,
		  layout->generator_placeholder);
	chain_move(p, PLACEHOLDER, FRAME);
	chain_move(p, A, CHAIN_ZERO);
	chain_label(p, NEXT_GENERATOR);
	chain_move(p, FRAME, A);
	chain_load(p, A, generator, layout->generator_frame);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, FOUND_GENERATOR, A, INNER_FRAME, 0);
	chain_load(p, generator, generator, layout->generator_delegate);
	chain_jump_if_set(p, NEXT_GENERATOR, generator);
	chain_put(p, CHAIN_STOP, 0, 0, 0, 0);
	chain_label(p, FOUND_GENERATOR);
	chain_jump_if_set(p, READ_FRAME, FRAME);
	chain_move(p, PLACEHOLDER, CHAIN_ZERO);
	chain_jump(p, NEXT_FRAME);
}

/* The innermost frame's instruction is in a register, and is saved only before a call. */
static void read_line(const struct php_layout *layout, struct chain_program *p,
		      struct chain_window frame, struct chain_window function)
{
	unsigned first = chain_word(function, layout->function_instructions);
	chain_extract(p, B, function, layout->function_instruction_count, 31);
	chain_put(p, CHAIN_MULTIPLY, B, B, CHAIN_ZERO, layout->instruction_size);
	chain_put(p, CHAIN_SUBTRACT, A, LIVE_INSTRUCTION, first, 0);
	chain_put(p, CHAIN_JUMP_IF_BELOW, READ_LINE, A, B, 0);
	chain_put(p, CHAIN_SUBTRACT, A, chain_word(frame, layout->frame_instruction), first, 0);
	chain_put(p, CHAIN_JUMP_IF_BELOW, READ_LINE, A, B, 0);
	chain_jump(p, IDENTIFY);
	chain_label(p, READ_LINE);
	chain_put(p, CHAIN_ADD, A, A, first, 0);
	chain_extract(p, LINE, chain_load_window(p, A, A, layout->instruction_line),
		      layout->instruction_line, 31);
}

/*
 * Each closure is a function at an address of its own, so the key is of the names alone. Their
 * addresses are used again by each request, and the name of code from eval() has no hash.
 */
static void identify(const struct php_layout *layout, struct chain_program *p)
{
	for (unsigned string = NAME; string <= FILE_NAME; string += 3)
		chain_load_window(p, string + 1, string, layout->string_hash,
				  layout->string_length);
	chain_put(p, CHAIN_ADD, A, FILE_NAME, FILE_NAME + 2, 0);
	chain_jump_if_set(p, HAS_HASH, FILE_NAME + 1);
	chain_load(p, FILE_NAME + 1, A, layout->string_text - (int64_t)strlen(EVAL_SUFFIX) - 8);
	chain_label(p, HAS_HASH);
	chain_move(p, KEY, SEED);
	chain_put(p, CHAIN_HASH, KEY, NAME, A - NAME, 0);
}

static void copy_string(const struct php_layout *layout, struct chain_program *p, unsigned string)
{
	chain_put(p, CHAIN_COPY, KEY, string, string + 2, layout->string_text);
}

static void copy_function(const struct php_layout *layout, struct chain_program *p,
			  unsigned address, unsigned class)
{
	chain_put(p, CHAIN_COPY, KEY, address, CHAIN_ZERO, CHAIN_MARK_SIZE);
	chain_put(p, CHAIN_COPY, KEY, address, CHAIN_ZERO, layout->function_class + 8);
	chain_jump_if_zero(p, COPIED_NAME, NAME);
	copy_string(layout, p, NAME);
	chain_label(p, COPIED_NAME);
	chain_jump_if_zero(p, COPIED_CLASS_NAME, class);
	chain_put(p, CHAIN_COPY, KEY, class, CHAIN_ZERO, layout->class_name + 8);
	copy_string(layout, p, CLASS_NAME);
	chain_label(p, COPIED_CLASS_NAME);
	chain_jump_if_zero(p, COPIED_FILE_NAME, FILE_NAME);
	chain_put(p, CHAIN_COPY, KEY, address, CHAIN_ZERO, layout->function_file + 8);
	copy_string(layout, p, FILE_NAME);
	chain_label(p, COPIED_FILE_NAME);
}

static void read_function(const struct php_layout *layout, struct chain_program *p,
			  struct chain_window frame)
{
	unsigned address = chain_word(frame, layout->frame_function);
	struct chain_window function = chain_load_window(
		p, FUNCTION_WINDOW, address, 0, layout->function_name, layout->function_class);
	unsigned class = chain_word(function, layout->function_class);
	chain_move(p, NAME, chain_word(function, layout->function_name));
	chain_load(p, CLASS_NAME, class, layout->class_name);
	chain_move(p, FILE_NAME, CHAIN_ZERO);
	chain_move(p, LINE, CHAIN_ZERO);
	chain_extract(p, A, function, 0, 8);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, HAS_SOURCE, A, CHAIN_ZERO, layout->type_built_in);
	chain_jump_if_set(p, IDENTIFY, NAME);
	chain_jump(p, NEXT_FRAME); /* The base of a fiber. */

	chain_label(p, HAS_SOURCE);
	function = chain_load_window(p, FUNCTION_WINDOW, address, 0, layout->function_file);
	chain_move(p, FILE_NAME, chain_word(function, layout->function_file));
	chain_jump_if_zero(p, STOP, FILE_NAME);
	read_line(layout, p, frame, function);

	chain_label(p, IDENTIFY);
	identify(layout, p);
	chain_put(p, CHAIN_RECALL, A, KEY, 0, 0);
	chain_jump_if_set(p, EMIT_FRAME, A);
	copy_function(layout, p, address, class);
	chain_put(p, CHAIN_REMEMBER, 0, KEY, address, 0);
	chain_label(p, EMIT_FRAME);
	chain_put(p, CHAIN_EMIT, address, KEY, LINE, CHAIN_ROW_FRAME);
}

void php_write_walk(const struct php_layout *layout, uint64_t globals, struct chain_program *p)
{
	chain_set_seed(p, SEED);
	chain_set(p, FRAME, globals);
	chain_load(p, FRAME, FRAME, layout->current_frame);
	chain_move(p, LIVE_INSTRUCTION, CHAIN_PHP_INSTRUCTION);
	chain_jump_if_zero(p, STOP, FRAME);

	chain_label(p, READ_FRAME);
	struct chain_window frame = chain_load_window(
		p, FRAME_WINDOW, FRAME, layout->frame_instruction, layout->frame_function,
		layout->frame_object, layout->frame_flags, layout->frame_previous);
	unsigned previous = chain_word(frame, layout->frame_previous);
	chain_jump_if_set(p, READ_FUNCTION, chain_word(frame, layout->frame_function));
	chain_jump_if_zero(p, STOP, previous); /* As when it cannot be read. */
	read_placeholder(layout, p, frame);

	chain_label(p, READ_FUNCTION);
	read_function(layout, p, frame);
	chain_move(p, LIVE_INSTRUCTION, CHAIN_ZERO);
	chain_move(p, INNER_FRAME, FRAME);
	chain_move(p, FRAME, PLACEHOLDER);
	chain_jump_if_set(p, READ_FRAME, FRAME);
	chain_jump_if_zero(p, NEXT_FRAME, FILE_NAME);
	chain_put(p, CHAIN_FIELD, A, chain_word(frame, layout->frame_flags), 0,
		  layout->flag_is_entry);
	chain_jump_if_zero(p, NEXT_FRAME, A);
	chain_emit(p, CHAIN_ROW_ENTRY, CHAIN_ZERO);

	chain_label(p, NEXT_FRAME);
	chain_move(p, FRAME, previous);
	chain_jump_if_set(p, READ_FRAME, FRAME);
	chain_emit(p, CHAIN_ROW_END, CHAIN_ZERO);
	chain_label(p, STOP);
}
