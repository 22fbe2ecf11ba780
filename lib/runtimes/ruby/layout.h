/* Where one version of CRuby keeps things. A name is a structure and a field, or its size. */
#pragma once

#include <stdint.h>

/* The flags of a frame's environment, which scripts/layouts/ruby.rb checks in each version. */
#define ENVIRONMENT_IS_VALID 0x01
#define ENVIRONMENT_IS_LOCAL 0x02 /* It is not a block's. */
#define ENVIRONMENT_IS_ENTRY 0x20 /* Its frame is the first of a call of rb_vm_exec(). */
#define ENVIRONMENT_IS_C_FUNCTION 0x80
#define FRAME_KIND_MASK 0x7fff0001
#define FRAME_KIND_PLACEHOLDER 0x79990001
/* The part of an object's flags that tells one kind of the interpreter's own from another. */
#define INTERNAL_KIND_MASK 0xf01f

/* An environment's address is that of its flags. */
#define ENVIRONMENT_METHOD (-16)
#define ENVIRONMENT_OUTER (-8) /* Its low two bits are a tag. */

struct ruby_layout {
	int32_t major, minor;
	int32_t type_mask, type_string, type_array, type_class, type_module;
	int32_t flag_singleton, flag_text_apart;
	int32_t string_length, string_pointer, string_text;
	int32_t short_length_mask; /* 3.1 has a short string's length among its flags. */
	int32_t array_items;

	int32_t frame_size, frame_code, frame_position, frame_environment;
	int32_t code_body; /* Code is an instruction sequence. */
	int32_t body_size, body_instructions, body_label, body_path;
	int32_t body_lines, body_line_count, body_line_index, line_size;

	/* Once a method has set $~ or $_, those variables stand between it and its environment. */
	int32_t kind_method, kind_variables, variables_method;
	int32_t method_owner;
	int32_t class_path, class_attached; /* 0 where a class keeps them among its variables. */
};

extern const struct ruby_layout ruby_layouts[]; /* The last is zeros. */
