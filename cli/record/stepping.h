/*
 * Runs each stepper in a process of its own. A tracer that dies in mid-step takes its target along,
 * so this one survives the client, and lets go in good order. Its parent, the watchdog, cleans up
 * after it if it is killed all the same.
 */
#pragma once

#include "insn/stepper/stepper.h"

/* Returns once it is attached. options' ring, ledger and stop are filled in there. */
struct tracer_error *stepping_start(struct stepper_options options, int ring_fd, pid_t *ret);
/* Returns once the target runs free. Accepts 0. */
void stepping_stop(pid_t *worker);
