/* Where one version of PHP 8 keeps things. A name is a structure and a field, or its size. */
#pragma once

#include <stdint.h>

struct php_layout {
	int32_t minor;
	int32_t current_frame; /* In executor_globals. */
	int32_t frame_instruction, frame_function, frame_flags, frame_object, frame_previous;
	int32_t flag_is_entry; /* The frame is the first of a call of execute_ex(). */
	/* A generator's delegate is the one that it yields from. */
	int32_t generator_frame, generator_delegate, generator_placeholder;
	int32_t type_built_in; /* The first byte of a function of the engine or of an extension. */
	int32_t function_name, function_class, function_file;
	int32_t function_instructions, function_instruction_count;
	int32_t instruction_size, instruction_line;
	int32_t class_name;
	int32_t type_mask, type_string;
	int32_t string_type, string_hash, string_length, string_text;
};

extern const struct php_layout php_layouts[]; /* The last is zeros. */
