/* The program with which BPF finds the function of each JavaScript frame: see wire/chain.h. */
#include "runtimes/v8/v8.h"

#define FRAME_SIZE_LIMIT (1 << 20)
#define SEARCH_SIZE 2048
#define MAP_SIZE 16
#define STRING_HEADER_SIZE 32
#define STRING_HOP_LIMIT 3
#define SHARED_WORDS 8

enum word {
	FRAME = CHAIN_FIRST_FREE_WORD,
	CURSOR,
	SEED,
	SHARED,
	KEY,
	MEMO,
	SOURCE_MEMO,
	A,
	B,
	ADDRESS, /* Of the object that was last copied, with its type. */
	TYPE,
	STRING,
	HOPS,
	STAGE, /* Where to go on once a string is copied. */
	/* These are loaded or hashed together. */
	CLOSURE,
	CONTEXT,
	CALLER,
	NUMBER,
	SCRIPT_ID,
	FIELDS, /* Of the SharedFunctionInfo. */
};

enum label {
	SEARCH,
	READ_FRAME,
	EMIT,
	NEXT_FRAME,
	DESCRIBE,
	URL,
	FILE_NAME,
	NAME,
	NAME_SLOT,
	NAME_STRING,
	BYTECODE,
	DESCRIBED,
	COPY_STRING,
	COPY_PIECE,
	COPY_CHARACTERS,
	STRING_COPIED,
};

enum stage {
	AFTER_SOURCE,
	AFTER_URL,
	AFTER_FILE_NAME,
	AFTER_NAME,
};

uint64_t v8_function_key(uint64_t shared, uint64_t number, uint64_t script_id)
{
	return chain_mix(chain_mix(shared, number), script_id);
}

static unsigned shared_field(uint32_t offset)
{
	return FIELDS + offset / WORD_SIZE;
}

static void add(struct chain_program *p, unsigned to, unsigned from, int64_t value)
{
	chain_put(p, CHAIN_ADD, to, from, CHAIN_ZERO, value);
}

/* Loads a field of the object that a tagged word points to. */
static void load_field(struct chain_program *p, unsigned to, unsigned object, int64_t offset)
{
	chain_load(p, to, object, offset - 1);
}

static void load_small_integer(struct chain_program *p, unsigned to, unsigned object,
			       int64_t offset)
{
	load_field(p, to, object, offset);
	chain_put(p, CHAIN_FIELD, to, to, 32, INT32_MAX);
}

/* Sends the start of an object and of its map. Sets ADDRESS and TYPE. */
static void copy_object(const struct v8_layout *layout, struct chain_program *p, unsigned object,
			int64_t size)
{
	add(p, ADDRESS, object, -1);
	chain_put(p, CHAIN_COPY, CHAIN_ZERO, ADDRESS, CHAIN_ZERO, size);
	chain_load(p, TYPE, ADDRESS, 0);
	add(p, TYPE, TYPE, -1);
	chain_put(p, CHAIN_COPY, CHAIN_ZERO, TYPE, CHAIN_ZERO, MAP_SIZE);
	chain_load(p, TYPE, TYPE, layout->map_type);
	chain_put(p, CHAIN_FIELD, TYPE, TYPE, 0, UINT16_MAX);
}

static void jump_unless_type(struct chain_program *p, enum label label, uint32_t type)
{
	chain_put(p, CHAIN_JUMP_IF_DIFFERENT, label, TYPE, CHAIN_ZERO, type);
}

/* Goes on at the label of that stage. */
static void call_copy_string(struct chain_program *p, enum stage stage)
{
	add(p, STAGE, CHAIN_ZERO, stage);
	chain_jump(p, COPY_STRING);
}

