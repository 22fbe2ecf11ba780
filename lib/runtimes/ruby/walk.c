/* Writes the program that finds a thread's execution context and walks its control frames. */
#include "runtimes/ruby/ruby.h"

#define TLS_REACH (10 << 10)
#define LEAST_OBJECT_SIZE 40

enum word {
	SEED = CHAIN_FIRST_FREE_WORD,
	PLACE, /* Of the context's address, from the thread pointer. */
	KNOWN_PLACE,
	FRAME,
	LAST_FRAME,
	IS_ENTRY,
	KEY,
	A, /* These two hold nothing for long. */
	B,
	SMALL_WINDOW,
	FRAME_WINDOW = SMALL_WINDOW + 6,
	BODY = FRAME_WINDOW + 8, /* From here on they make the key. */
	OWNER,
	OWNER_PATH,
	BODY_WINDOW,
};

enum label {
	NEXT_PLACE,
	TRY_PLACE,
	READ_FRAME,
	RUBY_FRAME,
	READ_BODY,
	OUTER_ENVIRONMENT,
	CHECK_METHOD,
	HAS_METHOD,
	IDENTIFY,
	HAS_OWNER,
	HAS_CLASS,
	HAS_CLASS_TEXT,
	COPIED_CLASS,
	HAS_LABEL_TEXT,
	HAS_PATH,
	HAS_PATH_TEXT,
	COPIED_CODE,
	EMIT_FRAME,
	NEXT_FRAME,
	CHECK_END,
	STOP,
};

/*
 * The context's address is in a thread-local variable that has no dynamic symbol from 3.3 on. It is
 * known by what it points to: a stack, its size, and a placeholder as that stack's outermost frame.
 */
static void find_context(const struct ruby_layout *layout, struct chain_program *p)
{
	int64_t direction = arch_native()->tls_direction;
	chain_put(p, CHAIN_RECALL, KNOWN_PLACE, SEED, 0, 0);
	chain_move(p, PLACE, KNOWN_PLACE);
	chain_jump_if_set(p, TRY_PLACE, PLACE);
	chain_label(p, NEXT_PLACE);
	chain_jump_if_set(p, STOP, KNOWN_PLACE); /* This thread is not Ruby's. */
	chain_put(p, CHAIN_ADD, PLACE, PLACE, CHAIN_ZERO, direction * 8);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, STOP, PLACE, CHAIN_ZERO, direction * TLS_REACH);

	chain_label(p, TRY_PLACE);
	chain_put(p, CHAIN_ADD, A, CHAIN_THREAD_POINTER, PLACE, 0);
	chain_load(p, A, A, 0);
	chain_put(p, CHAIN_JUMP_IF_BELOW, NEXT_PLACE, A, CHAIN_ZERO, UINT16_MAX);
	unsigned stack = chain_load_window(p, SMALL_WINDOW, A, 0, 16).word;
	chain_move(p, FRAME, stack + 2);
	chain_put(p, CHAIN_MULTIPLY, A, stack + 1, CHAIN_ZERO, sizeof(uint64_t));
	chain_put(p, CHAIN_ADD, LAST_FRAME, stack, A, -layout->frame_size);
	chain_load(p, A, LAST_FRAME, layout->frame_environment);
	chain_load(p, A, A, 0);
	chain_put(p, CHAIN_FIELD, A, A, 0, FRAME_KIND_MASK);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, NEXT_PLACE, A, CHAIN_ZERO, FRAME_KIND_PLACEHOLDER);
	chain_put(p, CHAIN_REMEMBER, 0, SEED, PLACE, 0);
}

/* The same code can be a method of several classes. A block's is that of the method around it. */
static void find_owner(const struct ruby_layout *layout, struct chain_program *p,
		       struct chain_window environment)
{
	chain_move(p, OWNER, CHAIN_ZERO);
	chain_label(p, OUTER_ENVIRONMENT);
	chain_put(p, CHAIN_FIELD, A, chain_word(environment, 0), 0,
		  ENVIRONMENT_IS_VALID | ENVIRONMENT_IS_LOCAL);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, CHECK_METHOD, A, CHAIN_ZERO, ENVIRONMENT_IS_VALID);
	chain_put(p, CHAIN_FIELD, A, chain_word(environment, ENVIRONMENT_OUTER), 0, ~3);
	chain_load_window(p, environment.word, A, ENVIRONMENT_METHOD, 0);
	chain_jump(p, OUTER_ENVIRONMENT);

	chain_label(p, CHECK_METHOD);
	unsigned address = chain_word(environment, ENVIRONMENT_METHOD);
	chain_load(p, A, address, 0);
	chain_put(p, CHAIN_FIELD, A, A, 0, INTERNAL_KIND_MASK);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, HAS_METHOD, A, CHAIN_ZERO, layout->kind_method);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, IDENTIFY, A, CHAIN_ZERO, layout->kind_variables);
	chain_load(p, address, address, layout->variables_method);
	chain_jump(p, CHECK_METHOD);
	chain_label(p, HAS_METHOD);
	chain_load(p, OWNER, address, layout->method_owner);
	chain_label(p, IDENTIFY);
	chain_load(p, OWNER_PATH, OWNER, layout->class_path);
}

