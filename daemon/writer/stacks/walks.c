#include "writer/stacks/walks.h"

#include <sched.h>

#include "base/parse.h"

#define CPUS_PER_HELPER 4
#define SLICE_NS (4 * MSEC)
#define JUDGING_INTERVAL_NS (20 * MSEC)
/* The writer's thread is taken to be short of time above the first, and to have plenty below the
 * second. */
#define BUSY_PERCENT 50
#define IDLE_PERCENT 15
#define SPARSE_WALKS_NS (20 * USEC) /* Walks that are further apart are not what keeps it busy. */

struct tracer_error *walks_init(struct walks *walks, struct inspector *inspector)
{
	const char *forced = getenv("TRACER_UNWIND_THREADS");
	uint64_t count = 0;
	struct tracer_error *err = forced ? parse_number(forced, &count) : NULL;
	if (err)
		return tracer_error_wrap(err, "TRACER_UNWIND_THREADS");
	walks->forced_threads = count;
	walks->thread_limit = 1 + (size_t)sysconf(_SC_NPROCESSORS_ONLN) / CPUS_PER_HELPER;
	TRY(code_map_create(inspector, &walks->code));
	return walk_pool_init(&walks->pool, walks->code);
}

void walks_deinit(struct walks *walks)
{
	walk_pool_deinit(&walks->pool);
	runtimes_deinit(&walks->runtimes);
	code_map_destroy(walks->code);
}

static struct walk_job job_for(struct walks *walks, const struct process *process,
			       const struct process_runtimes *known, const struct record *record)
{
	return (struct walk_job){
		.order = { record, walks->starts[record->kind % RECORD_KIND_LIMIT], process,
			   &known->set },
		.basis = { record, process->index, process->code_revision, known->revision,
			   code_map_era(walks->code) },
	};
}

struct walked walks_frames(struct walks *walks, const struct model *model,
			   const struct process *process, const struct capture *capture,
			   const struct record *record)
{
	struct walked walked = { 0 };
	const struct process_runtimes *known =
		runtimes_of(&walks->runtimes, model, process, record->tid);
	if (!known)
		return walked;
	walks->count++;
	code_map_limit(walks->code);
	struct walk_job job = job_for(walks, process, known, record);
	job.basis.pieces = capture->pieces.count;
	job.basis.parts = capture->parts.count;
	if (walk_pool_result(&walks->pool, capture, &job.basis, &walked))
		return walked;
	return walker_run(walk_pool_own_walker(&walks->pool), &job.order, capture);
}

/* Gives the pool each capture of the run that is in one piece. `noted` gets the pids that have
 * notes. */
static void run_scan(struct walks *walks, const struct model *model, const struct run *run,
		     uint64_t until, struct map *noted)
{
	const struct raw_stack_regs *first = NULL;
	const struct record *record = (const void *)run->next;
	for (; (const unsigned char *)record < run->end && record->time <= until;
	     record = (const void *)((const char *)record + record->size)) {
		if (record->kind == RAW_RUNTIME_NOTE)
			map_insert(noted, record->pid);
		if (record->kind == RAW_STACK_REGS)
			first = (const void *)record;
		if (!first || first->header.time != record->time ||
		    first->header.tid != record->tid)
			first = NULL;
		if (!first || is_capture_kind(record->kind) || record->kind == RAW_RUNTIME_NOTE)
			continue;
		const struct process *process = model_process(model, record->pid);
		const struct process_runtimes *known =
			process ? runtimes_known(&walks->runtimes, process) : NULL;
		if (known && vec_push(&walks->pool.jobs, job_for(walks, process, known, record)))
			walks->pool.jobs.items[walks->pool.jobs.count - 1].first = first;
		first = NULL;
	}
}

uint64_t walks_look_ahead(struct walks *walks, const struct model *model, const struct merge *merge,
			  uint64_t until)
{
	walk_pool_clear(&walks->pool);
	if (walks->pool.active == 1 || !merge->heap.count || merge->heap.items[0].time > until)
		return until;
	until = MIN(until, merge->heap.items[0].time + SLICE_NS);
	scoped(map_deinit) struct map noted = { 0 };
	vec_for_each(&merge->heap, run)
		run_scan(walks, model, run, until, &noted);
	/* A runtime must hear of new code before it meets a frame of that. */
	vec_for_each(&walks->pool.jobs, job)
		if (map_find(&noted, job->order.record->pid))
			job->order.process = NULL;
	if (walks->pool.jobs.count)
		walk_pool_run(&walks->pool);
	return until;
}

static void load_judge(struct walks *walks)
{
	uint64_t now = now_ns(), passed = now - walks->judged_ns;
	if (passed < JUDGING_INTERVAL_NS)
		return;
	uint64_t cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t percent = 100 * (cpu - walks->judged_cpu_ns) / passed;
	bool dense = walks->count * SPARSE_WALKS_NS > passed;
	size_t threads = walks->pool.active;
	if (dense && percent > BUSY_PERCENT)
		walk_pool_resize(&walks->pool, MIN(2 * threads, walks->thread_limit));
	else if (!dense || percent < IDLE_PERCENT)
		walk_pool_resize(&walks->pool, threads / 2);
	walks->count = 0;
	walks->judged_ns = now;
	walks->judged_cpu_ns = cpu;
}

void walks_poll(struct walks *walks, const struct model *model)
{
	walk_pool_clear(&walks->pool);
	runtimes_poll(&walks->runtimes, model);
	if (walks->forced_threads)
		walk_pool_resize(&walks->pool, walks->forced_threads);
	else if (walks->thread_limit > 1)
		load_judge(walks);
}
