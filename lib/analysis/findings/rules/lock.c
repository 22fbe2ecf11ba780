/*
 * Threads that waited for a lock, and its holder. Whoever releases a lock wakes a waiter, so the
 * waker is the holder, and its stack is the code that held it.
 */
#include "analysis/code.h"
#include "analysis/cpu/samples.h"
#include "analysis/findings/costs.h"
#include "analysis/findings/holder.h"
#include "analysis/latency/deadlocks.h"
#include "analysis/latency/parked.h"
#include "analysis/latency/stack_weights.h"
#include "syscall/table.h"
#include "text/safe.h"
#include "text/units.h"

#define TITLED_WAIT_NS (100 * MSEC)
#define STUCK_NS (250 * MSEC)

struct lock_thread {
	struct recent_activity recent;
	/* Its last wait for a lock. In a queue, it hands on the delay of the thread before it. */
	uint64_t lock_key, lock_end_ns;
	struct holder lock_holder;
	bool serves; /* It has answered a request. */
	/* Its longest wait for another thread, in the request that it is serving. */
	struct wait_span handover;
	struct holder handover_holder;
	bool handover_is_lock; /* Else the other thread was working for this one. */
};

struct lock {
	struct cost waited;
	const char *name;
	bool is_result;
	uint64_t group; /* Locks with the same are one finding, such as those of a table's rows. */
	size_t merged;	/* How many more it stands for. */
	uint32_t stuck; /* Threads that were still waiting at the end. */
	uint64_t unfinished_ns; /* How long they had waited. */
	uint32_t owner_tid;	/* Its holder then, if known. */
	uint64_t owned_futex;
	struct map holders; /* Waiting time by the index of a holder in struct locks. */
};

struct locks {
	struct map indexes;
	VEC(struct lock) all;
	struct intern holder_keys;
	VEC(struct holder) holders; /* By id - 1. */
	struct map survivors; /* The id of each thread that outlived the trace, as a holder. */
	/* The futex of each that still waited then; 0 if it woke before its stack was taken. */
	struct map awaited;
};

static const struct rule lock_rule;
static const char result[] = "result from another thread";

static void locks_deinit(void *state)
{
	struct locks *locks = state;
	vec_for_each(&locks->all, lock) {
		cost_deinit(&lock->waited);
		map_deinit(&lock->holders);
	}
	vec_deinit(&locks->all);
	vec_deinit(&locks->holders);
	intern_deinit(&locks->holder_keys);
	map_deinit(&locks->indexes);
	map_deinit(&locks->survivors);
	map_deinit(&locks->awaited);
}

static struct tracer_error *lock_sample(struct diagnosis *diagnosis, void *state, void *own,
					const struct tracer_event *event)
{
	struct lock_thread *thread = own;
	if (thread &&
	    sample_event_is_clock(reader_string(diagnosis->reader, (uint32_t)event->sample.event)))
		thread->recent.sample = (struct activity){ event->time, event->time,
							   (uint32_t)event->sample.stack };
	return NULL;
}

static struct holder holder_find(struct diagnosis *diagnosis, uint64_t key,
				 const struct wait_span *span)
{
	const struct lock_thread *waker = diagnosis_thread(diagnosis, &lock_rule, span->waker.tid);
	const struct task *task = model_task(reader_model(diagnosis->reader), span->waker.tid);
	uint64_t middle = span->start_ns + (span->end_ns - span->start_ns) / 2;
	if (span->ender != ENDER_TASK)
		return (struct holder){ 0 };
	uint64_t taken_ns = waker && key && waker->lock_key == key ? waker->lock_end_ns : 0;
	if (taken_ns > middle)
		return waker->lock_holder;
	/* A title, such as Postgres's "idle in transaction", was read at some other moment. */
	bool is_brief = span->end_ns - span->start_ns < TITLED_WAIT_NS;
	return (struct holder){
		.pid = task ? task->pid : 0,
		.tid = span->waker.tid,
		.name = diagnosis_printf(diagnosis, "%s",
					 !task	    ? span->waker_comm
					 : is_brief ? task_program(task)
						    : task_name(task)),
		.stack = span->waker.stack,
		.activity =
			waker ? activity_during(&waker->recent, span, MAX(span->start_ns, taken_ns))
			      : (struct activity){ 0 },
	};
}

