/* What frames point into, and the interface through which they get their names. */
#pragma once

#include "base/bytes.h"
#include "wire/runtime_records.h"

#define BUILD_ID_MAX_SIZE 32
#define NAME_SIZE_LIMIT (128 * 1024) /* Longer names and paths are cut. */
#define INLINE_DEPTH_LIMIT 64
#define STACK_DEPTH_LIMIT 8192			   /* Where an unwinder cuts a stack. */
#define STORED_DEPTH_LIMIT (2 * STACK_DEPTH_LIMIT) /* What a file may hold. */
#define FRAME_CODE_MAX_SIZE 15

/*
 * A mapped file, or a region such as "[vdso]", "[kernel]" or "[anon]". Counted; any thread may take
 * or drop a reference. The identity does not change after object_create().
 */
struct object {
	uint32_t references;
	uint32_t build_id_size;
	unsigned char build_id[BUILD_ID_MAX_SIZE];
	uint64_t device, inode, generation;
	/* For whoever opens and parses the file; release runs with the last reference. */
	void *user;
	void (*release)(struct object *object);
	/* If set, the object is this function of a runtime, and its path the source file. */
	const char *function;
	char path[];
};

/* NULL when memory runs out. */
struct object *object_create(struct bytes path, struct bytes build_id);
struct object *object_create_function(struct bytes name, struct bytes file);
struct object *object_get(struct object *object);
void object_put(struct object *object); /* Accepts NULL. */

enum frame_flag {
	FRAME_RETURN = 1, /* A return address: the instruction before it is the one to name. */
	FRAME_KERNEL = 2,
	FRAME_DATA = 4,	     /* A variable, not code. */
	FRAME_ADDRESS = 16,  /* Only towards a namer: the offset is the frame's recorded address. */
	FRAME_TRUNCATED = 8, /* Stands for the missing callers; the offset is a cut_reason. */
	FRAME_SOURCE = 32,   /* Not machine code: the offset is a line of the object. */
	FRAME_INTERNAL = 64, /* An interpreter's own, which readers leave out unless asked. */
	FRAME_HOLDS_MUTEX =
		128, /* A call in Go, on a line between a mutex's Lock and its Unlock. */
	FRAME_RUNTIME_MASK = 0xf00,
};

#define FRAME_RUNTIME_SHIFT 8

static inline uint32_t frame_flags_of_runtime(enum runtime_id runtime)
{
	return (uint32_t)runtime << FRAME_RUNTIME_SHIFT & FRAME_RUNTIME_MASK;
}

static inline enum runtime_id frame_flags_runtime(uint32_t flags)
{
	return (enum runtime_id)((flags & FRAME_RUNTIME_MASK) >> FRAME_RUNTIME_SHIFT);
}

/* "python"; "unknown" for one that a later version wrote. */
const char *runtime_name(enum runtime_id runtime);

enum cut_reason {
	CUT_UNKNOWN,
	CUT_NO_UNWIND_INFO, /* No table covers the address, and no frame pointer leads on. */
	CUT_STACK_LIMIT,    /* The stack is larger than what is copied. */
	CUT_DEPTH_LIMIT,
	CUT_UNREADABLE, /* A page of the stack was not resident, or the buffer was full. */
	CUT_NO_OBJECT,	/* The file could not be opened or parsed. */
	CUT_32BIT,
	CUT_DAMAGED, /* The part of the trace that defined the stack is damaged. */
	CUT_RUNTIME, /* A language runtime's frames could not be read. */
	CUT_REASON_COUNT,
};

struct frame_key {
	uint64_t offset; /* In the object's file; an address where there is no file. */
	uint32_t flags;
};

struct source_name {
	const char *function; /* Demangled. NULL if unknown, as is file. */
	const char *file;
	uint32_t line;
};

#define FRAME_DESCRIBED_FLAGS (FRAME_RUNTIME_MASK | FRAME_HOLDS_MUTEX)

struct frame_description {
	uint64_t address;		 /* The offset as objdump numbers it. */
	uint64_t function_address;	 /* Where the outermost function starts, likewise; or 0. */
	struct bytes code;		 /* The instruction, unless FRAME_RETURN or FRAME_DATA. */
	const struct source_name *names; /* Innermost inlined function first. */
	uint32_t name_count;
	uint32_t flags; /* To add to the key's: the runtime of compiled code, and FRAME_HOLDS_MUTEX.
			 */
};

/* Takes the description of keys[index], and copies it. */
typedef void frame_described_fn(void *receiver, size_t index,
				const struct frame_description *description);

struct namer {
	/* Calls described() at most once for each key, in any order. The rest stay unnamed. */
	void (*describe)(struct namer *namer, struct object *object, const struct frame_key *keys,
			 size_t count, frame_described_fn *described, void *receiver);
};
