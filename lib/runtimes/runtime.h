/*
 * A language runtime, as the writer sees it. Each is one `struct runtime_ops` under lib/runtimes/,
 * entered with REGISTER(runtimes, ops).
 *
 * The hooks of one process never run at the same time, so its state needs no lock. step() and
 * merge() may run on any thread, ahead of the recording's time, and more than once for a capture:
 * they may fill caches, and must have no other effect. The other hooks run on the writer's thread.
 *
 * All that is read from a process is untrusted, and changes meanwhile. Bound every loop and size,
 * and cut the stack rather than guess.
 */
#pragma once

#include "base/registry.h"

#include "unwind/unwinder.h"
#include "wire/runtime_records.h"

struct runtime_process;	 /* One runtime in one process. */
struct runtime_function; /* A name and a source file. */
struct runtime_stack;	 /* The frames found so far, innermost first. */
struct runtime_tasks;

enum runtime_attach {
	RUNTIME_ATTACHED,
	RUNTIME_NOT_YET, /* It is still starting: ask again, with the state as it was left. */
	RUNTIME_REFUSED, /* Native frames only. Say why with runtime_warn(). */
};

/* What was taken from a thread at one moment. */
struct runtime_capture {
	uint64_t time;
	uint32_t tid;
	uint64_t thread_pointer; /* pthread_self() */
	uint64_t tls_base;	 /* What the offsets of thread-local variables count from. */
	/* Taken from outside while it slept. BPF then sends no parts: read its memory instead. */
	bool asleep;
	const struct stack_snapshot *snapshot;
	/* The payloads of this runtime's RAW_STACK_RUNTIME records, in order. 8-byte aligned. */
	uint32_t parts_runtime;
	const struct bytes *parts;
	size_t part_count;
};

/* A frame of the machine's stack. */
struct native_frame {
	uint64_t ip, sp, fp; /* Its locals lie from sp up to the next frame's sp. */
	bool interrupted;    /* ip is the next instruction to run, not a return address. */
	bool in_file;	     /* Its code is a file's, not generated. */
	bool has_rule;	     /* An unwind table covers it. */
	bool in_runtime;     /* That file is the one with the marker. */
	uint64_t link; /* Of a caller that step() gives: its link register, if that is known. */
};

enum runtime_step {
	RUNTIME_STEP_NATIVE, /* The unwinder adds the frame, after any added here, and steps. */
	RUNTIME_STEP_HIDDEN, /* The same, with FRAME_INTERNAL. */
	RUNTIME_STEP_NAMED,  /* The same, without the frame. */
	RUNTIME_STEP_DONE,   /* *frame now has the caller's ip, sp, fp and `interrupted`. */
	RUNTIME_STEP_OUTERMOST,
	RUNTIME_STEP_FAILED, /* The stack ends with [truncated]. */
};

/* A lock of the runtime's own, which a thread waits for. */
struct awaited_lock {
	uint64_t address;
	struct runtime_function *name; /* May be NULL. */
	uint32_t owner_tid;	       /* 0 if it is free, or its owner is not known. */
};

/* What a runtime has sampled of one stack's blocks of one size, since the program began. */
struct runtime_heap_site {
	uint64_t key;
	uint64_t size, interval; /* As in an alloc event. */
	uint64_t allocs, live;	 /* Samples. */
	/* Return addresses, the innermost first. Only the first time that the key is listed. */
	const uint64_t *frames;
	size_t frame_count;
};

typedef void runtime_heap_fn(void *arg, const struct runtime_heap_site *site);

/* Every hook but attach may be NULL. */
struct runtime_ops {
	enum runtime_id id;
	/*
	 * A dynamic symbol that only this runtime's object defines; with a dot first, a section.
	 * NULL for the one that takes generated code which no other has claimed, and reads no
	 * memory.
	 */
	const char *marker;
	size_t state_size; /* Zeroed memory that each hook gets as `state`. */
	bool concurrent;   /* step() and merge() only read the state. */
	/* Unless it is attached, stacks are cut at generated code, where callers would go missing.
	 */
	bool omits_frame_pointers;

	/*
	 * The process has mapped the object, or is a fork of one that had, and the client may read
	 * its memory; it may have gone since. Finds the layout, and tells BPF what to copy.
	 */
	enum runtime_attach (*attach)(struct runtime_process *process, void *state);
	/* Before the attach() of a fork: copies what it wants from its parent's state. */
	void (*inherit)(struct runtime_process *process, void *state, const void *parent_state);
	/* Frees what the state holds. It follows any attach(), whatever that returned. */
	void (*detach)(struct runtime_process *process, void *state);
	/*
	 * Drops every runtime_function that the state holds, when there are very many. Without it,
	 * the runtime is detached and attached again.
	 */
	void (*forget)(struct runtime_process *process, void *state);
	/* Without a marker: sees each mapping of generated code, and of a jitdump file. */
	void (*mapped)(struct runtime_process *process, void *state, const struct mapping *mapping);
	/* The payload of a RAW_RUNTIME_NOTE record, before any capture that is later than it. */
	void (*note)(struct runtime_process *process, void *state, struct bytes payload);
	/* Each round of the writer, about ten times a second. */
	void (*poll)(struct runtime_process *process, void *state);

	/*
	 * For frames on the machine's stack. Sees each frame in turn, and adds the functions that
	 * run in it, the innermost inlined one first.
	 */
	enum runtime_step (*step)(struct runtime_process *process, void *state,
				  const struct runtime_capture *capture, struct native_frame *frame,
				  struct runtime_stack *stack);
	/*
	 * For frames on the heap. Sees the finished walk, and builds the stack anew from
	 * runtime_stack_keep() and its own frames. False leaves the walk as it was. If the walk was
	 * cut, its last frame is the mark, with an ip of 0.
	 */
	bool (*merge)(struct runtime_process *process, void *state,
		      const struct runtime_capture *capture, const struct native_frame *frames,
		      size_t count, struct runtime_stack *stack);