static void copy_string(const struct ruby_layout *layout, struct chain_program *p, unsigned string,
			enum label has_text)
{
	struct chain_window header =
		chain_load_window(p, SMALL_WINDOW, string, 0, layout->string_pointer);
	unsigned length = chain_word(header, layout->string_length);
	chain_put(p, CHAIN_COPY, KEY, string, CHAIN_ZERO, LEAST_OBJECT_SIZE);
	chain_put(p, CHAIN_FIELD, B, header.word, __builtin_ctz(layout->flag_text_apart), 1);
	if (layout->short_length_mask) /* Such a string has been copied whole. */
		chain_put(p, CHAIN_MULTIPLY, length, length, B, 0);
	chain_put(p, CHAIN_ADD, A, string, CHAIN_ZERO, layout->string_text);
	chain_jump_if_zero(p, has_text, B);
	chain_move(p, A, chain_word(header, layout->string_pointer));
	chain_label(p, has_text);
	chain_put(p, CHAIN_COPY, KEY, A, length, 0);
}

/* A row has no room for the owner, so the first copy marks it: or the code, if there is none. */
static void copy_class(const struct ruby_layout *layout, struct chain_program *p, unsigned code)
{
	chain_jump_if_set(p, HAS_OWNER, OWNER);
	chain_move(p, OWNER, code);
	chain_label(p, HAS_OWNER);
	chain_put(p, CHAIN_COPY, KEY, OWNER, CHAIN_ZERO, CHAIN_MARK_SIZE);
	chain_load(p, A, OWNER, 0);
	chain_put(p, CHAIN_FIELD, B, A, 0, layout->type_mask | layout->flag_singleton);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, HAS_CLASS, B, CHAIN_ZERO,
		  layout->type_class | layout->flag_singleton);
	chain_put(p, CHAIN_COPY, KEY, OWNER, CHAIN_ZERO, layout->class_attached + 8);
	chain_load(p, OWNER, OWNER, layout->class_attached);
	chain_load(p, A, OWNER, 0);

	chain_label(p, HAS_CLASS);
	int32_t either = layout->type_mask & ~(layout->type_class ^ layout->type_module);
	chain_put(p, CHAIN_FIELD, A, A, 0, either);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, COPIED_CLASS, A, CHAIN_ZERO,
		  layout->type_class & either);
	chain_put(p, CHAIN_COPY, KEY, OWNER, CHAIN_ZERO, layout->class_path + 8);
	chain_load(p, OWNER_PATH, OWNER, layout->class_path);
	chain_put(p, CHAIN_JUMP_IF_BELOW, COPIED_CLASS, OWNER_PATH, CHAIN_ZERO, UINT16_MAX);
	copy_string(layout, p, OWNER_PATH, HAS_CLASS_TEXT);
	chain_label(p, COPIED_CLASS);
}

static void copy_body(const struct ruby_layout *layout, struct chain_program *p,
		      struct chain_window body)
{
	chain_put(p, CHAIN_COPY, KEY, BODY, CHAIN_ZERO, layout->body_line_index + 8);
	copy_string(layout, p, chain_word(body, layout->body_label), HAS_LABEL_TEXT);

	/* A path is a string, or an array of it and the real one. */
	unsigned path = chain_word(body, layout->body_path);
	struct chain_window array =
		chain_load_window(p, SMALL_WINDOW, path, 0, layout->array_items);
	chain_put(p, CHAIN_FIELD, A, array.word, 0, layout->type_mask);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, HAS_PATH, A, CHAIN_ZERO, layout->type_array);
	chain_put(p, CHAIN_COPY, KEY, path, CHAIN_ZERO, LEAST_OBJECT_SIZE);
	chain_move(p, path, chain_word(array, layout->array_items));
	chain_label(p, HAS_PATH);
	copy_string(layout, p, path, HAS_PATH_TEXT);

	unsigned index = chain_word(body, layout->body_line_index);
	chain_extract(p, A, body, layout->body_line_count, 31);
	chain_put(p, CHAIN_MULTIPLY, A, A, CHAIN_ZERO, layout->line_size);
	chain_put(p, CHAIN_COPY, KEY, chain_word(body, layout->body_lines), A, 0);
	chain_jump_if_zero(p, COPIED_CODE, index);
	chain_extract(p, A, body, layout->body_size, 31);
	chain_put(p, CHAIN_ADD, A, A, CHAIN_ZERO, (1 << INDEX_BLOCK_SHIFT) - 1 - INDEX_COUNTED);
	chain_put(p, CHAIN_FIELD, A, A, INDEX_BLOCK_SHIFT, -1);
	chain_put(p, CHAIN_MULTIPLY, A, A, CHAIN_ZERO, INDEX_BLOCK_SIZE);
	chain_put(p, CHAIN_COPY, KEY, index, A, INDEX_COUNTS_SIZE);
	chain_label(p, COPIED_CODE);
}