/* Holders that would be described alike get one id. 0 without memory. */
static uint32_t holder_keep(struct locks *locks, const struct tracer_reader *reader,
			    struct holder holder)
{
	uint64_t key[] = { (uintptr_t)holder.name, holder.stack, holder.activity.blocked,
			   holder.activity.syscall,
			   code_telling_identity(reader, holder.activity.stack ?: holder.stack) };
	uint32_t id = intern_add(&locks->holder_keys, key, sizeof(key));
	if (!id || !vec_ensure(&locks->holders, id))
		return 0;
	struct holder *kept = &locks->holders.items[id - 1];
	if (kept->name && kept->tid != holder.tid)
		holder.tid = 0;
	holder.in_many_processes =
		kept->in_many_processes || (kept->name && kept->pid != holder.pid);
	*kept = holder;
	return id;
}

static uint64_t code_key(const struct tracer_reader *reader, struct purpose purpose)
{
	return hash_number(code_telling_identity(reader, purpose.callers)) ^
	       (uintptr_t)purpose.noun;
}

static struct lock *lock_get(struct diagnosis *diagnosis, struct locks *locks, uint64_t key,
			     struct purpose purpose, const struct wait_span *span)
{
	struct map_entry *index = map_insert(&locks->indexes, key);
	if (!index)
		return NULL;
	if (index->value)
		return &locks->all.items[index->value - 1];
	scoped(buf_deinit) struct buf name = { 0 };
	lock_put(&name, diagnosis->reader, purpose, span);
	bool is_global = purpose.futex_is_lock && !span->on_monitor &&
			 futex_name(diagnosis->reader, span->futex_symbol);
	struct lock lock = { .name = diagnosis_printf(diagnosis, "%s", text_string(&name)) };
	lock.is_result = purpose.noun == result;
	lock.group = is_global ? (uintptr_t)lock.name : code_key(diagnosis->reader, purpose);
	if (!vec_push(&locks->all, lock))
		return NULL;
	index->value = locks->all.count;
	return &locks->all.items[index->value - 1];
}

static uint64_t lock_key(const struct tracer_reader *reader, struct purpose purpose,
			 const struct wait_span *span)
{
	return purpose.futex_is_lock && span->futex
		       ? hash_number(span->futex) ^ span->task->process->index
		       : code_key(reader, purpose);
}

static struct tracer_error *lock_charge(struct diagnosis *diagnosis, struct locks *locks,
					struct purpose purpose, const struct wait_span *span,
					struct holder holder, const struct request_span *request)
{
	uint64_t key = lock_key(diagnosis->reader, purpose, span);
	struct lock *lock = lock_get(diagnosis, locks, key, purpose, span);
	uint32_t id = lock && holder.name ? holder_keep(locks, diagnosis->reader, holder) : 0;
	if (!lock ||
	    (holder.name && !(id && stack_weights_add(&lock->holders, id, span->weight_ns))))
		return tracer_error_nomem();
	if (span->ender == ENDER_NOBODY) {
		lock->stuck += span->end_ns - span->start_ns >= STUCK_NS;
		lock->unfinished_ns += span->weight_ns;
		if (span->owner_tid || span->holder_tid) {
			lock->owner_tid = span->owner_tid ?: span->holder_tid;
			lock->owned_futex = span->futex;
		}
	}
	TRY(cost_add(&lock->waited, span->task, span->start_ns, span->end_ns, span->weight_ns,
		     purpose.callers));
	cost_note_request(&lock->waited, span->end_ns - span->start_ns, request);
	return NULL;
}

/*
 * Databases and pools build their locks from condition variables, on which idle threads wait too.
 * So such a wait counts only once its thread has answered the request that it was serving.
 */
