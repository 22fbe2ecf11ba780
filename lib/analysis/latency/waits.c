/*
 * Groups waits into rows. Every wait's thread, syscall, waker and length are known, but of the
 * short ones only a sample has stacks. So the short waits are totalled in pools by what is known,
 * and each pool is shared out among its samples: the totals are exact, and only their division
 * among stacks is an estimate.
 */
#include "analysis/latency/waits.h"

#include "analysis/latency/deadlocks.h"
#include "syscall/table.h"
#include "text/units.h"

struct pool_key {
	uint32_t task, syscall, ender, waker_tid, interrupt;
};

struct pool {
	uint64_t count, total_ns, max_ns;
	double sampled_count, sampled_ns; /* What its samples stand for, not yet shared out. */
};

struct group_key {
	uint32_t pool, stack, waker_stack, cause_tid, cause_stack, futex_symbol;
};

struct group {
	struct wait_span span; /* The first. Its file and futex are cleared if others differ. */
	uint32_t pool;
	uint64_t count, total_ns, max_ns;
	double sampled_count, sampled_ns;
	int rank;
};

struct waits {
	struct tracer_reader *reader;
	struct intern pool_ids, group_ids;
	VEC(struct pool) pools;
	VEC(struct group) groups;
	struct deadlocks deadlocks;
};

static const char *const interrupt_names[] = {
	[INTERRUPT_OTHER] = "[interrupt]", [INTERRUPT_TIMER] = "[timer]",
	[INTERRUPT_NETWORK] = "[network]", [INTERRUPT_DISK] = "[disk]",
	[INTERRUPT_DEVICE] = "[device]",
};

static const struct column columns[] = {
	{ "total_ns", "Blocked", CELL_DURATION },
	{ "count", "Waits", CELL_COUNT },
	{ "max_ns", "Longest", CELL_DURATION },
	{ "pid", NULL, CELL_ID },
	{ "tid", "TID", CELL_ID },
	{ "comm", "Thread", CELL_TEXT },
	{ "syscall", "Syscall", CELL_TEXT },
	{ NULL, "On", CELL_TEXT },
	{ "futex", NULL, CELL_TEXT },
	{ "futex_address", NULL, CELL_ADDRESS },
	{ "file", NULL, CELL_TEXT },
	{ "owner_tid", NULL, CELL_ID },
	{ "waker", "Woken by", CELL_TEXT },
	{ "waker_tid", "Waker", CELL_ID },
	{ "cause_tid", "Cause", CELL_ID },
	{ "unfinished", NULL, CELL_FLAG },
	{ "stack", "waits in", CELL_STACK },
	{ "waker_stack", "woken from", CELL_STACK },
	{ "cause_stack", NULL, CELL_STACK },
	{ NULL, "caused by", CELL_STACK },
	{ 0 },
};

static void waits_deinit(struct waits *waits)
{
	intern_deinit(&waits->pool_ids);
	intern_deinit(&waits->group_ids);
	vec_deinit(&waits->pools);
	vec_deinit(&waits->groups);
	deadlocks_deinit(&waits->deadlocks);
}

static struct group *group_get(struct waits *waits, uint32_t pool, struct wait_span span)
{
	struct group_key key = { pool,		 span.stack,	   span.waker.stack,
				 span.cause.tid, span.cause.stack, span.futex_symbol };
	uint32_t id = intern_add(&waits->group_ids, &key, sizeof(key));
	if (id > waits->groups.count &&
	    !vec_push(&waits->groups, (struct group){ .span = span, .pool = pool }))
		return NULL;
	if (!id)
		return NULL;
	struct group *group = &waits->groups.items[id - 1];
	if (group->span.file != span.file)
		group->span.file = 0;
	if (group->span.futex != span.futex)
		group->span.futex = 0;
	if (!group->span.waker_comm[0])
		memcpy(group->span.waker_comm, span.waker_comm, COMM_SIZE);
	return group;
}

static struct tracer_error *waits_add(void *arg, const struct wait_span *span)
{
	struct waits *waits = arg;
	struct pool_key key = { span->task->index, span->syscall, span->ender, span->waker.tid,
				span->interrupt };
	uint32_t id = intern_add(&waits->pool_ids, &key, sizeof(key));
	if (!id || !vec_ensure(&waits->pools, id))
		return tracer_error_nomem();
	TRY(deadlocks_add(&waits->deadlocks, span));

	struct pool *pool = &waits->pools.items[id - 1];
	uint64_t length = span->end_ns - span->start_ns;
	if (span->sampled) {
		pool->count++;
		pool->total_ns += length;
		pool->max_ns = MAX(pool->max_ns, length);
		/* The first without a stack makes the row for a pool that gets no samples. */
		if (!span->weight_ns && pool->count > 1)
			return NULL;
	}
	struct group *group = group_get(waits, id, *span);
	if (!group)
		return tracer_error_nomem();
	group->max_ns = MAX(group->max_ns, length);
	if (span->sampled) {
		double count = (double)span->weight_ns / (double)length;
		group->sampled_count += count;
		pool->sampled_count += count;
		group->sampled_ns += (double)span->weight_ns;
		pool->sampled_ns += (double)span->weight_ns;
	} else {
		group->count++;
		group->total_ns += length;
	}
	return NULL;
}

