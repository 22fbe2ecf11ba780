/*
 * One call that fails in the same way again and again, while its thread gets no further.
 *
 * Most errors are ordinary answers, such as EAGAIN or ENOENT. They count only if the thread spins
 * on them: it tries again at once, and moves no data in between. An error that says that something
 * is down or used up counts with the pauses between the attempts too, and whatever the thread logs,
 * until it takes new work from a socket or sends on a TCP one.
 */
#include "analysis/findings/costs.h"
#include "syscall/decode.h"
#include "syscall/table.h"
#include "text/safe.h"
#include "text/units.h"

#define SPIN_LEAST_FAILURES 1000
#define SPIN_GAP_NS (100 * USEC)
#define OUTAGE_LEAST_FAILURES 5
/* With longer pauses it is a patient poll, not work that is held up. */
#define OUTAGE_GAP_NS (750 * MSEC)
#define STREAK_SLOTS 1024
#define OBJECT_SIZE 256
#define FIRST_RESTART_CODE 512

/* What a cost's user fields hold. */
enum {
	FAILURE_COUNT,
	FROM_TCP,
};

struct failure {
	const char *call;
	int error;
	bool outage;
	bool from_tcp; /* No system call's result shows it. */
	uint64_t start_ns;
	char object[OBJECT_SIZE]; /* The path, the address or the file. */
};

/* Failures in a row. Those that collide in the table of streaks end each other's. */
struct streak {
	uint64_t key;
	uint64_t count, last_ns;
	uint64_t unclaimed_count, unclaimed_ns, unclaimed_since; /* Not yet added to a cost. */
};

struct retry_thread {
	uint64_t moved_data_ns, took_work_ns, outage_ns; /* When it last did, or met one. */
	uint32_t stack; /* The latest, if since its last failure. */
};

struct retries {
	struct streak streaks[STREAK_SLOTS];
	struct intern texts; /* Their ids are the keys of the costs. */
	struct costs costs;
};

static const struct rule retry_rule;

static void retries_deinit(void *state)
{
	intern_deinit(&((struct retries *)state)->texts);
	costs_deinit(&((struct retries *)state)->costs);
}

static bool is_outage(const char *call, int error)
{
	switch (error) {
	case ECONNREFUSED:
	case EHOSTUNREACH:
	case ENETUNREACH:
	case EADDRINUSE:
	case EADDRNOTAVAIL:
	case EMFILE:
	case ENFILE:
	case ENOSPC:
	case EDQUOT:
	case EIO:
		return true;
	case EEXIST: /* A lock file. */
		return !strncmp(call, "open", strlen("open"));
	default:
		return false;
	}
}

static uint64_t failure_key(const struct failure *failure, uint32_t owner)
{
	uint64_t key = hash_number((uint64_t)owner << 32 | (uint32_t)failure->error);
	for (const char *const *text =
		     (const char *const[]){ failure->call, failure->object, NULL };
	     *text; text++)
		for (const char *at = *text; *at; at++)
			key = key * 31 + (unsigned char)*at;
	return hash_number(key);
}

static struct tracer_error *streak_claim(struct retries *retries, struct streak *streak,
					 const struct failure *failure, const struct task *task,
					 uint32_t stack)
{
	scoped(buf_deinit) struct buf text = { 0 };
	buf_printf(&text, "%s%s%s failed with %s", failure->call, failure->object[0] ? " on " : "",
		   failure->object, errno_name(failure->error) ?: "an unknown error");
	uint32_t id = text.failed ? 0 : intern_add(&retries->texts, text.data, text.size);
	struct cost *cost = id ? costs_get(&retries->costs, id) : NULL;
	if (!cost)
		return tracer_error_nomem();
	cost->user[FAILURE_COUNT] += streak->unclaimed_count;
	cost->user[FROM_TCP] = failure->from_tcp;
	uint64_t weight = streak->unclaimed_ns;
	streak->unclaimed_count = streak->unclaimed_ns = 0;
	return cost_add(cost, task, streak->unclaimed_since, streak->last_ns, weight, stack);
}