static void handover_note(struct diagnosis *diagnosis, struct lock_thread *thread,
			  const struct wait_span *span)
{
	const struct lock_thread *waker = diagnosis_thread(diagnosis, &lock_rule, span->waker.tid);
	const struct request_span *owed =
		diagnosis_request(diagnosis, span->task->tid, ROLE_SERVER);
	if (!span->futex || span->claimed || !span->waker_followed || !owed ||
	    !strcmp(span->waker_comm, "VM Thread") ||
	    stack_is_parked(diagnosis->reader, span->stack))
		return;
	/* A waiter that loses the race waits again, in the same place. */
	struct wait_span *kept = &thread->handover;
	bool is_current = kept->weight_ns && kept->start_ns >= owed->start_ns;
	bool again = is_current && kept->stack == span->stack;
	if (is_current && !again && span->weight_ns <= kept->weight_ns)
		return;
	struct wait_span before = *kept;
	*kept = *span;
	if (again) {
		kept->start_ns = before.start_ns;
		kept->weight_ns += before.weight_ns;
	}
	thread->handover_holder = holder_find(diagnosis, 0, span);
	/* A thread that has ended since served one connection. */
	thread->handover_is_lock = !waker || waker->serves ||
				   diagnosis_request(diagnosis, span->waker.tid, ROLE_SERVER);
}

static struct tracer_error *lock_request(struct diagnosis *diagnosis, void *state,
					 const struct request_span *request)
{
	struct lock_thread *thread = diagnosis_thread(diagnosis, &lock_rule, request->tid);
	if (!thread || request->role != ROLE_SERVER || request->unanswered)
		return NULL;
	struct wait_span span = thread->handover;
	thread->handover.weight_ns = 0;
	thread->serves = true;
	if (request->end_tid != request->tid || span.start_ns < request->start_ns ||
	    span.weight_ns <= request_duration(request) / 2)
		return NULL;
	struct purpose purpose = { PURPOSE_LOCK, span.stack,
				   thread->handover_is_lock ? "lock" : result };
	return lock_charge(diagnosis, state, purpose, &span, thread->handover_holder, request);
}

static struct tracer_error *lock_wait(struct diagnosis *diagnosis, void *state, void *own,
				      const struct wait_span *span)
{
	struct locks *locks = state;
	struct lock_thread *thread = own;
	if (span->ender == ENDER_NOBODY && (span->futex || !span->stack)) {
		struct map_entry *awaited = map_insert(&locks->awaited, span->task->tid);
		if (!awaited)
			return tracer_error_nomem();
		awaited->value = span->futex;
	}
	if (!span->weight_ns)
		return NULL;
	struct purpose purpose = diagnosis_purpose(diagnosis, span);
	if (span->claimed || purpose.kind != PURPOSE_LOCK) {
		activity_note_wait(&thread->recent, span, purpose);
		if (purpose.kind == PURPOSE_OTHER && !span->sampled)
			handover_note(diagnosis, thread, span);
		return NULL;
	}
	thread->lock_key = lock_key(diagnosis->reader, purpose, span);
	thread->lock_holder = holder_find(diagnosis, thread->lock_key, span);
	thread->lock_end_ns = span->end_ns;
	if (thread->lock_holder.pid == span->task->pid && holder_is_idle(&thread->lock_holder))
		return NULL;
	return lock_charge(diagnosis, locks, purpose, span, thread->lock_holder,
			   diagnosis_request(diagnosis, span->task->tid, ROLE_SERVER));
}

static struct tracer_error *lock_thread_end(struct diagnosis *diagnosis, void *state, void *own,
					    const struct task *task)
{
	struct locks *locks = state;
	const struct lock_thread *thread = own;
	if (task->state == TASK_GONE)
		return NULL;
	struct holder holder = {
		.pid = task->pid,
		.tid = task->tid,
		.name = diagnosis_printf(diagnosis, "%s", task_name(task)),
		.activity = activity_last(&thread->recent),
	};
	/* It was woken too late to tell where it had waited, which may be at the very lock. */
	const struct activity *last = &holder.activity;
	if (!last->stack && last->syscall && syscall_has(last->syscall - 1, TRAIT_FUTEX))
		return NULL;
	struct map_entry *entry = map_insert(&locks->survivors, task->tid);
	uint32_t id = intern_add(&locks->holder_keys, &task->tid, sizeof(task->tid));
	if (!entry || !id || !vec_ensure(&locks->holders, id))
		return tracer_error_nomem();
	locks->holders.items[(entry->value = id) - 1] = holder;
	return NULL;
}

