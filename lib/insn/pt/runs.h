/* Groups the steps of a job into runs, each with one thread and one time. */
#pragma once

#include "insn/pt/jobs.h"
#include "insn/stream.h"

/* More than this in one job are a loop that the real code had not. */
#define STEP_LIMIT (16u << 20)

/* One without steps marks a gap in the job's stream. */
struct pt_run {
	const struct pt_context *context;
	uint64_t time;
	uint32_t first_step, step_count;
	enum insn_start start;
	/* If tracing stopped after it: where the thread should go on, and what it means if not. */
	enum insn_start elsewhere;
	uint64_t resume_ip;
};

enum pt_trouble {
	PT_NO_CODE,
	PT_MISMATCH,
	PT_BAD_PACKET,
	PT_OVERFLOW,
	PT_TROUBLE_COUNT,
};

/* A zeroed one is empty. */
struct pt_output {
	VEC(struct pt_run) runs;
	VEC(struct insn_step) steps;
	uint64_t troubles[PT_TROUBLE_COUNT];
};

void pt_output_deinit(struct pt_output *output);

/* Append steps to the output, and call pt_runs_claim() before anything else changes. */
struct pt_runs {
	const struct pt_sideband *sideband;
	const struct pt_job *job;
	struct pt_output *output;
	uint64_t time, tsc;
	const struct pt_context *context;
	const struct pt_space *space;
	uint32_t claimed; /* The steps that are in runs. */
	bool new_run, suspended;
	enum insn_start start;
};

/* Empties the output, apart from the job's leading gap. These three are false without memory. */
bool pt_runs_begin(struct pt_runs *runs, const struct pt_sideband *sideband,
		   const struct pt_job *job, struct pt_output *output);
/* Puts the new steps into the present run, or into a new one. */
bool pt_runs_claim(struct pt_runs *runs);
bool pt_runs_add_gap(struct pt_runs *runs);

void pt_runs_set_time(struct pt_runs *runs, uint64_t tsc);
/* Sets the context and the space to those of the present time. */
void pt_runs_find_context(struct pt_runs *runs);
/* Tracing is on again, at ip, perhaps in another thread. */
void pt_runs_resume(struct pt_runs *runs, uint64_t ip);
/* The thread may go on anywhere: on another CPU, or in a later job. */
void pt_runs_suspend(struct pt_runs *runs, uint64_t resume_ip, enum insn_start elsewhere);
/* Tracing was turned off by this instruction, which may be NULL. */
void pt_runs_disable(struct pt_runs *runs, const struct insn *last);
/* An interrupt comes next. */
void pt_runs_divert(struct pt_runs *runs);
