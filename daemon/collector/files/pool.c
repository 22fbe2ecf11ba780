#include "collector/files/pool.h"

#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/thread.h"

#define THREAD_LIMIT 16
#define THREAD_STACK_SIZE (256 * KIB)
/* A thread races the target's exit, and may be the child of one that is in no hurry. */
#define THREAD_NICE (-10)

int thread_start(void *(*run)(void *arg), void *arg)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	int failure = thread_create_masked(&thread, &attributes, run, arg);
	pthread_attr_destroy(&attributes);
	return failure;
}

/*
 * For this thread alone, hence the bare system call. With another file system uid it loses the
 * capabilities that override files' permissions, and keeps those that /proc/PID asks for.
 */
static bool thread_become(const struct credentials *client)
{
	if (client->uid == geteuid())
		return true;
	if (syscall(SYS_setgroups, client->groups.count, client->groups.items) < 0)
		return false;
	setfsgid(client->gid);
	setfsuid(client->uid);
	return (gid_t)setfsgid((gid_t)-1) == client->gid &&
	       (uid_t)setfsuid((uid_t)-1) == client->uid;
}

static void *pool_thread(void *arg)
{
	struct pool *pool = arg;
	setpriority(PRIO_PROCESS, 0, THREAD_NICE);
	if (!thread_become(&pool->client))
		return NULL;
	pthread_mutex_lock(&pool->lock);
	for (;;) {
		pool->idle++;
		while (!pool->first)
			pthread_cond_wait(&pool->wake, &pool->lock);
		pool->idle--;
		pool->waiting--;
		struct job *job = pool->first;
		pool->first = job->next;
		if (!pool->first)
			pool->end = &pool->first;
		pthread_mutex_unlock(&pool->lock);
		job->run(job);
		pthread_mutex_lock(&pool->lock);
	}
}

struct tracer_error *pool_init(struct pool *pool, const struct credentials *client)
{
	*pool = (struct pool){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.end = &pool->first,
		.client = { .uid = client->uid, .gid = client->gid },
	};
	vec_for_each(&client->groups, group)
		if (!vec_push(&pool->client.groups, *group))
			return tracer_error_nomem();
	return NULL;
}

void pool_add(struct pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	job->next = NULL;
	*pool->end = job;
	pool->end = &job->next;
	if (++pool->waiting > pool->idle && pool->threads < THREAD_LIMIT)
		pool->threads += !thread_start(pool_thread, pool);
	pthread_cond_signal(&pool->wake);
	pthread_mutex_unlock(&pool->lock);
}
