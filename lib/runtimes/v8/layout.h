/* V8's layout, from the v8dbg_ constants that Node exports and, where those lack it, by version. */
#pragma once

#include "runtimes/generated_code.h"

/* X(needed, member, glob of the constant's name after "v8dbg_") */
#define V8_CONSTANTS(X)                                                                \
	X(true, integer_shift, "SmiShiftSize")                                         \
	X(true, map_type, "class_Map__instance_type__*")                               \
	X(true, function_shared, "class_JSFunction__shared__*")                        \
	X(true, shared_name, "class_SharedFunctionInfo__name_or_scope_info__*")        \
	X(true, shared_script, "class_SharedFunctionInfo__script?(_or_debug_info)__*") \
	X(true, shared_flags, "class_SharedFunctionInfo__flags__*")                    \
	X(true, script_name, "class_Script__name__*")                                  \
	X(true, script_source, "class_Script__source__*")                              \
	X(true, bytecode_start, "class_BytecodeArray__data__*")                        \
	X(true, scope_variables, "scopeinfo_idx_first_vars")                           \
	X(true, scope_local_count, "scopeinfo_idx_ncontextlocals")                     \
	X(true, kind_baseline, "CodeKindBaseline")                                     \
	X(true, frame_wasm, "frametype_WasmFrame")                                     \
	X(true, type_function, "type_JSFunction__JS_FUNCTION_TYPE")                    \
	X(true, type_shared, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")     \
	X(true, type_script, "type_Script__SCRIPT_TYPE")                               \
	X(true, type_oddball, "type_Oddball__ODDBALL_TYPE")                            \
	X(true, type_debug_info, "type_DebugInfo__DEBUG_INFO_TYPE")                    \
	X(true, type_scope, "type_ScopeInfo__SCOPE_INFO_TYPE")                         \
	X(true, type_bytecode, "type_BytecodeArray__BYTECODE_ARRAY_TYPE")              \
	X(true, type_interpreter_data, "type_InterpreterData__INTERPRETER_DATA_TYPE")  \
	X(true, type_code, "type_Code__CODE_TYPE")                                     \
	X(false, type_instructions, "type_InstructionStream__INSTRUCTION_STREAM_TYPE")

/* What is the same in every known version. */
#define ARRAY_LENGTH_OFFSET 8
#define ARRAY_ELEMENTS_OFFSET 16
#define STRING_LENGTH_OFFSET 12
#define STRING_FIRST_OFFSET 16 /* Its characters, or the string that has them. */
#define STRING_SECOND_OFFSET 24
#define SHARED_DATA_OFFSET 8 /* Its bytecode, or what points to that. */
#define CODE_HEADER_SIZE 64  /* It has all that we need of a Code, or of a BytecodeArray. */
#define SCRIPT_LINE_OFFSET 24
#define SCRIPT_ID_OFFSET 64
#define SCRIPT_FUNCTIONS_OFFSET 88 /* A weak array of them, by their numbers. */
#define INLINE_NAME_LIMIT 75	   /* A scope with as many variables has their names in a table. */

/* A frame's slots, in words below the frame pointer. */
#define CONTEXT_SLOT 1
#define CLOSURE_SLOT 2
#define BYTECODE_SLOT 4
#define OFFSET_SLOT 5

/* A string's type is made of these bits. */
enum {
	STRING_SHAPE = 7,
	STRING_FLAT = 0,
	STRING_JOINED = 1,
	STRING_EXTERNAL = 2,
	STRING_SLICE = 3,
	STRING_FORWARD = 5,
	STRING_ONE_BYTE = 8,
	STRING_UNCACHED = 16,
	STRING_TYPE_LIMIT = 128,
};

struct v8_version {
	uint8_t major, minor;
	/* Offsets in a Code. Its data is for deoptimization, or else its bytecode. */
	uint8_t code_data, code_table, code_flags, code_size;
	uint8_t code_start;	    /* 0 if the instructions follow it, not an InstructionStream. */
	uint8_t holder_relocations; /* In the object that has the instructions; 0 if elsewhere. */
	uint8_t bytecode_positions;
	/* Elements of the data for deoptimization. */
	uint8_t index_literals, index_shared, index_inlinings;
	uint8_t position_flag_bits; /* Below each change of offset in a table of positions. */
	uint8_t script_url;	    /* What a `//# sourceURL` comment says. */
};

#define V8_MEMBER(needed, member, glob) uint32_t member;

struct v8_layout {
	const struct v8_version *version;
	V8_CONSTANTS(V8_MEMBER)
	uint64_t collector_start, collector_size; /* The function that runs during every pause. */
	bool has_bytecode_sizes;
	uint8_t bytecode_sizes[3][256]; /* By the scale of the operands. */
};

/* False, with a warning, if the version is not known. */
bool v8_layout_find(struct runtime_process *process, struct v8_layout *ret);
/* Adds what BPF need not wait for. From V8 13 on, a stripped build lacks these symbols. */
void v8_layout_complete(struct runtime_process *process, struct v8_layout *layout);