/* The owner is read a moment after the end, by when one of the waiters may have got the lock. */
static const struct map_entry *last_holder_find(const struct locks *locks, const struct lock *lock)
{
	const struct map_entry *awaited = map_find(&locks->awaited, lock->owner_tid);
	if (awaited && (!awaited->value || awaited->value == lock->owned_futex))
		return NULL;
	return map_find(&locks->survivors, lock->owner_tid);
}

static struct tracer_error *lock_report(struct diagnosis *diagnosis, const struct locks *locks,
					const struct lock *lock)
{
	struct map_entry usual = { 0 };
	map_for_each(&lock->holders, entry)
		if (entry->value > usual.value)
			usual = *entry;
	const struct map_entry *last = last_holder_find(locks, lock);
	bool holds_on = last && usual.value < MIN(lock->unfinished_ns, lock->waited.total_ns / 2);
	uint64_t id = holds_on ? last->value : usual.key;
	const struct holder *holder = id ? &locks->holders.items[id - 1] : NULL;

	struct finding finding = finding_of_cost("lock", "report waits --by cause", &lock->waited);
	finding.tid = 0; /* The holder is part of the evidence. */
	finding.pid = holder && (holder->pid != finding.pid || holder->in_many_processes)
			      ? 0
			      : finding.pid;
	finding.explains = "sleep";
	finding.is_effect = lock->is_result;
	return finding_add(
		diagnosis, &finding, "%s waited %s for %s%s in %s%s%s%s",
		cost_who(diagnosis, &lock->waited), cost_time(diagnosis, &lock->waited), lock->name,
		lock->merged ? diagnosis_printf(diagnosis, " and %zu like it", lock->merged) : "",
		cost_code(diagnosis, &lock->waited), cost_serving(diagnosis, &lock->waited),
		lock->stuck ? diagnosis_printf(diagnosis, " (%u still waiting)", lock->stuck) : "",
		holder ? holder_describe(diagnosis, holder,
					 lock->is_result ? "gave"
					 : holds_on	 ? "holds"
							 : "held")
		       : "");
}

static int lock_compare(const void *left, const void *right)
{
	const struct lock *a = left, *b = right;
	return a->group != b->group ? COMPARE(a->group, b->group)
				    : COMPARE(b->waited.total_ns, a->waited.total_ns);
}

static struct tracer_error *lock_merge(struct lock *lock, const struct lock *other)
{
	lock->merged += lock->name != other->name;
	lock->stuck += other->stuck;
	lock->unfinished_ns += other->unfinished_ns;
	map_for_each(&other->holders, entry)
		if (!stack_weights_add(&lock->holders, (uint32_t)entry->key, entry->value))
			return tracer_error_nomem();
	return cost_merge(&lock->waited, &other->waited);
}

static struct tracer_error *lock_finish(struct diagnosis *diagnosis, void *state)
{
	struct locks *locks = state;
	struct lock *all = locks->all.items;
	if (!all)
		return NULL;
	vec_sort(&locks->all, lock_compare);
	for (size_t first = 0, next; first < locks->all.count; first = next) {
		for (next = first + 1;
		     next < locks->all.count && all[next].group == all[first].group; next++)
			TRY(lock_merge(&all[first], &all[next]));
		TRY(lock_report(diagnosis, locks, &all[first]));
	}
	return NULL;
}

static const struct rule lock_rule = {
	.needs = KIND_BIT(EVENT_wait),
	.state_size = sizeof(struct locks),
	.thread_size = sizeof(struct lock_thread),
	.kinds = KIND_BIT(EVENT_sample),
	.unfiltered = true,
	.event = lock_sample,
	.wait = lock_wait,
	.request = lock_request,
	.thread_end = lock_thread_end,
	.finish = lock_finish,
	.deinit = locks_deinit,
};
REGISTER(rules, lock_rule);
