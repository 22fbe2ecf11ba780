/* Runs a walk's program in the writer, for a thread that sleeps. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "runtimes/chain/codes.h"
#include "runtimes/chain/program.h"

typedef VEC(struct chain_row) chain_rows;

/* Appends to rows. memo lasts from one run to the next. Copies go to codes. */
void chain_run(const struct chain_program *program, struct runtime_process *process,
	       const struct runtime_capture *capture, struct map *memo, struct chain_codes *codes, chain_rows *rows);
