/*
 * One V8, as in Node. Its collector moves objects, young ones within milliseconds. So BPF follows
 * each frame's closure to its SharedFunctionInfo, and copies what describes that when it first
 * meets it. Compiled code, which says what is inlined where, is read when a stack first shows it.
 */
#pragma once

#include "base/cursor.h"
#include "runtimes/chain/codes.h"
#include "runtimes/chain/program.h"
#include "runtimes/v8/layout.h"

/* A pointer to an object has its lowest bit set, and a weak one the next too. */
#define IS_OBJECT(word) ((word)&1)
#define OBJECT_ADDRESS(word) ((word) & ~(uint64_t)3)
#define SMALL_INTEGER(word) ((int32_t)((word) >> 32))
#define NO_TYPE UINT16_MAX

struct js_script {
	struct bytes file;
	bool copied; /* Described from BPF's copies, and not from the process. */
	uint32_t first_line, line_count;
	uint32_t line_ends[];
};

#define NOT_INLINED (-1)
#define PLACE_UNKNOWN (-2)

struct js_place {
	int32_t source;	  /* In characters; in baseline code, an offset in the bytecode; or -1. */
	int32_t inlining; /* An index, or one of the two above. */
};

#define JS_NOWHERE ((struct js_place){ -1, NOT_INLINED })
#define JS_UNKNOWN ((struct js_place){ -1, PLACE_UNKNOWN })

/* From this offset of the code on. */
struct js_position {
	uint32_t offset;
	struct js_place place;
};

typedef VEC(struct js_position) js_position_list;

struct js_positions {
	size_t count;
	struct js_position items[];
};

struct js_function {
	struct runtime_function *function;
	uint64_t shared, key;
	uint64_t id;			/* Unlike the key, it stays when the function moves. */
	const struct js_script *script; /* NULL for a built-in one. */
	bool copied;			/* As for a script. */
	/* These are read when they are first needed. */
	uint64_t bytecode, bytecode_size, bytecode_seen;
	const struct js_positions *positions;
	uint64_t baseline_start,
		baseline_size; /* They tell that code from any other once it has gone. */
};

struct js_inlining {
	struct js_function *function;
	struct js_place call;
};

/* A piece of generated code. */
struct js_code {
	uint64_t holder, start, size;
	uint64_t identity, seen;
	uint64_t present;   /* When a look last found it there. */
	uint64_t confirmed; /* The time of the last stack in which its function's frame ran it. */
	bool incomplete;    /* The collector was moving what describes it: read it again. */
	enum {
		CODE_STUB,
		CODE_BASELINE,	/* Sparkplug's */
		CODE_OPTIMIZED, /* Maglev's and TurboFan's */
	} kind;
	const struct js_positions *positions;
	uint64_t bytecode; /* Of baseline code. The rest is of optimized code. */
	struct js_function *function;
	size_t inlining_count;
	struct js_inlining *inlinings;
};

struct v8 {
	struct chain_memory memory;
	struct v8_layout layout;
	uint64_t meta_map;	   /* The map of V8's own maps, once one is found. */
	uint64_t instructions_map; /* Likewise, that of the objects that hold instructions. */
	uint64_t time;		   /* Of the stack that is being walked. */
	uint64_t collected;	   /* Of the last one that was in the collector. */

	struct pool pool; /* Holds all that these point to. */
	struct map functions, scripts, types, exits;
	VEC(struct js_code *) codes; /* By address. They do not overlap. */
	struct map misses;	     /* When each address was last found to be in no code. */
	struct buf copies;	     /* BPF's, of the function that it is describing. */
	struct buf reads;	     /* The fields that v8_reads_hold() has yet to check. */
	struct buf text, table;	     /* Scratch. */
};

/* objects.c */

/* False if it cannot be read. */
bool v8_field_read(struct v8 *v8, uint64_t object, uint64_t offset, uint64_t *ret);
/* 0 if it cannot be read. */
uint64_t v8_field(struct v8 *v8, uint64_t object, uint64_t offset);
/*
 * Between any two reads, the collector may move an object and give its place to another. So before
 * a description is kept, the fields that were read for it are read again. `since` is the size that
 * v8->reads had at its start.
 */
bool v8_reads_hold(struct v8 *v8, size_t since);

/* NO_TYPE for what is no object. */
uint16_t v8_type(struct v8 *v8, uint64_t object);
uint32_t v8_string_length(struct v8 *v8, uint64_t string);
/* Puts these characters into v8->table, as UTF-16. False if it is no string, or is shorter. */
bool v8_string_read(struct v8 *v8, uint64_t string, size_t from, size_t count);
uint32_t v8_array_length(struct v8 *v8, uint64_t array);
/* Puts the elements of an array, which start at this offset, into v8->table. */
bool v8_array_read(struct v8 *v8, uint64_t array, uint64_t offset, size_t element_size);
/* An element of a FixedArray or its kin; 0 beyond its end. */
uint64_t v8_element(struct v8 *v8, uint64_t array, uint64_t index);

/* positions.c */

struct js_place js_place_unpack(uint64_t packed);
bool js_position_add(js_position_list *to, uint64_t offset, struct js_place place);
/* Appends a table of source positions. */
bool js_positions_read(struct v8 *v8, uint64_t table, js_position_list *to);
/* Appends the table of baseline code, whose places are offsets in this bytecode. */
bool js_positions_read_baseline(struct v8 *v8, uint64_t table, uint64_t bytecode,
				js_position_list *to);
/* A copy in the pool, or NULL. */
const struct js_positions *js_positions_keep(struct v8 *v8, const js_position_list *list);
struct js_place js_place_among(const struct js_position *items, size_t count, uint64_t offset);
/* Accepts NULL. */
struct js_place js_place_at(const struct js_positions *positions, uint64_t offset);

/* deoptimization.c */

/* Completes the positions of optimized code from its data for deoptimization. */
bool js_positions_complete(struct v8 *v8, const struct js_code *code, uint64_t data,
			   js_position_list *to);

/* functions.c */

/* With a key of 0, whatever is at the address now. NULL if that is not the function. */
struct js_function *js_function_find(struct v8 *v8, uint64_t shared, uint64_t key);
/* Reads its bytecode's address and positions, unless that was done after the present stack. */
void js_function_refresh(struct v8 *v8, struct js_function *function);
/* The BytecodeArray that a function's or baseline code's data is or points to, or 0. */
uint64_t v8_bytecode_in(struct v8 *v8, uint64_t data);
/* 0 if it is not known. */
uint32_t js_function_line(const struct js_function *function, int32_t source);

/* code.c */

/* NULL if V8's heap has none at the address. */
struct js_code *js_code_find(struct v8 *v8, uint64_t address);
/* Whether it was at its address at the time of the present stack, and no other code. */
bool js_code_is_certain(const struct v8 *v8, const struct js_code *code);

/* walk.c */

/* Each row of the program has a frame's SharedFunctionInfo, its key, and the frame pointer. */
void v8_walk_write(const struct v8_layout *layout, struct chain_program *program);
/* What that program makes of a function's address, its number in its script, and the script's. */
uint64_t v8_function_key(uint64_t shared, uint64_t number, uint64_t script_id);

/* frames.c */

enum runtime_step v8_step(struct v8 *v8, const struct runtime_capture *capture,
			  struct native_frame *frame, struct runtime_stack *stack);