/* Copies STRING, or the flat string that it stands for. The writer reads any other itself. */
static void copy_string_write(const struct v8_layout *layout, struct chain_program *p)
{
	chain_label(p, COPY_STRING);
	chain_move(p, HOPS, CHAIN_ZERO);
	chain_label(p, COPY_PIECE);
	chain_put(p, CHAIN_FIELD, A, STRING, 0, 1);
	chain_jump_if_zero(p, STRING_COPIED, A);
	copy_object(layout, p, STRING, STRING_HEADER_SIZE);
	chain_put(p, CHAIN_FIELD, A, TYPE, 0, -STRING_TYPE_LIMIT | STRING_SHAPE);
	chain_jump_if_zero(p, COPY_CHARACTERS, A);
	/* The pointer of an external string is not tagged, which ends the loop. */
	load_field(p, STRING, STRING, STRING_FIRST_OFFSET);
	add(p, HOPS, HOPS, 1);
	chain_put(p, CHAIN_JUMP_IF_BELOW, COPY_PIECE, HOPS, CHAIN_ZERO, STRING_HOP_LIMIT);
	chain_jump(p, STRING_COPIED);

	chain_label(p, COPY_CHARACTERS);
	load_small_integer(p, A, STRING, STRING_LENGTH_OFFSET - sizeof(uint32_t));
	chain_put(p, CHAIN_FIELD, B, TYPE, __builtin_ctz(STRING_ONE_BYTE), 1);
	chain_put(p, CHAIN_SUBTRACT, B, CHAIN_ZERO, B, 0);
	chain_put(p, CHAIN_MULTIPLY, A, A, B, sizeof(uint16_t));
	chain_put(p, CHAIN_COPY, CHAIN_ZERO, ADDRESS, A, STRING_FIRST_OFFSET);

	chain_label(p, STRING_COPIED);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, FILE_NAME, STAGE, CHAIN_ZERO, AFTER_URL);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, NAME, STAGE, CHAIN_ZERO, AFTER_FILE_NAME);
	chain_put(p, CHAIN_JUMP_IF_EQUAL, BYTECODE, STAGE, CHAIN_ZERO, AFTER_NAME);
	chain_put(p, CHAIN_REMEMBER, 0, SOURCE_MEMO, SHARED, 0);
	chain_jump(p, URL);
}

/* The source is needed for where its lines end. It is sent once for all of a script's functions. */
static void copy_script_write(const struct v8_layout *layout, struct chain_program *p)
{
	unsigned script = shared_field(layout->shared_script);
	copy_object(layout, p, script, layout->version->script_url + WORD_SIZE);
	jump_unless_type(p, NAME, layout->type_script);
	chain_put(p, CHAIN_ADD, SOURCE_MEMO, SEED, script, 0);
	chain_put(p, CHAIN_HASH, SOURCE_MEMO, SCRIPT_ID, 1, 0);
	chain_put(p, CHAIN_RECALL, A, SOURCE_MEMO, 0, 0);
	chain_jump_if_set(p, URL, A);
	load_field(p, STRING, script, layout->script_source);
	call_copy_string(p, AFTER_SOURCE);
	chain_label(p, URL);
	load_field(p, STRING, script, layout->version->script_url);
	call_copy_string(p, AFTER_URL);
	chain_label(p, FILE_NAME);
	load_field(p, STRING, script, layout->script_name);
	call_copy_string(p, AFTER_FILE_NAME);
}

static void copy_name_write(const struct v8_layout *layout, struct chain_program *p)
{
	int64_t count_offset = (layout->scope_local_count + 1L) * WORD_SIZE;
	chain_label(p, NAME);
	chain_move(p, STRING, shared_field(layout->shared_name));
	copy_object(layout, p, STRING, count_offset + WORD_SIZE);
	jump_unless_type(p, NAME_STRING, layout->type_scope);
	load_small_integer(p, A, STRING, count_offset);
	chain_move(p, B, A);
	chain_put(p, CHAIN_JUMP_IF_BELOW, NAME_SLOT, A, CHAIN_ZERO, INLINE_NAME_LIMIT);
	add(p, B, CHAIN_ZERO, 1);
	chain_label(p, NAME_SLOT);
	chain_put(p, CHAIN_ADD, A, A, B, layout->scope_variables + 1L);
	chain_put(p, CHAIN_MULTIPLY, A, A, CHAIN_ZERO, WORD_SIZE);
	chain_put(p, CHAIN_ADD, A, A, ADDRESS, 0);
	chain_put(p, CHAIN_COPY, CHAIN_ZERO, A, CHAIN_ZERO, WORD_SIZE);
	chain_load(p, STRING, A, 0);
	chain_label(p, NAME_STRING);
	call_copy_string(p, AFTER_NAME);
}

static void copy_positions_write(const struct v8_layout *layout, struct chain_program *p)
{
	unsigned data = shared_field(SHARED_DATA_OFFSET);
	chain_label(p, BYTECODE);
	copy_object(layout, p, data, CODE_HEADER_SIZE);
	jump_unless_type(p, DESCRIBED, layout->type_bytecode);
	load_field(p, B, data, layout->version->bytecode_positions);
	load_small_integer(p, A, B, ARRAY_LENGTH_OFFSET);
	add(p, B, B, -1);
	chain_put(p, CHAIN_COPY, CHAIN_ZERO, B, A, ARRAY_ELEMENTS_OFFSET);
}