static struct tracer_error *failure_add(struct retries *retries, struct retry_thread *thread,
					const struct task *task, const struct failure *failure,
					uint64_t time)
{
	/* A goroutine may make each attempt on another thread. */
	uint64_t key = failure_key(failure, failure->outage ? task->pid : task->tid);
	struct streak *streak = &retries->streaks[key % STREAK_SLOTS];
	uint64_t progress = failure->outage ? thread->took_work_ns : thread->moved_data_ns;
	uint64_t gap = failure->start_ns - MIN(streak->last_ns, failure->start_ns);
	if (streak->key != key || progress > streak->last_ns || gap > OUTAGE_GAP_NS)
		*streak = (struct streak){ key, .last_ns = failure->start_ns };
	uint64_t since = streak->last_ns;
	streak->last_ns = time;
	/* A thread that meets several outages gives each moment to the one that it tries next. */
	if (failure->outage) {
		since = MIN(MAX(since, thread->outage_ns), time);
		thread->outage_ns = time;
	}
	/* A call that blocked before it failed has timed out, which is no spinning. */
	if (!failure->outage && time - since > SPIN_GAP_NS)
		return NULL;
	if (!streak->unclaimed_count++)
		streak->unclaimed_since = since;
	streak->unclaimed_ns += time - since;
	if (++streak->count < (failure->outage ? OUTAGE_LEAST_FAILURES : SPIN_LEAST_FAILURES))
		return NULL;
	uint32_t stack = thread->stack;
	thread->stack = 0;
	return streak_claim(retries, streak, failure, task, stack);
}

static bool is_tcp(const char *file)
{
	return !strncmp(file, "TCP", strlen("TCP"));
}

static bool is_udp(const char *file)
{
	return !strncmp(file, "UDP", strlen("UDP"));
}

static bool is_socket(const char *file)
{
	return is_tcp(file) || is_udp(file) || !strncmp(file, "UNIX", strlen("UNIX"));
}

static void success_note(struct retry_thread *thread, const struct syscall_info *info,
			 const char *file, const struct tracer_event *event)
{
	bool moved = info->traits & (TRAIT_READS | TRAIT_WRITES) && event->syscall.ret;
	bool opened = info->traits & TRAIT_NEW_FD;
	if (moved || opened || info->path_arg >= 0)
		thread->moved_data_ns = event->time;
	if (((opened || (moved && info->traits & TRAIT_READS)) && is_socket(file)) ||
	    (moved && is_tcp(file)))
		thread->took_work_ns = event->time;
}

static struct tracer_error *call_event(struct diagnosis *diagnosis, struct retries *retries,
				       struct retry_thread *thread,
				       const struct tracer_event *event)
{
	const struct event_syscall *call = &event->syscall;
	const struct syscall_info *info = syscall_info((uint32_t)call->nr);
	if (!info || call->flags & ~(uint64_t)SYSCALL_FOLLOWS_THINNED)
		return NULL;
	const char *file = reader_string(diagnosis->reader, (uint32_t)call->file);
	if (!syscall_failed(call->ret)) {
		success_note(thread, info, file, event);
		return NULL;
	}
	int error = (int)-call->ret;
	bool connects = !strcmp(info->name, "connect");
	/* Contended futexes fail all the time, and a resolver connects UDP sockets to find routes.
	 */
	if (error >= FIRST_RESTART_CODE || info->traits & TRAIT_FUTEX || (connects && is_udp(file)))
		return NULL;
	/* TCP's own event tells of these. */
	if (connects && error == ECONNREFUSED && is_tcp(file) &&
	    diagnosis->kinds & KIND_BIT(EVENT_tcp_retry))
		return NULL;

	struct failure failure = { info->name, error, is_outage(info->name, error), false,
				   event->time - MIN(call->duration_ns, event->time) };
	scoped(buf_deinit) struct buf address = { 0 };
	if (connects || !strcmp(info->name, "bind"))
		socket_address_put(&address, event_bytes(event, call->detail));
	bytes_to_string(address.size	       ? buf_bytes(&address)
			: (uint32_t)call->path ? event_bytes(event, call->path)
					       : bytes_of_string(file),
			failure.object, OBJECT_SIZE);
	thread->stack = (uint32_t)call->stack ?: thread->stack;
	return failure_add(retries, thread, event->task, &failure, event->time);
}

