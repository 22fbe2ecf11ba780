#include "views/passes.h"

#include <pthread.h>
#include <sched.h>

#include "reader/clone.h"

/* A smaller file is read before threads would have paid off. */
#define LARGE_FILE_SIZE (256 * KIB)
#define THREAD_LIMIT 32

struct job {
	struct pass pass;
	struct tracer_reader *reader;
	struct tracer_error *error;
};

struct crew {
	const json_t *options;
	VEC(struct job) jobs;
	size_t taken; /* Atomic. */
};

static void crew_deinit(struct crew *crew)
{
	vec_for_each(&crew->jobs, job) {
		tracer_reader_close(job->reader);
		tracer_error_destroy(job->error);
	}
	vec_deinit(&crew->jobs);
}

static void *crew_work(void *arg)
{
	struct crew *crew = arg;
	for (size_t i;
	     (i = __atomic_fetch_add(&crew->taken, 1, __ATOMIC_RELAXED)) < crew->jobs.count;) {
		struct job *job = &crew->jobs.items[i];
		job->error = job->pass.run(job->reader, crew->options, job->pass.rows)
				     ?: rows_error(job->pass.rows);
	}
	return NULL;
}

static size_t cpus_to_use(const struct tracer_reader *reader)
{
	const char *forced = getenv("TRACER_REPORT_THREADS");
	if (forced)
		return MAX(strtoul(forced, NULL, 10), 1);
	uint64_t done, size;
	reader_progress(reader, &done, &size);
	cpu_set_t set;
	if (size < LARGE_FILE_SIZE)
		return 1;
	/* The call fails on a machine with more CPUs than the set has room for. */
	return sched_getaffinity(0, sizeof(set), &set) < 0 ? CPU_SETSIZE : (size_t)CPU_COUNT(&set);
}

/* Fewer threads than wanted, or none, only make it slower. */
static struct tracer_error *crew_run(struct crew *crew, struct tracer_reader *reader,
				     own_work_fn *own_work, void *arg)
{
	size_t cpus = cpus_to_use(reader);
	size_t busy = MIN(MIN(cpus, THREAD_LIMIT), crew->jobs.count + !!own_work), started = 0;
	/* Decoding ahead costs CPU time, so it gets the CPUs that no pass has. */
	if (busy > 1) {
		vec_for_each(&crew->jobs, job)
			tracer_reader_limit_threads(job->reader, (uint32_t)(cpus / busy - 1));
		tracer_reader_limit_threads(reader, cpus > 2 ? UINT32_MAX : 0);
	}
	pthread_t threads[THREAD_LIMIT];
	while (started + 1 < busy && !pthread_create(&threads[started], NULL, crew_work, crew))
		started++;
	struct tracer_error *err = own_work ? own_work(arg) : NULL;
	if (err)
		__atomic_store_n(&crew->taken, crew->jobs.count, __ATOMIC_RELAXED);
	crew_work(crew);
	while (started)
		pthread_join(threads[--started], NULL);
	tracer_reader_limit_threads(reader, UINT32_MAX);
	return err;
}

/* The low half of a CELL_CODE is its stack. */
static struct tracer_error *cell_import(struct tracer_reader *reader,
					const struct tracer_reader *clone, enum cell_type type,
					struct cell *cell)
{
	if (!cell_type_is_stack(type) || cell->null)
		return NULL;
	uint32_t stack = (uint32_t)cell->number;
	TRY(reader_import_stack(reader, clone, &stack));
	cell->number = cell->number >> 32 << 32 | stack;
	return NULL;
}

static struct tracer_error *rows_import(struct tracer_reader *reader,
					const struct tracer_reader *clone, struct rows *rows)
{
	for (size_t row = 0; row < rows->count; row++)
		for (size_t i = 0; i < rows->column_count; i++)
			TRY(cell_import(reader, clone, rows->columns[i].type,
					&rows_at(rows, row)[i]));
	vec_for_each(&rows->facts, fact)
		TRY(cell_import(reader, clone, fact->column.type, &fact->cell));
	return rows->inner ? rows_import(reader, clone, rows->inner) : NULL;
}

static struct tracer_error *passes_run_in_turn(struct input *input, const pass_list *passes)
{
	vec_for_each(passes, pass) {
		TRY(input_restart(input));
		TRY(pass->run(input->reader, input->options, pass->rows));
		TRY(rows_error(pass->rows));
	}
	return NULL;
}

struct tracer_error *passes_run(struct input *input, const pass_list *passes, own_work_fn *own_work,
				void *arg)
{
	if (!reader_can_clone(input->reader))
		return (own_work ? own_work(arg) : NULL) ?: passes_run_in_turn(input, passes);
	scoped(crew_deinit) struct crew crew = { input->options };
	if (!vec_ensure(&crew.jobs, passes->count))
		return tracer_error_nomem();
	for (size_t i = 0; i < passes->count; i++) {
		crew.jobs.items[i].pass = passes->items[i];
		TRY(reader_clone(input->reader, &crew.jobs.items[i].reader));
	}
	TRY(crew_run(&crew, input->reader, own_work, arg));
	vec_for_each(&crew.jobs, job) {
		TRY(take_ptr(job->error));
		TRY(rows_import(input->reader, job->reader, job->pass.rows));
		reader_import_damage(input->reader, job->reader);
	}
	return NULL;
}
