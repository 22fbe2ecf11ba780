/*
 * Goroutines and coroutines that waited for a lock, or slept in a request. They hold no thread
 * meanwhile, so the lists of tasks stand in as samples. Such a lock does not record its holder. But
 * that is a task that is not waiting for it, inside a function that takes or releases it, and best
 * on a line between the two.
 */
#include <fnmatch.h>
#include <inttypes.h>

#include "analysis/code.h"
#include "analysis/findings/costs.h"
#include "analysis/latency/stack_weights.h"
#include "syscall/table.h"
#include "text/units.h"

/* Fewer sightings are chance: a busy program's lock has a waiter now and then. */
#define LEAST_LISTS 2
#define SUSPECTS_NAMED 3

/* The members of a waiting cost's user[]. */
enum {
	MOST_WAITERS,
	LISTS,
	LAST_LIST_NS,
	BUSIEST_NS, /* When the most were waiting. */
	NOUN,	    /* Of the lock; 0 for a sleep. */
};

static const char channel[] = "channel", http_connection[] = "connection of the HTTP client";
static const char *const awaits_connection[] = { "net/http.(*Transport).getConn", NULL };
static const char *const dials[] = { "net/http.(*Transport).dialConnFor", NULL };
static const char *const handlers[] = {
	"net/http.serverHandler.ServeHTTP",
	"google.golang.org/grpc.(*",
	NULL,
};

struct task_waits {
	struct costs waited; /* By process and by the function that takes the lock. */
	struct costs others; /* The tasks that did not wait, by process and state. */
	struct map lockers;  /* A set: the functions that were seen to take or release a lock. */
	struct map answered; /* By pid: how long its requests were blocked before their responses
				began. */
	struct map first_writes; /* By socket: the time of the first since it was last read. */
	struct map list_times, previous_times; /* By pid. */
};

static void task_waits_deinit(void *state)
{
	struct task_waits *waits = state;
	costs_deinit(&waits->waited);
	costs_deinit(&waits->others);
	map_deinit(&waits->lockers);
	map_deinit(&waits->answered);
	map_deinit(&waits->first_writes);
	map_deinit(&waits->list_times);
	map_deinit(&waits->previous_times);
}

static struct tracer_error *task_waits_list(struct diagnosis *diagnosis, struct task_waits *waits,
					    const struct tracer_event *event)
{
	const struct event_tasks *tasks = &event->tasks;
	struct map_entry *latest = map_insert(&waits->list_times, event->pid);
	struct map_entry *previous = map_insert(&waits->previous_times, event->pid);
	if (!latest || !previous || !event->task)
		return event->task ? tracer_error_nomem() : NULL;
	if (latest->value != event->time) {
		previous->value = latest->value ?: MAX(diagnosis->from_ns, event->task->start_ns);
		latest->value = event->time;
	}
	uint64_t start = MIN(previous->value, event->time);
	struct purpose purpose =
		diagnosis_purpose(diagnosis, &(struct wait_span){ .stack = (uint32_t)tasks->stack,
								  .in_request = true });
	bool in_handler = stack_match(diagnosis->reader, purpose.callers, handlers) >= 0;
	/* Go's semaphores and pools are channels. */
	const char *doing = reader_string(diagnosis->reader, (uint32_t)tasks->state);
	if (in_handler && purpose.kind == PURPOSE_OTHER &&
	    !strncmp(doing, "chan ", strlen("chan ")))
		purpose = (struct purpose){ PURPOSE_LOCK, purpose.callers, channel };
	if (stack_match(diagnosis->reader, purpose.callers, awaits_connection) >= 0)
		purpose = (struct purpose){ PURPOSE_LOCK, purpose.callers, http_connection };
	bool held_up =
		purpose.kind == PURPOSE_LOCK || (purpose.kind == PURPOSE_SLEEP && in_handler);
	uint64_t function = code_telling_identity(diagnosis->reader, purpose.callers);
	struct cost *cost = held_up ? costs_get(&waits->waited,
						hash_number(function + purpose.kind) ^ event->pid)
				    : costs_get(&waits->others, tasks->state << 32 | event->pid);
	if (!cost || (purpose.noun && !map_insert(&waits->lockers, function)))
		return tracer_error_nomem();
	if (tasks->count > cost->user[MOST_WAITERS])
		cost->user[BUSIEST_NS] = event->time;
	cost->user[MOST_WAITERS] = MAX(cost->user[MOST_WAITERS], tasks->count);
	cost->user[LISTS] += cost->user[LAST_LIST_NS] != event->time;
	cost->user[LAST_LIST_NS] = event->time;
	cost->user[NOUN] = (uintptr_t)purpose.noun;
	return cost_add(cost, event->task, start, event->time,
			(event->time - start) * (held_up ? tasks->count : 1), purpose.callers);
}

