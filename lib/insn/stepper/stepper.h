/* Single-steps a running process with ptrace, and writes what it executes to a user ring. */
#pragma once

#include <signal.h>

#include "base/error.h"
#include "wire/user_ring.h"

#define STEPPER_ENTRY_LIMIT 4 /* The processor's breakpoint registers. */

struct stepper_entries {
	uint64_t addresses[STEPPER_ENTRY_LIMIT];
	size_t count;
};

/* What a stepper has changed in each thread, in memory that a fork shares. It is never freed. */
struct stepper_ledger;
struct tracer_error *stepper_ledger_create(struct stepper_ledger **ret);

struct stepper_options {
	uint32_t pid;
	uint32_t only_tid;		/* Or 0 for every thread, present and future. */
	bool children;			/* New processes too. */
	struct stepper_entries entries; /* Step only within these functions, if there are any. */
	bool regions; /* The entries are tracer_start's: step until the matching tracer_stop(). */
	uint64_t every, max_insns;
	uint32_t first_block_id; /* Keeps apart two steppers of one process. */
	struct user_ring *ring;
	struct stepper_ledger *ledger;
	/* A handler sets it, without SA_RESTART. The caller also sends a signal now and then. */
	const volatile sig_atomic_t *stop;
};

/* Whether this process may step that one; the error has the cure. */
struct tracer_error *stepper_check(uint32_t pid);
struct image;
/* The file offset of the next function that matches; false after the last. Start at 0. */
bool entry_find_next(struct image *image, const char *pattern, size_t *position, uint64_t *ret);
/* Where the functions that match the pattern start, in what the process has mapped now. */
struct tracer_error *stepper_find_entries(uint32_t pid, const char *pattern,
					  struct stepper_entries *ret);

struct stepper;

/*
 * For a process that does nothing else: a stepper waits for any child, changes the caller's CPU,
 * and must outlive its steps. After stepper_attach(), whether it fails or not, call stepper_run()
 * with the stepper that it gave: that is what lets the threads go.
 */
struct tracer_error *stepper_attach(const struct stepper_options *options, struct stepper **ret);
/* Steps until *stop, the limit, the ring's closing or the process's end. Frees the stepper. */
void stepper_run(struct stepper *stepper);
/*
 * For the parent of a stepper's process: passes *stop on to it, waits for its end, and if it is
 * killed or crashes, undoes what the ledger has of it.
 */
void stepper_keep(const struct stepper_options *options, pid_t stepper);
