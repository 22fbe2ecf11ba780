/*
 * Every wait's thread, syscall, waker and length are known, but of the
 * short ones only a sample has stacks. So the short waits are totalled in pools by what is known,
 * and each pool is shared out among its samples: the totals are exact, and only their division
 * among stacks is an estimate.
 */
#include "analysis/latency/wait_groups.h"

#include "base/map_owned.h"

/* So many threads end between two sweeps at least. */
#define SWEEP_INTERVAL 128

struct pool {
	struct wait_pool_key key;
	uint64_t count, total_ns, max_ns;
	double sampled_count, sampled_ns; /* What its samples stand for, not yet shared out. */
	bool waker_followed;
	bool recent;   /* It has had a wait since the last sweep. */
	uint32_t next; /* In a sweep: its id from then on, or 0 if it is complete. */
};

struct group_key {
	uint32_t pool, stack, waker_stack, cause_tid, cause_stack, futex_symbol, holder_tid;
	uint32_t reason, holder_type, holder_pid;
};

struct group {
	struct wait_group sums;
	uint32_t pool;
	double sampled_count, sampled_ns;
};

/* A copy, since the model frees both. The task is first, and points to the process. */
struct ended_task {
	struct task task;
	struct process process; /* Only for its title. */
};

struct waits {
	struct tracer_reader *reader;
	struct deadlocks *deadlocks;
	wait_group_fn *fn;
	void *arg;
	struct intern pool_ids, group_ids;
	VEC(struct pool) pools;
	VEC(struct group) groups;
	struct map ended; /* By index: the tasks that have ended since the last sweep. */
};

static void waits_deinit(struct waits *waits)
{
	intern_deinit(&waits->pool_ids);
	intern_deinit(&waits->group_ids);
	vec_deinit(&waits->pools);
	vec_deinit(&waits->groups);
	map_free_all(&waits->ended);
}

static uint32_t group_id(struct waits *waits, uint32_t pool, const struct wait_span *span)
{
	struct group_key key = { pool,
				 span->stack,
				 span->waker.stack,
				 span->cause.tid,
				 span->cause.stack,
				 span->futex_symbol,
				 span->holder_tid,
				 span->reason,
				 span->holder.type,
				 span->holder.pid };
	return intern_add(&waits->group_ids, &key, sizeof(key));
}

static struct group *group_get(struct waits *waits, uint32_t pool, const struct wait_span *span)
{
	uint32_t id = group_id(waits, pool, span);
	if (!id || (id > waits->groups.count &&
		    !vec_push(&waits->groups, (struct group){ { *span }, pool })))
		return NULL;
	struct group *group = &waits->groups.items[id - 1];
	struct wait_span *first = &group->sums.span;
	if (first->file != span->file)
		first->file = 0;
	if (first->polled_file != span->polled_file)
		first->polled_file = 0;
	if (first->futex != span->futex)
		first->futex = 0;
	if (!first->waker_comm[0])
		memcpy(first->waker_comm, span->waker_comm, COMM_SIZE);
	return group;
}

static struct tracer_error *waits_add(void *arg, const struct wait_span *span)
{
	struct waits *waits = arg;
	struct wait_pool_key key = wait_pool_of(span);
	uint32_t id = intern_add(&waits->pool_ids, &key, sizeof(key));
	if (!id || !vec_ensure(&waits->pools, id))
		return tracer_error_nomem();
	if (waits->deadlocks)
		TRY(deadlocks_add(waits->deadlocks, span));

	struct pool *pool = &waits->pools.items[id - 1];
	pool->key = key;
	pool->waker_followed |= span->waker_followed;
	pool->recent = true;
	uint64_t length = span->end_ns - span->start_ns;
	if (span->sampled) {
		pool->count++;
		pool->total_ns += length;
		pool->max_ns = MAX(pool->max_ns, length);
		/* The first without a stack makes the row for a pool that gets no samples. */
		if (!span->weight_ns && pool->count > 1)
			return NULL;
	}
	struct group *group = group_get(waits, id, span);
	if (!group)
		return tracer_error_nomem();
	group->sums.max_ns = MAX(group->sums.max_ns, length);
	if (span->sampled) {
		double count = (double)span->weight_ns / (double)length;
		group->sampled_count += count;
		pool->sampled_count += count;
		group->sampled_ns += (double)span->weight_ns;
		pool->sampled_ns += (double)span->weight_ns;
	} else {
		group->sums.count++;
		group->sums.total_ns += length;
	}
	return NULL;
}