static struct tracer_error *task_waits_event(struct diagnosis *diagnosis, void *state, void *thread,
					     const struct tracer_event *event)
{
	struct task_waits *waits = state;
	const struct event_syscall *call = &event->syscall;
	if (event->kind == EVENT_tasks)
		return task_waits_list(diagnosis, waits, event);
	if (!call->goroutine || !call->file || call->ret <= 0)
		return NULL;
	if (!syscall_has((uint32_t)call->nr, TRAIT_WRITES)) {
		map_remove(&waits->first_writes, call->file);
		return NULL;
	}
	struct map_entry *first = map_insert(&waits->first_writes, call->file);
	if (first && !first->value)
		first->value = event->time;
	return first ? NULL : tracer_error_nomem();
}

/* Handing a lock to a goroutine wakes a thread for it. */
static struct tracer_error *task_waits_wait(struct diagnosis *diagnosis, void *state, void *thread,
					    const struct wait_span *span)
{
	struct task_waits *waits = state;
	code_for_each(diagnosis->reader, span->waker.stack, code) {
		const char *name = code_function(diagnosis->reader, code);
		if (fnmatch("sync.(*Mutex).*Unlock", name, 0))
			continue;
		if (!map_insert(&waits->lockers,
				code_telling_identity(diagnosis->reader, span->waker.stack)))
			return tracer_error_nomem();
		break;
	}
	return NULL;
}

static struct tracer_error *task_waits_request(struct diagnosis *diagnosis, void *state,
					       const struct request_span *request)
{
	struct task_waits *waits = state;
	if (request->role != ROLE_SERVER || request->unanswered ||
	    request->outcome == OUTCOME_ABORTED)
		return NULL;
	struct map_entry *answered = map_insert(&waits->answered, request->pid);
	const struct map_entry *first = map_find(&waits->first_writes, request->socket);
	uint64_t until = first && first->value > request->seen_ns ? first->value : request->end_ns;
	if (answered)
		answered->value += MIN(request->blocked_ns, until - request->start_ns);
	return answered ? NULL : tracer_error_nomem();
}

/* A handler that streams events sleeps or waits on a channel for good, and holds nobody up. */
static bool is_streaming(const struct task_waits *waits, const struct cost *cost)
{
	const char *noun = (const char *)cost->user[NOUN];
	const struct map_entry *answered = map_find(&waits->answered, cost->pid);
	return (!noun || noun == channel) && (!answered || answered->value < cost->total_ns / 4);
}

/* Those that want a new connection wait in the same place as those at the pool's limit. */
static bool is_dialling(const struct diagnosis *diagnosis, const struct task_waits *waits,
			const struct cost *waited)
{
	uint64_t dialling_ns = 0;
	costs_for_each(&waits->others, other) {
		map_for_each(&other->stacks, entry)
			if (other->pid == waited->pid &&
			    stack_match(diagnosis->reader, (uint32_t)entry->key, dials) >= 0)
				dialling_ns += entry->value;
	}
	return 2 * dialling_ns >= waited->total_ns / MAX(waited->user[MOST_WAITERS], 1);
}

