#include "writer/stacks/walk_pool.h"

#define JOBS_AT_ONCE 16
#define KEPT_FRAME_LIMIT (1 << 18) /* For each thread. The writer walks what is left. */

static void job_run(struct walk_thread *thread, struct walk_job *job)
{
	struct capture *capture = &thread->capture;
	for (const struct record *record = &job->first->header; record < job->order.record;
	     record = (const void *)((const char *)record + record->size))
		if (is_capture_kind(record->kind))
			capture_add(capture, record);
	struct walked walked = walker_run(&thread->walker, &job->order, capture);
	size_t start = thread->frames.count;
	if (!walked.count || !vec_reserve(&thread->frames, start + walked.count))
		return;
	memcpy(thread->frames.items + start, walked.frames, walked.count * sizeof(*walked.frames));
	thread->frames.count += walked.count;
	job->basis.pieces = capture->pieces.count;
	job->basis.parts = capture->parts.count;
	job->thread = thread;
	job->start = start;
	job->count = walked.count;
	job->hash = walked.hash;
}

static void jobs_take(struct walk_thread *thread)
{
	struct walk_pool *pool = thread->pool;
	thread->frames.count = 0;
	while (thread->frames.count < KEPT_FRAME_LIMIT) {
		size_t first = __atomic_fetch_add(&pool->next_job, JOBS_AT_ONCE, __ATOMIC_RELAXED);
		if (first >= pool->jobs.count)
			return;
		for (size_t i = first; i < MIN(first + JOBS_AT_ONCE, pool->jobs.count); i++)
			if (pool->jobs.items[i].order.process)
				job_run(thread, &pool->jobs.items[i]);
	}
}

static void *thread_main(void *arg)
{
	struct walk_thread *thread = arg;
	struct walk_pool *pool = thread->pool;
	pthread_mutex_lock(&pool->lock);
	for (uint64_t done = 0; !pool->closing;) {
		if (done == pool->batch || thread->rank >= pool->called) {
			pthread_cond_wait(&pool->begun, &pool->lock);
			continue;
		}
		done = pool->batch;
		pool->working++;
		pthread_mutex_unlock(&pool->lock);
		jobs_take(thread);
		pthread_mutex_lock(&pool->lock);
		if (!--pool->working)
			pthread_cond_signal(&pool->ended);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static void thread_destroy(struct walk_thread *thread)
{
	walker_deinit(&thread->walker);
	capture_deinit(&thread->capture);
	vec_deinit(&thread->frames);
	free(thread);
}

static struct tracer_error *thread_add(struct walk_pool *pool)
{
	struct walk_thread *thread = calloc(1, sizeof(*thread));
	if (!thread)
		return tracer_error_nomem();
	*thread = (struct walk_thread){ pool, pool->started };
	struct tracer_error *err = walker_init(&thread->walker, pool->code);
	int errnum =
		!err && thread->rank ? pthread_create(&thread->id, NULL, thread_main, thread) : 0;
	if (err || errnum) {
		thread_destroy(thread);
		return err ?: tracer_error_create(errnum, "start a thread");
	}
	pool->threads[pool->started++] = thread;
	return NULL;
}

struct tracer_error *walk_pool_init(struct walk_pool *pool, struct code_map *code)
{
	*pool = (struct walk_pool){ .code = code,
				    .active = 1,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .begun = PTHREAD_COND_INITIALIZER,
				    .ended = PTHREAD_COND_INITIALIZER };
	return thread_add(pool);
}

void walk_pool_resize(struct walk_pool *pool, size_t count)
{
	struct tracer_error *err = NULL;
	while (!err && pool->started < MIN(count, WALK_THREAD_LIMIT))
		err = thread_add(pool);
	tracer_error_destroy(err);
	pool->active = MIN(MAX(count, 1), pool->started);
}

void walk_pool_clear(struct walk_pool *pool)
{
	if (pool->by_first.count)
		memset(pool->by_first.entries, 0,
		       pool->by_first.capacity * sizeof(struct map_entry));
	pool->jobs.count = pool->by_first.count = 0;
}

/* A thread that is slow to wake finds the batch closed, so the writer never waits for it. */
void walk_pool_run(struct walk_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->next_job = 0;
	pool->batch++;
	pool->called = MIN(pool->active, howmany(pool->jobs.count, JOBS_AT_ONCE));
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_broadcast(&pool->begun);
	for (size_t i = 0; i < pool->jobs.count; i++) {
		struct map_entry *entry =
			map_insert(&pool->by_first, (uintptr_t)pool->jobs.items[i].first);
		if (entry)
			entry->value = i;
	}
	jobs_take(pool->threads[0]);
	pthread_mutex_lock(&pool->lock);
	pool->called = 0;
	while (pool->working)
		pthread_cond_wait(&pool->ended, &pool->lock);
	pthread_mutex_unlock(&pool->lock);
}

bool walk_pool_result(const struct walk_pool *pool, const struct capture *capture,
		      const struct walk_basis *basis, struct walked *ret)
{
	const struct map_entry *entry = map_find(&pool->by_first, (uintptr_t)capture->user);
	const struct walk_job *job = entry ? &pool->jobs.items[entry->value] : NULL;
	if (!job || !job->count || memcmp(&job->basis, basis, sizeof(*basis)) != 0)
		return false;
	*ret = (struct walked){ job->thread->frames.items + job->start, job->count, job->hash };
	return true;
}

void walk_pool_deinit(struct walk_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_broadcast(&pool->begun);
	for (size_t i = 0; i < pool->started; i++) {
		if (i)
			pthread_join(pool->threads[i]->id, NULL);
		thread_destroy(pool->threads[i]);
	}
	vec_deinit(&pool->jobs);
	map_deinit(&pool->by_first);
}