	/* For the capture of a wait. False if the wait is for no such lock. */
	bool (*awaited_lock)(struct runtime_process *process, void *state,
			     const struct runtime_capture *capture, struct awaited_lock *ret);
	/* At the end and before a snapshot: calls runtime_task_begin() for each task. */
	void (*list_tasks)(struct runtime_process *process, void *state,
			   struct runtime_tasks *tasks);
	/* Now and then, with -e heap. False unless fn has seen every site. */
	bool (*list_heap)(struct runtime_process *process, void *state, runtime_heap_fn *fn,
			  void *arg);
};

REGISTRY_DECLARE(runtimes, struct runtime_ops);

/* The process, from any hook. */

uint32_t runtime_pid(const struct runtime_process *process);
/* The path of the object with the marker. */
const char *runtime_path(const struct runtime_process *process);
/* One system call. False unless all was read, as when the process has gone. */
bool runtime_read(struct runtime_process *process, uint64_t address, void *ret, size_t size);
/* A C string, cut to fit. */
bool runtime_read_string(struct runtime_process *process, uint64_t address, char *ret, size_t size);
/* Whether so much of the copied stack's end is still there. A thread that has run leaves traces. */
bool runtime_stack_remains(struct runtime_process *process, const struct stack_snapshot *snapshot,
			   uint64_t size);
/* A line for the user and the trace. Equal lines are given once, so leave the pid out. */
void runtime_warn(struct runtime_process *process, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));
/* It lasts until forget() or detach(). file may be empty. NULL when memory runs out. */
struct runtime_function *runtime_function(struct runtime_process *process, struct bytes name,
					  struct bytes file);

/* For note(): records that the collector has stopped all threads, so often and for so long. */
void runtime_paused(struct runtime_process *process, const char *collector, uint64_t count,
		    uint64_t duration_ns);

/* The file of a mapping's object or of a perf_map_object(), to be closed; or -errno. */
int runtime_open(struct runtime_process *process, const struct object *object);
/* Names for frames of the process's perf map that went without; see format/late_names.h. */
void runtime_name_late(struct runtime_process *process, struct bytes names);

/* The object with the marker, and BPF: not from step() or merge(). Each is a round trip. */

struct runtime_symbol {
	const char *name; /* As the file has it, mangled. It lasts until the callback returns. */
	uint64_t address; /* In the process. */
	uint64_t size;
};

/* The address of a dynamic symbol, or else of a static one, or 0. size may be NULL. */
uint64_t runtime_symbol(struct runtime_process *process, const char *name, uint64_t *size);
/* Calls fn for each symbol that matches the extended glob, or for the section. fn may call
 * runtime_read(). */
void runtime_symbols(struct runtime_process *process, const char *glob,
		     void (*fn)(void *arg, const struct runtime_symbol *symbol), void *arg);
/* Our number for the thread that has this one in the process's pid namespace, or 0. */
uint32_t runtime_find_thread(struct runtime_process *process, uint32_t inner_tid);
/* runtime_read() from the file, unrelocated: for constants, even if the process has gone. */
bool runtime_read_file(struct runtime_process *process, uint64_t address, void *ret, size_t size);
/*
 * Gives BPF at most RUNTIME_PLAN_SIZE bytes, in place of the process's last plan. A fork inherits
 * it at once, and an exec ends it. See bpf/runtime.h.
 */
void runtime_set_plan(struct runtime_process *process, const void *plan, size_t size);

/* Changes Go's MemProfileRate, at this address, from 0 to its default or back. */
bool runtime_switch_go_sampling(struct runtime_process *process, uint64_t address, bool on);

/* The stack. Frames past the depth limit are dropped, and the stack is marked as cut. */

/* flags is 0, or FRAME_INTERNAL for a stub that only --native shows. NULL adds a cut. */
void runtime_stack_add(struct runtime_stack *stack, struct runtime_function *function,
		       uint32_t line, uint32_t flags);
/* In merge(), adds frames[index]; in step(), the present frame, whatever the index. */
void runtime_stack_keep(struct runtime_stack *stack, size_t index, uint32_t flags);
/* Shows that frames are missing here: usually CUT_RUNTIME. More may follow. */
void runtime_stack_cut(struct runtime_stack *stack, enum cut_reason reason);

/* For step() and merge(): a word of the copied stack, and whether an address is executable. */
bool runtime_stack_word(struct runtime_stack *stack, uint64_t address, uint64_t *ret);
bool runtime_stack_is_code(struct runtime_stack *stack, uint64_t address);
/* For step(): whether the present frame is in anonymous executable memory. */
bool runtime_stack_is_generated(const struct runtime_stack *stack);
/* For step(): whether an address is in executable memory that other processes share. */
bool runtime_stack_is_shared_code(const struct runtime_stack *stack, uint64_t address);
/* For step(): a register by its DWARF number. Sure only in a frame that was interrupted. */
uint64_t runtime_stack_register(const struct runtime_stack *stack, unsigned number);

/* For step(): words that are zero when a walk begins, and last until it ends. */
#define RUNTIME_SCRATCH_WORDS 8
uint64_t *runtime_stack_scratch(struct runtime_stack *stack);

/*
 * Adds the frames of a native stack, which the runtime's step() sees. For list_tasks(), and for a
 * step() that then ends the walk.
 */
void runtime_stack_unwind(struct runtime_stack *stack, const struct runtime_capture *capture);

/* Starts a task, whose frames go on the result. state is the runtime's own word: "pending". */
struct runtime_stack *runtime_task_begin(struct runtime_tasks *tasks, const char *state);