/* The length of "main.(*Cache)." in a method's name, or 0. */
static size_t receiver_size(const char *name)
{
	const char *end = strstr(name, ").");
	return end ? (size_t)(end - name) + strlen(").") : 0;
}

/* The length of "example.com/shop." in a function's name. */
static size_t package_size(const char *name)
{
	const char *slash = memrchr(name, '/', strcspn(name, "([")) ?: name;
	return (size_t)(slash - name) + strcspn(slash, ".") + 1;
}

/* Why a task may hold the lock. The higher, the surer. */
enum sign {
	SIGN_SAME_PACKAGE = 1, /* As the waiter. Only with SIGN_HOLDS_MUTEX. */
	SIGN_SAME_TYPE = 2,    /* It is in a method of the waiter's type. */
	SIGN_LOCKER = 4, /* In a function that was seen to wait for a lock, or hand one over. */
	SIGN_HOLDS_MUTEX = 8, /* Which one is not known. */
};

struct suspect {
	unsigned signs;
	uint64_t seen_ns;
	const char *code, *state; /* Equal texts are equal pointers. */
};

typedef VEC(struct suspect) suspect_list;

static unsigned signs_find(const struct task_waits *waits, const struct tracer_reader *reader,
			   uint32_t stack, const char *waiter, bool is_mutex)
{
	size_t receiver = receiver_size(waiter), package = package_size(waiter);
	unsigned most = 0;
	code_for_each(reader, stack, code) {
		const char *name = code_function(reader, code);
		unsigned signs = map_find(&waits->lockers, code_identity(code)) ? SIGN_LOCKER : 0;
		if (receiver && !strncmp(name, waiter, receiver))
			signs |= SIGN_SAME_TYPE;
		bool is_near = !strncmp(name, waiter, package);
		if (is_mutex && code.frame->flags & FRAME_HOLDS_MUTEX &&
		    code.name_index + 1 == code.frame->name_count &&
		    (is_near || code_origin(reader, code) == CODE_PROGRAM))
			signs |= SIGN_HOLDS_MUTEX | (is_near ? SIGN_SAME_PACKAGE : 0);
		most = MAX(most, signs);
	}
	return most;
}

static int suspect_compare(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;
	return COMPARE(b->signs, a->signs) ?: COMPARE(b->seen_ns, a->seen_ns) ?: strcmp(a->code, b->code);
}

/* Adds the tasks of `other`. If they are held up too, only holding a mutex tells of them. */
static void suspects_add(struct diagnosis *diagnosis, const struct task_waits *waits,
			 const struct cost *waited, const struct cost *other, const char *state,
			 bool are_held_up, suspect_list *list)
{
	const struct tracer_reader *reader = diagnosis->reader;
	struct code waiter = code_telling(reader, cost_stack(diagnosis, waited));
	bool is_mutex = !strcmp((const char *)waited->user[NOUN], "mutex");
	if (!waiter.stack || other == waited || other->pid != waited->pid)
		return;
	map_for_each(&other->stacks, entry) {
		uint32_t stack = (uint32_t)entry->key;
		unsigned signs =
			signs_find(waits, reader, stack, code_function(reader, waiter), is_mutex);
		if (are_held_up && other->user[NOUN])
			signs &= ~SIGN_LOCKER;
		if (!signs || (are_held_up && !(signs & SIGN_HOLDS_MUTEX)))
			continue;
		struct suspect found = { signs, entry->value, diagnosis_code(diagnosis, stack),
					 state };
		struct suspect *same = NULL;
		vec_for_each(list, known)
			same = known->code == found.code ? known : same;
		if (!same)
			(void)vec_push(list, found);
		else if (suspect_compare(&found, same) < 0)
			*same = found;
	}
}

