/*
 * One HotSpot virtual machine. Its code and classes are read when a stack first shows them, which
 * is after the stack was taken. They may be freed and their addresses used again, so each thing
 * read has the time when it was last seen to be there, and a later stack has it checked again.
 */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "runtimes/chain/program.h"
#include "runtimes/hotspot/layout.h"

#define CODE_HEAP_LIMIT 8

struct code_heap {
	uint64_t start, end, segment_map;
	unsigned segment_shift;
};

enum blob_kind {
	BLOB_STUB,
	BLOB_ADAPTER, /* Between the conventions of interpreted and of compiled code. */
	BLOB_INTERPRETER,
	BLOB_COMPILED,
};

/* A piece of the code cache. */
struct blob {
	uint64_t address, end;
	uint64_t identity, seen;
	enum blob_kind kind;
	uint32_t frame_size;
	bool freed;    /* Nothing more can be read of it, but what was read still holds. */
	bool replaced; /* Other code has taken its place. */
	struct runtime_function *stub;
	/* Of a compiled method. */
	uint64_t method, code, stubs, pcs, scopes, metadata;
	uint32_t pcs_size, original_pc_offset;
};

/* A method at a line. */
struct scope {
	struct runtime_function *function;
	uint32_t line;
};

/* An address in the code cache. */
struct code_site {
	struct blob *blob;
	struct frame_exit exit;
	bool has_exit;
	bool is_described; /* The compiler recorded this very address: the frame is complete. */
	bool follows_call;
	uint16_t scope_count;
	struct scope scopes[]; /* The innermost inlined method first. */
};

struct java_method {
	uint64_t identity, seen;
	struct runtime_function *function;
	uint64_t bytecode;
	uint16_t bytecode_size;
	bool permanent; /* Its class is never unloaded. */
	uint32_t line_count;
	struct line_start {
		uint16_t index, line;
	} lines[];
};

struct java_thread {
	uint64_t address, thread_pointer, stack_top, stack_size;
	uint64_t owner_id;  /* What stands for it in a monitor that it holds. */
	uint32_t inner_tid; /* In the process's pid namespace. */
};

#define COLLECTOR_LIMIT 3

enum pause_counter {
	PAUSES_BEGUN,
	PAUSES_NS,
	PAUSE_START,
	PAUSE_END,
	PAUSE_COUNTER_COUNT,
};

/* One of the garbage collector's kinds of pause. */
struct collector_counters {
	char name[64];
	uint64_t addresses[PAUSE_COUNTER_COUNT], values[PAUSE_COUNTER_COUNT];
	uint64_t start, end;	      /* Of the memory that holds them all. */
	uint64_t told_count, told_ns; /* What has been recorded, or was before the recording. */
};

struct hotspot {
	struct runtime_process *process;
	struct hotspot_layout layout;
	unsigned version; /* 8, 11, 17 ... */
	bool waited;	  /* It was still starting when it was first looked at. */
	uint64_t call_stub_return;
	struct code_heap heaps[CODE_HEAP_LIMIT];
	size_t heap_count;

	uint64_t time;	  /* Of the stack that is being walked. */
	struct pool pool; /* Holds every blob, site and method until all are forgotten. */
	struct map blobs, sites, methods; /* By address. */
	struct buf table, name;		  /* Scratch. */

	bool has_plan;
	VEC(struct java_thread) threads;
	uint64_t threads_seen;
	struct map tids;	/* By inner_tid, for a process in another pid namespace. */
	struct map class_types; /* By address: see parkers.c. */
	uint64_t class_base;
	uint32_t class_shift;
	bool has_virtual_threads;
	struct collector_counters collectors[COLLECTOR_LIMIT];
};

/* code_cache.c */

/* False while the machine has yet to make them. */
bool code_heaps_read(struct hotspot *vm);
const struct code_heap *code_heap_of(const struct hotspot *vm, uint64_t address);
/* The code that held the address at vm->time, or NULL. */
struct blob *blob_find(struct hotspot *vm, uint64_t address);
/* Whether it is in the code cache now. */
bool blob_is_there(struct hotspot *vm, const struct blob *blob);
/* Whether the blob, which held the address earlier, still stands for it at vm->time. */
bool blob_still_holds(struct hotspot *vm, struct blob *blob, uint64_t address);

/* sites.c */

/* NULL if no code that can be read is there. */
struct code_site *site_find(struct hotspot *vm, uint64_t address);
const struct frame_exit *site_exit(struct hotspot *vm, struct code_site *site, uint64_t address);

/* methods.c */

/* NULL if there is no Method at the address. */
const struct java_method *method_find(struct hotspot *vm, uint64_t address);
/* Leaves "com.shop.Cart" in vm->name. */
bool class_name_read(struct hotspot *vm, uint64_t address);
/* An object's class, from its first two words. */
uint64_t object_class(struct hotspot *vm, uint64_t header, uint64_t next);
/* The line of a bytecode index; 0 if the class has none. */
uint32_t method_line(const struct java_method *method, uint32_t index);
/* A number of HotSpot's compressed streams. */
uint32_t compressed_read(const struct hotspot *vm, struct cursor *cur);

/* frames.c */

enum runtime_step hotspot_step(struct hotspot *vm, struct native_frame *frame,
			       struct runtime_stack *stack);

/* threads.c */

/* Makes vm->threads no older than this time. */
void threads_read(struct hotspot *vm, uint64_t time);
/* Where a thread's own address is kept, from its thread pointer. False until that can be told. */
bool threads_find_slot(struct hotspot *vm, int64_t *ret);

/* parkers.c */

struct parked_for {
	uint64_t lock;
	const char *name;
	const struct java_thread *owner; /* NULL if it is free, or held by readers. */
};

/* Whether the thread, which is asleep, waits for a lock of java.util.concurrent. */
bool parker_find(struct hotspot *vm, const struct java_thread *thread, struct parked_for *ret);

/* monitors.c and pauses.c each add their part to the program that BPF runs at a capture. */

void monitors_program(const struct hotspot *vm, int64_t slot, struct chain_program *program);
bool monitor_awaited(struct hotspot *vm, const struct runtime_capture *capture,
		     struct awaited_lock *ret);

void pauses_program(struct hotspot *vm, struct chain_program *program);
void pauses_note(struct hotspot *vm, struct bytes payload);