/* Returns the window on its body. */
static struct chain_window read_ruby_frame(const struct ruby_layout *layout,
					   struct chain_program *p, struct chain_window frame,
					   struct chain_window environment)
{
	unsigned code = chain_word(frame, layout->frame_code);
	unsigned position = chain_word(frame, layout->frame_position);
	/* One that only names a file being loaded has no position. Nor may one that YJIT made. */
	chain_put(p, CHAIN_FIELD, IS_ENTRY, chain_word(environment, 0), 0, ENVIRONMENT_IS_ENTRY);
	chain_jump_if_set(p, READ_BODY, position);
	chain_jump_if_set(p, NEXT_FRAME, IS_ENTRY);

	chain_label(p, READ_BODY);
	chain_load(p, BODY, code, layout->code_body);
	struct chain_window body =
		chain_load_window(p, BODY_WINDOW, BODY, layout->body_size, layout->body_line_index);
	chain_jump_if_zero(p, STOP, chain_word(body, layout->body_instructions));
	if (layout->class_path)
		find_owner(layout, p, environment);
	chain_move(p, KEY, SEED);
	chain_put(p, CHAIN_HASH, KEY, BODY, BODY_WINDOW - BODY + body.count, 0);
	chain_put(p, CHAIN_RECALL, A, KEY, 0, 0);
	chain_jump_if_set(p, EMIT_FRAME, A);
	if (layout->class_path)
		copy_class(layout, p, code);
	copy_body(layout, p, body);
	chain_put(p, CHAIN_REMEMBER, 0, KEY, BODY, 0);
	chain_label(p, EMIT_FRAME);
	chain_put(p, CHAIN_EMIT, BODY, KEY, position, CHAIN_ROW_FRAME);
	return body;
}

void ruby_write_walk(const struct ruby_layout *layout, struct chain_program *p)
{
	chain_set_seed(p, SEED);
	find_context(layout, p);
	chain_jump(p, CHECK_END);

	chain_label(p, READ_FRAME);
	struct chain_window frame =
		chain_load_window(p, FRAME_WINDOW, FRAME, layout->frame_position,
				  layout->frame_code, layout->frame_environment);
	struct chain_window environment =
		chain_load_window(p, SMALL_WINDOW, chain_word(frame, layout->frame_environment),
				  ENVIRONMENT_METHOD, 0);
	int32_t c_function = ENVIRONMENT_IS_VALID | ENVIRONMENT_IS_C_FUNCTION;
	chain_put(p, CHAIN_FIELD, A, chain_word(environment, 0), 0, c_function);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, RUBY_FRAME, A, CHAIN_ZERO, ENVIRONMENT_IS_VALID);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, STOP, A, CHAIN_ZERO, c_function);
	chain_jump_if_set(p, NEXT_FRAME, BODY);
	chain_emit(p, CHAIN_ROW_CALLS_OUT, CHAIN_ZERO);
	chain_jump(p, NEXT_FRAME);

	chain_label(p, RUBY_FRAME);
	struct chain_window body = read_ruby_frame(layout, p, frame, environment);
	chain_jump_if_zero(p, NEXT_FRAME, IS_ENTRY);
	chain_emit(p, CHAIN_ROW_ENTRY, CHAIN_ZERO);

	chain_label(p, NEXT_FRAME);
	chain_put(p, CHAIN_ADD, FRAME, FRAME, CHAIN_ZERO, layout->frame_size);
	chain_label(p, CHECK_END);
	chain_put(p, CHAIN_JUMP_IF_BELOW, READ_FRAME, FRAME, LAST_FRAME, 0);
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, STOP, FRAME, LAST_FRAME, 0);
	/* An instruction is the address of the machine code that runs it. */
	chain_load(p, A, chain_word(body, layout->body_instructions), 0);
	chain_emit(p, CHAIN_ROW_HINT, A);
	chain_emit(p, CHAIN_ROW_END, CHAIN_ZERO);
	chain_label(p, STOP);
}
