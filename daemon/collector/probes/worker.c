#include "collector/probes/worker.h"

static void *worker_main(void *arg)
{
	struct worker *worker = arg;
	pthread_mutex_lock(&worker->lock);
	while (worker->jobs.count || !worker->stopping) {
		if (!worker->jobs.count) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		void *job = worker->jobs.items[worker->next++];
		if (worker->next == worker->jobs.count)
			worker->next = worker->jobs.count = 0;
		bool cancelled = worker->stopping;
		worker->busy = true;
		pthread_mutex_unlock(&worker->lock);
		worker->run(worker->arg, job, cancelled);
		pthread_mutex_lock(&worker->lock);
		worker->busy = false;
		pthread_cond_broadcast(&worker->changed);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

bool worker_add(struct worker *worker, void *job)
{
	if (!worker->started)
		worker->started = !pthread_create(&worker->thread, NULL, worker_main, worker);
	pthread_mutex_lock(&worker->lock);
	bool added = worker->started && vec_push(&worker->jobs, job);
	pthread_cond_broadcast(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	return added;
}

void worker_wait(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	while (worker->jobs.count || worker->busy)
		pthread_cond_wait(&worker->changed, &worker->lock);
	pthread_mutex_unlock(&worker->lock);
}

void worker_deinit(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_cond_broadcast(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	if (worker->started)
		pthread_join(worker->thread, NULL);
	vec_deinit(&worker->jobs);
}