static struct tracer_error *refusal_event(struct diagnosis *diagnosis, struct retries *retries,
					  const struct tracer_event *event)
{
	const struct tracer_reader *reader = diagnosis->reader;
	uint32_t tid = (uint32_t)event->tcp_retry.thread;
	const struct task *task = model_task(reader_model(reader), tid);
	struct retry_thread *thread = diagnosis_thread(diagnosis, &retry_rule, tid);
	if (event->tcp_retry.error != ECONNREFUSED || !thread ||
	    !reader_selects_task(reader, task) || event->time < diagnosis->from_ns ||
	    event->time > diagnosis->to_ns)
		return NULL;
	struct failure failure = { "connect", ECONNREFUSED, true, true, event->time };
	bytes_to_string(bytes_of_string(reader_string(reader, (uint32_t)event->tcp_retry.peer)),
			failure.object, OBJECT_SIZE);
	return failure_add(retries, thread, task, &failure, event->time);
}

static struct tracer_error *retry_event(struct diagnosis *diagnosis, void *state, void *own,
					const struct tracer_event *event)
{
	struct retry_thread *thread = own;
	if (event->kind == EVENT_tcp_retry)
		return refusal_event(diagnosis, state, event);
	if (!thread || !reader_selects_event(diagnosis->reader, event))
		return NULL;
	if (event->kind == EVENT_syscall)
		return call_event(diagnosis, state, thread, event);
	thread->stack = (uint32_t)event->sample.stack;
	return NULL;
}

/* A call has no stack of its own, but a pause before it has the loop's. */
static struct tracer_error *retry_wait(struct diagnosis *diagnosis, void *state, void *own,
				       const struct wait_span *span)
{
	if (span->stack && syscall_is_pause(span->syscall))
		((struct retry_thread *)own)->stack = span->stack;
	return NULL;
}

static struct tracer_error *retry_finish(struct diagnosis *diagnosis, void *state)
{
	struct retries *retries = state;
	bool is_thinned = diagnosis->kinds & KIND_BIT(EVENT_thinned_syscalls);
	costs_for_each(&retries->costs, cost) {
		struct finding finding = finding_of_cost("retry_loop", "dump --failed", cost);
		finding.explains = "cpu sleep";
		/* These events have no thread to narrow them to. */
		if (cost->user[FROM_TCP] && cost->pid)
			finding.evidence = diagnosis_printf(
				diagnosis, "dump --kind tcp_retry --pid %u", cost->pid);
		else if (cost->user[FROM_TCP])
			finding.evidence = "dump --kind tcp_retry";
		TRY(finding_add(diagnosis, &finding, "%s %s%s times, which cost %s %s%s%s",
				(const char *)intern_get(&retries->texts, (uint32_t)cost->key).data,
				is_thinned && !cost->user[FROM_TCP] ? "at least " : "",
				human_count(cost->user[FAILURE_COUNT]).text,
				cost_who(diagnosis, cost), human_duration(cost->total_ns).text,
				cost->stacks.count ? ", mostly in " : "",
				cost->stacks.count ? cost_code(diagnosis, cost) : ""));
	}
	return NULL;
}

static const struct rule retry_rule = {
	.needs = KIND_BIT(EVENT_syscall),
	.state_size = sizeof(struct retries),
	.thread_size = sizeof(struct retry_thread),
	.kinds = KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_sample) | KIND_BIT(EVENT_tcp_retry),
	.unfiltered = true,
	.event = retry_event,
	.wait = retry_wait,
	.finish = retry_finish,
	.deinit = retries_deinit,
};
REGISTER(rules, retry_rule);
