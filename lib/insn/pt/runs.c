#include "insn/pt/runs.h"

void pt_output_deinit(struct pt_output *output)
{
	vec_deinit(&output->runs);
	vec_deinit(&output->steps);
}

static bool run_add(struct pt_runs *runs)
{
	struct pt_run run = { .context = runs->context,
			      .time = runs->time,
			      .first_step = runs->claimed,
			      .start = runs->start };
	runs->new_run = runs->suspended = false;
	runs->start = INSN_CONTINUES;
	return vec_push(&runs->output->runs, run);
}

bool pt_runs_begin(struct pt_runs *runs, const struct pt_sideband *sideband,
		   const struct pt_job *job, struct pt_output *output)
{
	*runs = (struct pt_runs){ sideband, job, output, .time = job->time, .new_run = true };
	output->runs.count = output->steps.count = 0;
	return !job->after_gap || pt_runs_add_gap(runs);
}

bool pt_runs_claim(struct pt_runs *runs)
{
	struct pt_output *output = runs->output;
	uint32_t count = (uint32_t)output->steps.count - runs->claimed;
	if (!count)
		return true;
	if (runs->new_run && !run_add(runs))
		return false;
	output->runs.items[output->runs.count - 1].step_count += count;
	runs->claimed += count;
	return true;
}

bool pt_runs_add_gap(struct pt_runs *runs)
{
	bool added = run_add(runs);
	runs->start = INSN_AFTER_GAP;
	runs->new_run = true;
	return added;
}

void pt_runs_set_time(struct pt_runs *runs, uint64_t tsc)
{
	if (tsc == runs->tsc || runs->time == runs->job->end_time)
		return;
	runs->tsc = tsc;
	uint64_t time = pt_sideband_time(runs->sideband, tsc, runs->job->reference);
	if (time > runs->time) {
		runs->time = MIN(time, runs->job->end_time);
		runs->new_run = true;
	}
}

void pt_runs_find_context(struct pt_runs *runs)
{
	const struct pt_job *job = runs->job;
	uint32_t tid = job->tid ?: pt_sideband_running(runs->sideband, job->cpu, runs->time);
	const struct pt_context *context = pt_sideband_context(runs->sideband, tid, runs->time);
	const struct pt_space *space = pt_context_space(context, runs->time);
	runs->new_run |= context != runs->context || space != runs->space;
	runs->context = context;
	runs->space = space;
}

void pt_runs_resume(struct pt_runs *runs, uint64_t ip)
{
	pt_runs_find_context(runs);
	if (runs->time == runs->job->end_time || runs->sideband->has_fine_time)
		return;
	/* Without MTC packets the time is that of the last switch, which can precede an exec. */
	uint64_t time =
		pt_sideband_code_time(runs->sideband, runs->context->task.tid, ip, runs->time);
	runs->time = MIN(time, runs->job->end_time);
	pt_runs_find_context(runs);
}

void pt_runs_suspend(struct pt_runs *runs, uint64_t resume_ip, enum insn_start elsewhere)
{
	struct pt_output *output = runs->output;
	/* If nothing has run since tracing was enabled, the last run is of an earlier turn. */
	if (output->runs.count && !runs->suspended) {
		struct pt_run *run = &output->runs.items[output->runs.count - 1];
		run->resume_ip = resume_ip;
		run->elsewhere = elsewhere;
	}
	runs->new_run = runs->suspended = true;
}

void pt_runs_disable(struct pt_runs *runs, const struct insn *last)
{
	/* Other than by a system call, control has left an address filter's range. */
	pt_runs_suspend(runs, last && last->flow != INSN_SYSCALL ? last->ip + last->size : 0,
			INSN_AFTER_GAP);
}

void pt_runs_divert(struct pt_runs *runs)
{
	if (runs->start != INSN_AFTER_GAP)
		runs->start = INSN_DIVERTED;
	runs->new_run = true;
}
