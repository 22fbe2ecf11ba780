/* Gathers the records that stack_capture() wrote, until the record that they belong to comes. */
#pragma once

#include "unwind/unwinder.h"
#include "wire/stack_records.h"

/* Only records of one nanosecond, from different CPUs, can come between a capture's. */
#define CAPTURE_COUNT 8

struct capture {
	uint64_t time;
	uint32_t tid;
	bool used, has_user;
	const __u64 *kernel;
	size_t kernel_count;
	uint64_t top;
	struct stack_snapshot user;
	VEC(struct stack_piece) pieces;
};

/* A zeroed one is empty. It borrows from the records. */
struct captures {
	struct capture slots[CAPTURE_COUNT];
	size_t newest;
};

/* Takes a record of any RAW_STACK_ kind. */
void captures_add(struct captures *captures, const struct record *record);
/* What was captured for the record, or NULL. */
struct capture *captures_find(struct captures *captures, const struct record *record);
/* Call it when the records are gone. */
void captures_clear(struct captures *captures);
void captures_deinit(struct captures *captures);
