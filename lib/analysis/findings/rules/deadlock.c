/*
 * Threads that can never go on. Where the locks' holders are known, that is a circle of them. Where
 * they are not, it is a process in which a thread wants a lock and none is left to wake another.
 */
#include "analysis/findings/rule.h"
#include "text/safe.h"

#define THREADS_NAMED 6

/* A thread that was waiting for a lock at the end. */
struct stuck {
	uint32_t pid, tid, owner_tid;
	uint64_t since_ns;
	const char *name, *lock, *code;
	size_t visit; /* 1 + the index of the thread from which the search reached it. */
	bool reported;
};

struct deadlock {
	VEC(struct stuck) stuck;
	struct map indexes; /* Into stuck, by tid. */
	struct map hopeful; /* The pids with a thread that runs, or that something may wake. */
};

struct deadlock_thread {
	bool waits_for_ever;
};

static void deadlock_deinit(void *state)
{
	struct deadlock *deadlock = state;
	vec_deinit(&deadlock->stuck);
	map_deinit(&deadlock->indexes);
	map_deinit(&deadlock->hopeful);
}

static struct tracer_error *deadlock_wait(struct diagnosis *diagnosis, void *state, void *own,
					  const struct wait_span *span)
{
	struct deadlock *deadlock = state;
	if (span->ender != ENDER_NOBODY)
		return NULL;
	((struct deadlock_thread *)own)->waits_for_ever = span->only_threads_wake;
	struct purpose purpose = diagnosis_purpose(diagnosis, span);
	if (purpose.kind != PURPOSE_LOCK && !span->owner_tid)
		return NULL;
	if (purpose.kind != PURPOSE_LOCK)
		purpose = (struct purpose){ PURPOSE_LOCK, span->stack, "mutex", true };
	scoped(buf_deinit) struct buf lock = { 0 };
	lock_put(&lock, diagnosis->reader, purpose, span);
	struct stuck stuck = {
		.pid = span->task->pid,
		.tid = span->task->tid,
		.owner_tid = span->owner_tid ?: span->holder_tid,
		.since_ns = span->start_ns,
		.name = diagnosis_printf(diagnosis, "%s", task_name(span->task)),
		.lock = diagnosis_printf(diagnosis, "%s", text_string(&lock)),
		.code = diagnosis_code(diagnosis, purpose.callers),
	};
	struct map_entry *index = map_insert(&deadlock->indexes, stuck.tid);
	if (!index || !vec_push(&deadlock->stuck, stuck))
		return tracer_error_nomem();
	index->value = deadlock->stuck.count - 1;
	return NULL;
}

static struct tracer_error *deadlock_thread_end(struct diagnosis *diagnosis, void *state, void *own,
						const struct task *task)
{
	struct deadlock *deadlock = state;
	if (task->state == TASK_GONE || ((struct deadlock_thread *)own)->waits_for_ever)
		return NULL;
	return map_insert(&deadlock->hopeful, task->pid) ? NULL : tracer_error_nomem();
}

static struct stuck *owner_of(const struct deadlock *deadlock, const struct stuck *stuck)
{
	const struct map_entry *index = map_find(&deadlock->indexes, stuck->owner_tid);
	return index ? &deadlock->stuck.items[index->value] : NULL;
}

/* The finding for the threads that have been put into it. */
struct verdict {
	struct finding finding;
	struct buf text;
	size_t threads;
};

static void verdict_add(struct verdict *verdict, const struct diagnosis *diagnosis,
			struct stuck *stuck, const char *held)
{
	stuck->reported = true;
	verdict->finding.pid = stuck->pid;
	verdict->finding.impact_ns += diagnosis->to_ns - stuck->since_ns;
	verdict->finding.start_ns = MAX(verdict->finding.start_ns, stuck->since_ns);
	if (verdict->threads++ >= THREADS_NAMED)
		return;
	buf_printf(&verdict->text, "%s%s (tid %u) ", verdict->text.size ? "; " : "", stuck->name,
		   stuck->tid);
	if (held)
		buf_printf(&verdict->text, "holds %s and ", held);
	buf_printf(&verdict->text, "wants %s in %s", stuck->lock, stuck->code);
}

static struct tracer_error *verdict_give(struct verdict *verdict, struct diagnosis *diagnosis,
					 const char *ending)
{
	verdict->finding.kind = "deadlock";
	verdict->finding.evidence = "report waits";
	verdict->finding.explains = "lock";
	verdict->finding.fatal = true;
	if (verdict->threads > THREADS_NAMED)
		buf_printf(&verdict->text, "; and %zu more", verdict->threads - THREADS_NAMED);
	struct tracer_error *err = finding_add(diagnosis, &verdict->finding, "%s%s",
					       text_string(&verdict->text), ending);
	buf_deinit(&verdict->text);
	return err;
}

static struct tracer_error *circle_report(struct diagnosis *diagnosis, struct deadlock *deadlock,
					  struct stuck *waiter)
{
	struct verdict verdict = { 0 };
	for (struct stuck *owner; !(owner = owner_of(deadlock, waiter))->reported; waiter = owner)
		verdict_add(&verdict, diagnosis, owner, waiter->lock);
	if (!map_insert(&deadlock->hopeful, waiter->pid))
		verdict.text.failed = true;
	return verdict_give(&verdict, diagnosis, "");
}

static int stuck_compare(const void *left, const void *right)
{
	const struct stuck *a = left, *b = right;
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->tid, b->tid);
}

static struct tracer_error *deadlock_finish(struct diagnosis *diagnosis, void *state)
{
	struct deadlock *deadlock = state;
	struct stuck *all = deadlock->stuck.items;
	size_t count = deadlock->stuck.count;
	if (!all)
		return NULL;
	for (size_t visit = 1; visit <= count; visit++) {
		struct stuck *stuck = &all[visit - 1];
		for (; stuck && !stuck->visit; stuck = owner_of(deadlock, stuck))
			stuck->visit = visit;
		if (stuck && stuck->visit == visit)
			TRY(circle_report(diagnosis, deadlock, stuck));
	}
	vec_sort(&deadlock->stuck, stuck_compare);
	for (size_t i = 0; i < count;) {
		if (map_find(&deadlock->hopeful, all[i].pid)) {
			i++;
			continue;
		}
		struct verdict verdict = { 0 };
		for (uint32_t pid = all[i].pid; i < count && all[i].pid == pid; i++)
			verdict_add(&verdict, diagnosis, &all[i], NULL);
		TRY(verdict_give(
			&verdict, diagnosis,
			"; every thread of the process waits for another, with no timeout"));
	}
	return NULL;
}

static const struct rule deadlock_rule = {
	.needs = KIND_BIT(EVENT_wait),
	.state_size = sizeof(struct deadlock),
	.thread_size = sizeof(struct deadlock_thread),
	.wait = deadlock_wait,
	.thread_end = deadlock_thread_end,
	.finish = deadlock_finish,
	.deinit = deadlock_deinit,
};
REGISTER(rules, deadlock_rule);