/* Takes part's share of *left, so that the last part takes all that remains. */
static uint64_t share_take(uint64_t *left, double *whole, double part)
{
	uint64_t share =
		*whole - part < 0.5 ? *left : (uint64_t)((double)*left * part / *whole + 0.5);
	share = MIN(share, *left);
	*left -= share;
	*whole -= part;
	return share;
}

static void pools_share(struct waits *waits)
{
	vec_for_each(&waits->groups, group) {
		struct pool *pool = &waits->pools.items[group->pool - 1];
		if (!group->sampled_ns)
			continue;
		group->count +=
			share_take(&pool->count, &pool->sampled_count, group->sampled_count);
		group->total_ns +=
			share_take(&pool->total_ns, &pool->sampled_ns, group->sampled_ns);
	}
	vec_for_each(&waits->groups, group) {
		struct pool *pool = &waits->pools.items[group->pool - 1];
		if (group->span.stack || !pool->total_ns)
			continue;
		group->count += pool->count;
		group->total_ns += pool->total_ns;
		group->max_ns = MAX(group->max_ns, pool->max_ns);
		*pool = (struct pool){ 0 };
	}
}

static const char *group_waker(const struct group *group)
{
	const struct wait_span *span = &group->span;
	switch (span->ender) {
	case ENDER_NOBODY:
		return "[still asleep]";
	case ENDER_TASK:
		return span->waker_comm[0] ? span->waker_comm : "[thread]";
	case ENDER_OTHER:
		return "[other]";
	case ENDER_INTERRUPT:
		return span->waker_comm[0] ? span->waker_comm : interrupt_names[span->interrupt];
	default:
		return "[unknown]";
	}
}

static void group_add_row(const struct waits *waits, const struct group *group, struct rows *rows)
{
	const struct wait_span *span = &group->span;
	char buffer[SYSCALL_NAME_SIZE], address[24];
	const char *futex = futex_name(waits->reader, span->futex_symbol);
	const char *file = span->file ? reader_string(waits->reader, span->file) : NULL;
	snprintf(address, sizeof(address), "%#llx", (unsigned long long)span->futex);
	bool passed_on = span->cause.tid != span->waker.tid && span->cause.stack;
	rows_add(rows, cell_number(group->total_ns), cell_number(MAX(group->count, 1)),
		 cell_number(MIN(group->max_ns, group->total_ns)), cell_number(span->task->pid),
		 cell_number(span->task->tid), cell_text(span->task->comm),
		 cell_text(span->syscall ? syscall_name(span->syscall - 1, buffer) : NULL),
		 cell_text(futex	 ? futex
			   : span->futex ? address
					 : file),
		 cell_text(futex), cell_number_if(span->futex, span->futex), cell_text(file),
		 cell_number_if(span->owner_tid, span->owner_tid), cell_text(group_waker(group)),
		 cell_number_if(span->waker.tid, span->waker.tid),
		 cell_number_if(span->cause.tid, span->cause.tid),
		 cell_number(span->ender == ENDER_NOBODY), cell_number(span->stack),
		 cell_number_if(span->waker.stack, span->waker.stack),
		 cell_number_if(span->cause.stack, span->cause.stack),
		 cell_number_if(passed_on, span->cause.stack));
}

static int group_rank(const struct group *group, uint64_t window)
{
	if (group->total_ns < window / 100)
		return 3;
	const struct wait_span *span = &group->span;
	if (span->owner_tid)
		return -1;
	bool unneeded =
		span->ender == ENDER_NOBODY || (span->ender == ENDER_INTERRUPT && span->futex);
	if (unneeded && syscall_has(span->syscall - 1, TRAIT_IDLE | TRAIT_FUTEX))
		return 2;
	return syscall_has(span->syscall - 1, TRAIT_IDLE);
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	if (a->rank != b->rank)
		return a->rank - b->rank;
	if (a->total_ns != b->total_ns)
		return a->total_ns > b->total_ns ? -1 : 1;
	return (a->pool > b->pool) - (a->pool < b->pool);
}

struct tracer_error *waits_analyse(struct tracer_reader *reader, enum waits_order order,
				   struct rows *rows)
{
	scoped(waits_deinit) struct waits waits = { .reader = reader };
	TRY(waits_walk(reader, waits_add, &waits));
	pools_share(&waits);
	uint64_t blocked = 0, stackless = 0;
	vec_for_each(&waits.groups, group) {
		blocked += group->total_ns;
		stackless += group->span.stack ? 0 : group->total_ns;
		if (order == WAITS_IDLE_LAST)
			group->rank =
				group_rank(group, reader_to_ns(reader) - reader_from_ns(reader));
	}
	vec_sort(&waits.groups, compare_groups);

	rows_init(rows, columns);
	rows_fact(rows, "blocked_ns", "Blocked", CELL_DURATION, cell_number(blocked));
	vec_for_each(&waits.groups, group)
		if (group->total_ns)
			group_add_row(&waits, group, rows);
	deadlocks_explain(&waits.deadlocks, reader, rows);
	if (stackless > blocked / 10 && order == WAITS_LONGEST_FIRST)
		rows_note(rows,
			  "%s of waiting has no stack; `record --wait-threshold` says how long a "
			  "wait must be to be sure of one.",
			  human_duration(stackless).text);
	return rows_error(rows);
}