/* Only the last copy has the key, which tells the writer that the description is whole. */
static void describe_write(const struct v8_layout *layout, struct chain_program *p)
{
	chain_label(p, DESCRIBE);
	copy_object(layout, p, SHARED, SHARED_WORDS * WORD_SIZE);
	jump_unless_type(p, NEXT_FRAME, layout->type_shared);
	copy_script_write(layout, p);
	copy_name_write(layout, p);
	copy_positions_write(layout, p);
	chain_label(p, DESCRIBED);
	add(p, ADDRESS, SHARED, -1);
	chain_put(p, CHAIN_COPY, KEY, ADDRESS, CHAIN_ZERO, WORD_SIZE);
	chain_put(p, CHAIN_REMEMBER, 0, MEMO, SHARED, 0);
	chain_jump(p, EMIT);
	copy_string_write(layout, p);
}

/* A wrong turn can only lose rows: the writer takes those whose frames it has itself found. */
void v8_walk_write(const struct v8_layout *layout, struct chain_program *p)
{
	chain_set_seed(p, SEED);
	/* A row of no frame tells the writer that BPF has looked, should it find no other. */
	chain_put(p, CHAIN_EMIT, CHAIN_ZERO, CHAIN_ZERO, CHAIN_ZERO, CHAIN_ROW_FRAME);
	chain_move(p, FRAME, CHAIN_FRAME_POINTER);
	chain_move(p, CURSOR, CHAIN_STACK_POINTER);
	/* A library may have put the frame pointer to another use, but has then saved it. */
	chain_label(p, SEARCH);
	chain_put(p, CHAIN_SUBTRACT, A, FRAME, CURSOR, 0);
	chain_put(p, CHAIN_JUMP_IF_BELOW, READ_FRAME, A, CHAIN_ZERO, FRAME_SIZE_LIMIT);
	chain_load(p, FRAME, CURSOR, 0);
	add(p, CURSOR, CURSOR, WORD_SIZE);
	chain_put(p, CHAIN_JUMP_IF_BELOW, SEARCH, CURSOR, CHAIN_STACK_POINTER, SEARCH_SIZE);
	chain_put(p, CHAIN_STOP, 0, 0, 0, 0);

	chain_label(p, READ_FRAME);
	chain_put(p, CHAIN_LOAD, CLOSURE, FRAME, 3, -CLOSURE_SLOT * WORD_SIZE);
	/* Both are objects if their product is odd. */
	chain_put(p, CHAIN_MULTIPLY, A, CLOSURE, CONTEXT, 0);
	chain_put(p, CHAIN_FIELD, A, A, 0, 1);
	chain_jump_if_zero(p, NEXT_FRAME, A);
	load_field(p, SHARED, CLOSURE, layout->function_shared);
	chain_jump_if_zero(p, NEXT_FRAME, SHARED);
	chain_put(p, CHAIN_LOAD, FIELDS, SHARED, SHARED_WORDS, -1);
	chain_put(p, CHAIN_FIELD, NUMBER, shared_field(layout->shared_flags), 32, -1);
	load_field(p, SCRIPT_ID, shared_field(layout->shared_script), SCRIPT_ID_OFFSET);
	chain_move(p, KEY, SHARED);
	chain_put(p, CHAIN_HASH, KEY, NUMBER, 2, 0);
	/* It is described again once it has baseline code. */
	chain_put(p, CHAIN_ADD, MEMO, KEY, SEED, 0);
	chain_put(p, CHAIN_HASH, MEMO, shared_field(SHARED_DATA_OFFSET), 1, 0);
	chain_put(p, CHAIN_RECALL, A, MEMO, 0, 0);
	chain_jump_if_zero(p, DESCRIBE, A);
	chain_label(p, EMIT);
	chain_put(p, CHAIN_EMIT, SHARED, KEY, FRAME, CHAIN_ROW_FRAME);
	chain_label(p, NEXT_FRAME);
	add(p, CURSOR, FRAME, WORD_SIZE);
	chain_move(p, FRAME, CALLER);
	chain_jump(p, SEARCH);
	describe_write(layout, p);
}
