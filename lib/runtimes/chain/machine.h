/* Runs a walk's program in the writer, for a thread that sleeps. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "runtimes/chain/codes.h"
#include "runtimes/chain/program.h"

typedef VEC(struct chain_row) chain_rows;

/* Takes a copy, as runtime_ops.note does. */
typedef void chain_note_fn(struct runtime_process *process, void *state, struct bytes payload);

/* Appends to rows. memo lasts from one run to the next. */
void chain_run(const struct chain_program *program, struct runtime_process *process,
	       const struct runtime_capture *capture, struct map *memo, chain_note_fn *note,
	       void *state, chain_rows *rows);
