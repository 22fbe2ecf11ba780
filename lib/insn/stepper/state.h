/* What the stepper's files share. */
#pragma once

#include "base/map.h"
#include "insn/stepper/step.h"

#define THREAD_LIMIT 65536

struct stepper_ledger {
	size_t count;			     /* Of the places that were ever taken. */
	struct thread threads[THREAD_LIMIT]; /* A tid of 0 marks a free place. */
};

struct stepper {
	struct stepper_options options;
	struct map threads;	/* By tid. They are in options.ledger. */
	VEC(uint32_t) waiting;	/* Threads that became ready, oldest first. */
	struct thread *current; /* Whose turn it is, or NULL. */
	unsigned turn_left;
	int cpu;
	bool leaving;
	const char *notice; /* For the user, if less was stepped than was asked for. */
	struct step step;
	struct packer packer;
};

/* NULL if there is no room. */
struct thread *thread_add(struct stepper *stepper, uint32_t pid, uint32_t tid);
void thread_remove(struct stepper *stepper, struct thread *thread);
/* Begins to let every thread go. The notice may be NULL. */
void stepper_leave(struct stepper *stepper, const char *notice);
/* Takes over the threads that the ledger has of a dead stepper, and lets them go in good order. */
void stepper_clean_up(const struct stepper_options *options);
