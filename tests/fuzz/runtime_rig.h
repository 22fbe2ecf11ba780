/*
 * Runs every hook of one runtime on one thread of a process. fuzz_runtimes.c takes the process from
 * its input, and runtime_seed.c writes such an input from a real one.
 */
#pragma once

#include "base/vec.h"
#include "runtimes/host.h"

#define RIG_BLOCK_SIZE 128
#define RIG_RUNTIME_PATH "/runtime"

/* An input is a byte for the runtime_id, and then these, each followed by its bytes. */
struct rig_record {
	uint32_t kind, size;
	uint64_t address, length;
};

enum rig_kind {
	RIG_MEMORY,    /* One block. */
	RIG_SYMBOL,    /* Its name. */
	RIG_MAPPING,   /* The path of some code. */
	RIG_REGISTERS, /* By DWARF's numbers. The address is the thread pointer. */
	RIG_STACK,
	RIG_PART, /* These two are as BPF sends them. */
	RIG_NOTE,
	RIG_FILE,   /* What a perf map or a jitdump holds. */
	RIG_MIRROR, /* Every address that has no block shows one of the others. */
	RIG_FORK,   /* The same again in a fork of the process. */
	RIG_KIND_COUNT,
};

/* Borrows all bytes. */
struct rig {
	struct runtime_host host; /* The user sets `symbols`. */
	const struct runtime_ops *ops;
	/* Private. */
	struct model model;
	struct stack_piece stack;
	struct stack_snapshot snapshot;
	uint64_t thread_pointer;
	VEC(struct bytes) parts, notes;
	struct bytes file;
	struct runtime_plan plan;
	bool forks;
	size_t named;
};

/* The process's memory: the user defines it. */
bool rig_read(uint64_t address, unsigned char *ret, size_t size);
/* Takes any record but memory and symbols. */
void rig_add(struct rig *rig, struct rig_record record, struct bytes bytes);
/* Gives the number of frames that the runtime named, and frees what the rig holds. */
size_t rig_run(struct rig *rig);