/* One task is called the holder only if it is the one that was seen at a lock that is contended. */
static const char *holder_describe(struct diagnosis *diagnosis, const struct task_waits *waits,
				   const struct cost *waited)
{
	scoped_vec suspect_list list = { 0 };
	costs_for_each(&waits->others, other) {
		const char *state = reader_string(diagnosis->reader, (uint32_t)(other->key >> 32));
		if (strcmp(state, "sync.Cond.Wait") != 0) /* That lets go of its lock. */
			suspects_add(diagnosis, waits, waited, other, state, false, &list);
	}
	costs_for_each(&waits->waited, other)
		suspects_add(diagnosis, waits, waited, other,
			     other->user[NOUN] ? "waiting too" : "sleep", true, &list);
	if (!list.count)
		return "";
	vec_sort(&list, suspect_compare);
	const struct suspect *first = list.items;
	size_t count = 1;
	while (count < list.count && !((first[count].signs ^ first->signs) & SIGN_HOLDS_MUTEX))
		count++;
	if (first->signs & SIGN_LOCKER && (count == 1 || !(first[1].signs & SIGN_LOCKER)))
		return diagnosis_printf(diagnosis, "; its holder seems to be in %s (%s)",
					first->code, first->state);
	const char *text = !(first->signs & SIGN_HOLDS_MUTEX) ? "; its holder may be"
			   : count == 1			      ? "; it may be the one that is held"
					: "; it may be one of those that are held";
	for (size_t i = 0; i < MIN(count, SUSPECTS_NAMED); i++)
		text = diagnosis_printf(diagnosis, "%s%s in %s (%s)", text, i ? ", or" : "",
					first[i].code, first[i].state);
	return count > SUSPECTS_NAMED ? diagnosis_printf(diagnosis, "%s, or in %zu other places",
							 text, count - SUSPECTS_NAMED)
				      : text;
}

static struct tracer_error *task_waits_finish(struct diagnosis *diagnosis, void *state)
{
	struct task_waits *waits = state;
	costs_for_each(&waits->waited, cost) {
		if (cost->user[LISTS] < LEAST_LISTS || is_streaming(waits, cost))
			continue;
		const char *noun = (const char *)cost->user[NOUN];
		if (noun == http_connection && is_dialling(diagnosis, waits, cost))
			continue;
		uint64_t at_us = howmany(
			cost->user[BUSIEST_NS] - tracer_reader_start_ns(diagnosis->reader), USEC);
		const char *evidence =
			diagnosis_printf(diagnosis, "report tasks --to %" PRIu64 "us", at_us + 1);
		const char *most = diagnosis_printf(diagnosis, ", up to %s at once,",
						    human_count(cost->user[MOST_WAITERS]).text);
		struct finding finding = finding_of_cost(noun ? "lock" : "sleep", evidence, cost);
		finding.is_effect = noun == channel;
		finding.tid = 0;
		finding.longest_ns = 0; /* One sighting does not say how long a wait was. */
		finding.explains = noun && noun != channel ? "sleep" : NULL;
		TRY(finding_add(
			diagnosis, &finding, "tasks of %s (pid %u)%s %s about %s%s%s in %s%s",
			cost_process(diagnosis, cost), cost->pid,
			cost->user[MOST_WAITERS] > 1 ? most : "", noun ? "waited" : "slept",
			human_duration(cost->total_ns).text, noun ? " for a " : "", noun ?: "",
			cost_code(diagnosis, cost),
			noun && noun != http_connection ? holder_describe(diagnosis, waits, cost)
							: ""));
	}
	return NULL;
}

static const struct rule task_waits_rule = {
	.needs = KIND_BIT(EVENT_tasks),
	.state_size = sizeof(struct task_waits),
	.kinds = KIND_BIT(EVENT_tasks) | KIND_BIT(EVENT_syscall),
	.event = task_waits_event,
	.wait = task_waits_wait,
	.request = task_waits_request,
	.finish = task_waits_finish,
	.deinit = task_waits_deinit,
};
REGISTER(rules, task_waits_rule);
