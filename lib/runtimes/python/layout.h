/* Where one version of CPython keeps things. A name is a structure and a field, or its size. */
#pragma once

#include "runtimes/runtime.h"

/* From 3.13, `_PyRuntime` starts with a table that has these. */
#define PYTHON_PUBLISHED(X)     \
	X(runtime_interpreters) \
	X(interpreter_next)     \
	X(interpreter_threads)  \
	X(interpreter_modules)  \
	X(interpreter_gc)       \
	X(gc_collecting)        \
	X(gil)                  \
	X(thread_size)          \
	X(thread_next)          \
	X(thread_interpreter)   \
	X(thread_id)            \
	X(thread_frame)

/* It has these too. They are fixed within a minor version, so they show that it was read right. */
#define PYTHON_CONFIRMED(X) \
	X(free_threaded)    \
	X(frame_position)   \
	X(frame_owner)      \
	X(code_name)        \
	X(code_size)        \
	X(string_ascii_data)

#define PYTHON_FIELD(name) int32_t name;

struct python_layout {
	int32_t minor;
	int32_t mutex_size; /* Of the C library that the table was made with. */
	/*
	 * `gil` is the lock within the runtime; from 3.12, the interpreter's pointer to it.
	 * `thread_frame` leads to a _PyCFrame in 3.11 and 3.12. `frame_owner` is `is_entry`
	 * in 3.11.
	 */
	PYTHON_PUBLISHED(PYTHON_FIELD)
	PYTHON_CONFIRMED(PYTHON_FIELD)
	int32_t gil_size, gil_holder, gil_locked, gil_switches;
	/*
	 * The pointer to the first generation, which Debian 13 aligns otherwise than CPython does.
	 * 0 for a collector of another design.
	 */
	int32_t gc_youngest, gc_generation_size;
	int32_t gc_generations; /* The generations themselves, where there is no such pointer. */
	int32_t cframe_frame, cframe_previous;
	int32_t frame_previous, frame_code;
	int32_t owner_is_entry; /* The owner of the frame on the C stack that each call has. */
	int32_t code_short_name, code_file, code_first_line, code_lines, code_first_traceable;
	/* Without the GIL, from 3.14, each thread runs its own copy of the bytecode. */
	int32_t frame_copy_index, code_copies, copies_entries;
	int32_t object_type, object_size, bytes_data;
	int32_t string_length, string_hash, string_state, string_data;
	int32_t string_kind_bit, string_compact_bit, string_ascii_bit;

	/* For tasks. */
	int32_t type_name, type_size, type_flags, type_basic_size, type_dict_offset, type_keys;
	int32_t flag_managed_dict, flag_inline_values, managed_dict;
	int32_t module_dict, dict_keys, dict_values, values_items;
	int32_t keys_count, keys_indices, keys_size, keys_kind;
	int32_t set_mask, set_table, weakref_object;
	int32_t generator_frame, generator_state, state_executing;
	int32_t frame_top, frame_values;
	int32_t thread_tasks; /* From the end of the thread's public state. */

	/* Where the interpreter's table has each. */
	struct {
		int32_t version;
		PYTHON_PUBLISHED(PYTHON_FIELD)
		PYTHON_CONFIRMED(PYTHON_FIELD)
	} published;
};

extern const struct python_layout python_layouts[]; /* The last is zeros. */

/* False, with a warning, if the version is not known. runtime is the address of `_PyRuntime`. */
bool python_layout_find(struct runtime_process *process, uint64_t runtime,
			struct python_layout *ret);
