/* Gathers the records that stack_capture() wrote, until the record that they belong to comes. */
#pragma once

#include "runtimes/runtime.h"

/* Only records of one nanosecond, from different CPUs, can come between a capture's. */
#define CAPTURE_COUNT 8

/* A zeroed one is empty. It borrows from the records. */
struct capture {
	uint64_t time;
	uint32_t tid;
	bool used;
	const __u64 *kernel;
	size_t kernel_count;
	const struct raw_stack_regs *user; /* NULL if there is no user stack. */
	VEC(struct stack_piece) pieces;
	uint32_t parts_runtime;
	VEC(struct bytes) parts;
};

static inline bool is_capture_kind(unsigned kind)
{
	return kind >= RAW_STACK_KERNEL && kind <= RAW_STACK_RUNTIME;
}

/* Takes a record of any of those kinds. */
void capture_add(struct capture *capture, const struct record *record);
/* For one with a user stack. Both results borrow from the capture. */
void capture_read(const struct capture *capture, struct stack_snapshot *snapshot,
		  struct runtime_capture *ret);
void capture_deinit(struct capture *capture);

/* A zeroed one is empty. */
struct captures {
	struct capture slots[CAPTURE_COUNT];
	size_t newest;
};

void captures_add(struct captures *captures, const struct record *record);
/* What was captured for the record, or NULL. */
struct capture *captures_find(struct captures *captures, const struct record *record);
/* Call it when the records are gone. */
void captures_clear(struct captures *captures);
void captures_deinit(struct captures *captures);
