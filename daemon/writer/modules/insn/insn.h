/* The writer's part in -e insn: it names the blocks, and passes the runs on as they are. */
#pragma once

#include "base/intern.h"
#include "insn/exact/shape.h"
#include "sys/user_ring.h"
#include "wire/insn_records.h"
#include "writer/writer.h"

struct insn_process {
	struct map blocks; /* struct known_block by the engine's id. */
	bool hosted;	   /* It runs under Valgrind. */
	bool unflushed;	   /* If it ends now, its last instructions are lost. */
	uint32_t exec_tid; /* The thread that began the exec which is under way. */
	/* The objects whose variables the epoch has, by their address. */
	struct map globals;
	uint64_t globals_epoch; /* 0 after a change. */
};

/* An object's variables in the file. */
struct globals_table {
	struct object *object;
	uint64_t key, size; /* Its attachment, and how far they reach; 0 if it has none. */
};

struct insn_state {
	struct writer *writer;
	struct user_ring_reader ring;
	bool hosting; /* The engine is Valgrind. */
	uint64_t steppers_left, insns_left, instructions;
	struct map processes; /* By pid. */
	struct map ids; /* The pid and tid behind those that a thread in a namespace claims. */

	uint64_t epoch, next_block_id;
	struct buf heap;
	struct shape shape;

	bool emitting_own;	    /* The event at hand is the tool's, not the kernel's. */
	struct intern paths;	    /* Of the files that hosted processes have mapped. */
	VEC(struct object *) files; /* What the kernel last said of each. */

	VEC(struct globals_table) tables;
	struct map table_indices; /* By the object's address. */
};

/* processes.c */

/* NULL, with the recording failed, when memory runs out. */
struct insn_process *insn_process(struct insn_state *state, uint32_t pid);
void insn_process_destroy(struct insn_process *process); /* Accepts NULL. */
void insn_process_forget(struct insn_state *state, uint32_t pid);
/* The event in a record of the engines. False unless it is well formed, and one of these kinds. */
bool insn_unwrap(const struct insn_state *state, const struct record *record, kind_set kinds,
		 struct tracer_event *ret);
/* The pid and tid of the thread that wrote the record, the pid in the high half. */
uint64_t insn_writer_ids(const struct insn_state *state, const struct record *record);
void insn_count_malformed(struct insn_state *state);

/* runs.c */
record_handler_fn insn_on_run;

/* hosted.c */
record_handler_fn insn_on_event, insn_on_flushed;
event_observer_fn insn_screen;

#define INSN_SCREENED_KINDS                                                         \
	(KIND_BIT(EVENT_fork) | KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_exit) |       \
	 KIND_BIT(EVENT_mapping) | KIND_BIT(EVENT_mmap) | KIND_BIT(EVENT_syscall) | \
	 KIND_BIT(EVENT_signal))

/* globals.c: emits what the epoch lacks of the process's variables, ahead of its run. */
void insn_globals_emit(struct insn_state *state, struct insn_process *known,
		       const struct process *process, const struct tracer_event *run);
