#include "insn/pt/pool.h"

#include <pthread.h>
#include <sched.h>

#define THREAD_LIMIT 16
#define JOBS_AHEAD_PER_THREAD 2
/* Counting leaves no output to hold, so the threads need not wait for one another. */
#define JOBS_AHEAD_COUNTING 1024

struct slot {
	struct pt_output output;
	struct tracer_error *err;
	bool done;
};

struct worker {
	struct pt_pool *pool;
	struct pt_decoder decoder;
	pthread_t thread;
	bool running;
} __attribute__((aligned(64)));

struct pt_pool {
	struct worker workers[THREAD_LIMIT];
	const struct pt_job *jobs;
	pthread_mutex_t lock; /* Guards the rest. */
	pthread_cond_t has_room, has_output;
	size_t count, started, taken, slot_count;
	struct slot *slots; /* Job n's is n % slot_count. */
	/* Fresh memory would cost a page fault for every few hundred steps. */
	struct pt_output spares[THREAD_LIMIT];
	size_t spare_count;
};

static void *work(void *arg)
{
	struct worker *worker = arg;
	struct pt_pool *pool = worker->pool;
	pthread_mutex_lock(&pool->lock);
	while (pool->started < pool->count) {
		if (pool->started - pool->taken == pool->slot_count) {
			pthread_cond_wait(&pool->has_room, &pool->lock);
			continue;
		}
		size_t index = pool->started++;
		struct slot slot = { .done = true };
		if (pool->spare_count)
			slot.output = pool->spares[--pool->spare_count];
		pthread_mutex_unlock(&pool->lock);
		slot.err = pt_decoder_run(&worker->decoder, &pool->jobs[index], &slot.output);
		pthread_mutex_lock(&pool->lock);
		pool->slots[index % pool->slot_count] = slot;
		if (index == pool->taken)
			pthread_cond_signal(&pool->has_output);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static size_t cpu_count(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof(cpus), &cpus) ? THREAD_LIMIT : (size_t)CPU_COUNT(&cpus);
}

DEFINE_GUARD(struct pt_pool, pt_pool_destroy)

struct tracer_error *pt_pool_create(const struct pt_decoder *model, const struct pt_job *jobs,
				    size_t count, struct pt_pool **ret)
{
	scoped(pt_pool_destroy_pointee) struct pt_pool *pool =
		aligned_alloc(_Alignof(struct pt_pool), sizeof(*pool));
	if (!pool)
		return tracer_error_nomem();
	size_t threads = MIN(MIN(cpu_count(), THREAD_LIMIT), count);
	*pool = (struct pt_pool){
		.jobs = jobs,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_room = PTHREAD_COND_INITIALIZER,
		.has_output = PTHREAD_COND_INITIALIZER,
		.count = count,
		.slot_count =
			model->counts ? JOBS_AHEAD_COUNTING : threads * JOBS_AHEAD_PER_THREAD + 1,
	};
	if (!(pool->slots = calloc(pool->slot_count, sizeof(*pool->slots))))
		return tracer_error_nomem();
	for (struct worker *worker = pool->workers; worker < pool->workers + threads; worker++) {
		worker->pool = pool;
		worker->decoder = *model;
		TRY(pt_blocks_init(&worker->decoder.blocks));
		int errnum = pthread_create(&worker->thread, NULL, work, worker);
		if (errnum)
			return tracer_error_create(errnum, "start a thread to decode PT");
		worker->running = true;
	}
	*ret = take_ptr(pool);
	return NULL;
}

static void stop(struct pt_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->count = 0;
	pthread_cond_broadcast(&pool->has_room);
	pthread_mutex_unlock(&pool->lock);
	for (struct worker *worker = pool->workers; worker < pool->workers + THREAD_LIMIT;
	     worker++) {
		if (worker->running)
			pthread_join(worker->thread, NULL);
		worker->running = false;
	}
}

void pt_pool_destroy(struct pt_pool *pool)
{
	if (!pool)
		return;
	stop(pool);
	for (size_t i = 0; i < THREAD_LIMIT; i++)
		pt_decoder_deinit(&pool->workers[i].decoder);
	for (size_t i = 0; pool->slots && i < pool->slot_count; i++) {
		pt_output_deinit(&pool->slots[i].output);
		tracer_error_destroy(pool->slots[i].err);
	}
	while (pool->spare_count)
		pt_output_deinit(&pool->spares[--pool->spare_count]);
	free(pool->slots);
	free(pool);
}

struct tracer_error *pt_pool_take(struct pt_pool *pool, struct pt_output *ret)
{
	pthread_mutex_lock(&pool->lock);
	struct slot *slot = &pool->slots[pool->taken % pool->slot_count];
	while (!slot->done)
		pthread_cond_wait(&pool->has_output, &pool->lock);
	struct slot taken = *slot;
	*slot = (struct slot){ 0 };
	pool->taken++;
	pthread_cond_signal(&pool->has_room);
	pthread_mutex_unlock(&pool->lock);
	if (taken.err)
		pt_output_deinit(&taken.output);
	else
		*ret = taken.output;
	return taken.err;
}

void pt_pool_recycle(struct pt_pool *pool, struct pt_output *output)
{
	pthread_mutex_lock(&pool->lock);
	if (pool->spare_count < ARRAY_SIZE(pool->spares)) {
		output->runs.count = output->steps.count = 0;
		pool->spares[pool->spare_count++] =
			(struct pt_output){ output->runs, output->steps };
		*output = (struct pt_output){ 0 };
	}
	pthread_mutex_unlock(&pool->lock);
	pt_output_deinit(output);
}

void pt_pool_report(struct pt_pool *pool)
{
	stop(pool);
	for (size_t i = 0; i < THREAD_LIMIT && pool->workers[i].pool; i++) {
		struct pt_decoder *decoder = &pool->workers[i].decoder;
		pt_blocks_report(&decoder->blocks);
		pt_graph_flush(&decoder->graph, decoder->blocks.stream);
	}
}