/* Takes part's share of *left, so that the last part takes all that remains. */
static uint64_t share_take(uint64_t *left, double *whole, double part)
{
	uint64_t share = *whole - part < 0.5 ? *left : rounded((double)*left * part / *whole);
	share = MIN(share, *left);
	*left -= share;
	*whole -= part;
	return share;
}

/* Of the complete pools. */
static void pools_share(struct waits *waits)
{
	vec_for_each(&waits->groups, group) {
		struct pool *pool = &waits->pools.items[group->pool - 1];
		if (pool->next || !group->sampled_ns)
			continue;
		group->sums.count +=
			share_take(&pool->count, &pool->sampled_count, group->sampled_count);
		group->sums.total_ns +=
			share_take(&pool->total_ns, &pool->sampled_ns, group->sampled_ns);
	}
	vec_for_each(&waits->groups, group) {
		struct pool *pool = &waits->pools.items[group->pool - 1];
		if (pool->next || group->sums.span.stack || !pool->total_ns)
			continue;
		group->sums.count += pool->count;
		group->sums.total_ns += pool->total_ns;
		group->sums.max_ns = MAX(group->sums.max_ns, pool->max_ns);
		pool->count = pool->total_ns = 0;
	}
}

/* A waker's last wake-ups, and the stacks of those waits, follow its exit: hence `recent`. */
static bool pool_is_complete(const struct waits *waits, const struct pool *pool)
{
	return map_find(&waits->ended, pool->key.task) ||
	       (pool->waker_followed && !pool->recent &&
		!model_task(reader_model(waits->reader), pool->key.waker_tid));
}

static struct tracer_error *groups_sweep(struct waits *waits)
{
	size_t kept = 0;
	intern_deinit(&waits->group_ids);
	vec_for_each(&waits->groups, group) {
		const struct pool *pool = &waits->pools.items[group->pool - 1];
		struct wait_span *span = &group->sums.span;
		if (pool->next) {
			group->pool = pool->next;
			if (!group_id(waits, group->pool, span))
				return tracer_error_nomem();
			waits->groups.items[kept++] = *group;
		} else if (group->sums.total_ns) {
			span->task = map_get(&waits->ended, pool->key.task) ?: span->task;
			TRY(waits->fn(waits->arg, &group->sums));
		}
	}
	waits->groups.count = kept;
	return NULL;
}

/* Hands over the groups of the complete pools, and numbers what is left from 1 again. */
static struct tracer_error *waits_sweep(struct waits *waits)
{
	intern_deinit(&waits->pool_ids);
	vec_for_each(&waits->pools, pool) {
		pool->next = 0;
		if (!pool_is_complete(waits, pool) &&
		    !(pool->next = intern_add(&waits->pool_ids, &pool->key, sizeof(pool->key))))
			return tracer_error_nomem();
		pool->recent = false;
	}
	pools_share(waits);
	TRY(groups_sweep(waits));
	vec_for_each(&waits->pools, pool)
		if (pool->next)
			waits->pools.items[pool->next - 1] = *pool;
	waits->pools.count = intern_count(&waits->pool_ids);
	map_free_all(&waits->ended);
	return NULL;
}

static struct tracer_error *thread_end(void *arg, const struct task *task)
{
	struct waits *waits = arg;
	struct ended_task *copy = map_get_zeroed(&waits->ended, task->index, sizeof(*copy));
	if (!copy)
		return tracer_error_nomem();
	copy->task = *task;
	copy->task.process = &copy->process;
	memcpy(copy->process.title, task->process->title, TITLE_SIZE);
	/* A sweep takes time for each group, so more groups make it rarer. */
	return waits->ended.count >= SWEEP_INTERVAL + waits->groups.count / 16 ? waits_sweep(waits)
									       : NULL;
}

struct tracer_error *wait_groups_for_each(struct tracer_reader *reader, struct deadlocks *deadlocks,
					  wait_group_fn *fn, void *arg)
{
	scoped(waits_deinit) struct waits waits = { reader, deadlocks, fn, arg };
	TRY(waits_walk(reader, &(struct wait_receiver){ &waits, waits_add, thread_end }));
	return waits_sweep(&waits);
}
