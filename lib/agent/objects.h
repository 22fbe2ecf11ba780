/* What the agent needs to know of the files whose code a process has mapped. */
#pragma once

#include "base/map.h"
#include "inject/inject.h"
#include "probes/allocators.h"
#include "symbols/elf_file.h"

#define NAME_SIZE 64

enum landmark {
	LANDMARK_FIND_OBJECT,
	LANDMARK_GLIBC,
	LANDMARK_PYTHON_STATE,
	LANDMARK_PYTHON_VERSION,
	LANDMARK_RUBY,
	LANDMARK_PHP,
	LANDMARK_COUNT,
};

struct entry_point {
	char name[NAME_SIZE];
	struct allocator_function kind;
	uint64_t address, size;
	bool is_innermost; /* A malloc that is known to call no other entry point. */
	uint64_t nothrow;  /* For an operator new that throws, its twin that does not. */
};

/* Addresses are as objdump numbers them, and 0 for what the file lacks. */
struct object_file {
	struct elf_file elf; /* Closed if it is no ELF file. */
	bool is_go;
	bool is_crowded; /* It has more entry points than are listed here. */
	uint64_t frame_index;
	uint64_t landmarks[LANDMARK_COUNT];
	VEC(struct entry_point) entry_points; /* Of its allocator. */
};

struct loaded_object {
	const struct object_file *file;
	uint64_t start, end, inode, bias;
};

typedef VEC(struct loaded_object) loaded_objects;

/* `files` keeps what has been read, for the next process. */
struct tracer_error *objects_list(struct inject *inject, struct map *files, loaded_objects *ret);
void object_files_deinit(struct map *files);

/* The first object that defines it, or NULL; and its address in the process, or 0. */
const struct loaded_object *objects_with(const loaded_objects *objects, enum landmark landmark);
uint64_t objects_landmark(const loaded_objects *objects, enum landmark landmark);
/* Removes those that dlclose() might unmap. */
void objects_keep_permanent(loaded_objects *objects, uint32_t pid);

/* The bytes of the file from this address on. */
struct bytes object_code(const struct object_file *file, uint64_t address, uint64_t size);
/* The address of a symbol, or 0. */
uint64_t elf_symbol_address(const struct elf_file *elf, const char *name);
