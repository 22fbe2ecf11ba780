#include "analysis/totals.h"

#include "query/walk.h"
#include "syscall/table.h"

#define RECENT_EXITS 4096
/* Of a thread's claim to be the subject. Any other has a number of events. */
#define RANK_RUN UINT64_MAX
#define RANK_NAMED (UINT64_MAX - 1)

struct thread_usage {
	bool selected, has_first;
	uint64_t events;
	struct event_usage first;
};

struct totals_walk {
	struct tracer_reader *reader;
	struct totals *totals;
	uint64_t subject_rank;
	struct map counter_indexes;
	struct map pids;	       /* A set: bit pid % 64 under the key pid / 64. */
	uint32_t summed[RECENT_EXITS]; /* Threads whose usage was added, by tid as far as they fit.
					*/
};

static void totals_walk_deinit(struct totals_walk *walk)
{
	map_deinit(&walk->counter_indexes);
	map_deinit(&walk->pids);
}

void totals_deinit(struct totals *totals)
{
	vec_deinit(&totals->counters);
	buf_deinit(&totals->subject);
}

/* NULL if memory is short. */
static struct counter_total *counter_get(struct totals_walk *walk, uint64_t name, bool sampled)
{
	struct totals *totals = walk->totals;
	struct map_entry *index = map_insert(&walk->counter_indexes, name << 1 | sampled);
	struct counter_total counter = { (uint32_t)name, sampled };
	if (!index || (!index->value && !vec_push(&totals->counters, counter)))
		return NULL;
	index->value = index->value ?: totals->counters.count;
	return &totals->counters.items[index->value - 1];
}

static struct tracer_error *counter_add(struct totals_walk *walk, uint64_t name, bool sampled,
					uint64_t amount)
{
	struct counter_total *counter = counter_get(walk, name, sampled);
	if (!counter)
		return tracer_error_nomem();
	counter->value += amount;
	return NULL;
}

static struct tracer_error *counter_share(struct totals_walk *walk,
					  const struct event_multiplexing *share)
{
	struct counter_total *counter = counter_get(walk, share->event, true);
	if (!counter)
		return tracer_error_nomem();
	counter->enabled_ns += share->enabled_ns;
	counter->running_ns += share->running_ns;
	return NULL;
}

static void usage_add(struct totals *totals, struct thread_usage *thread,
		      const struct event_usage *usage)
{
	if (!usage->last) {
		thread->first = *usage;
		thread->has_first = true;
		return;
	}
	if (!thread->has_first)
		return;
#define ADD_GROWTH(field) \
	totals->usage.field += usage->field - MIN(usage->field, thread->first.field)
	ADD_GROWTH(cpu_ns);
	ADD_GROWTH(user_ns);
	ADD_GROWTH(system_ns);
	ADD_GROWTH(minor_faults);
	ADD_GROWTH(major_faults);
	ADD_GROWTH(voluntary_switches);
	ADD_GROWTH(involuntary_switches);
	thread->has_first = false;
	totals->usage_threads++;
}

static struct tracer_error *thread_count(struct totals_walk *walk, uint32_t pid)
{
	struct map_entry *pids = map_insert(&walk->pids, pid / 64);
	if (!pids)
		return tracer_error_nomem();
	walk->totals->threads++;
	walk->totals->processes += !(pids->value >> pid % 64 & 1);
	pids->value |= 1ULL << pid % 64;
	return NULL;
}

static struct tracer_error *subject_offer(struct totals_walk *walk, const struct task *task,
					  uint64_t rank)
{
	struct buf *words = &walk->totals->subject;
	if (rank <= walk->subject_rank)
		return NULL;
	walk->subject_rank = rank;
	walk->totals->subject_pid = task->pid;
	const struct process *process = task->process;
	words->size = 0;
	for (size_t i = 0; i < process->argv_size; i++)
		buf_put(words, process->argv[i] ? &process->argv[i] : " ", 1);
	while (words->size && words->data[words->size - 1] == ' ')
		words->size--;
	if (!words->size)
		buf_put(words, task->comm, strlen(task->comm));
	return words->failed ? tracer_error_nomem() : NULL;
}

static struct tracer_error *thread_follow(struct totals_walk *walk, struct thread_usage *thread,
					  const struct tracer_event *event)
{
	if (!thread->selected)
		TRY(thread_count(walk, event->pid));
	thread->selected = true;
	thread->events++;
	/* A shell may end by turning into its last command, which is not what was typed. */
	if (event->kind == EVENT_exec && walk->totals->named_was_run &&
	    event->pid == walk->totals->named_pid)
		TRY(subject_offer(walk, event->task, RANK_RUN));
	/* A thread starts from zero at its birth. */
	thread->has_first |= event->kind == EVENT_fork;
	if (event->kind != EVENT_usage)
		return NULL;
	if (event->usage.last && thread->has_first)
		walk->summed[event->tid % RECENT_EXITS] = event->tid;
	usage_add(walk->totals, thread, &event->usage);
	return NULL;
}

static struct tracer_error *totals_add(void *arg, void *thread, const struct tracer_event *event)
{
	struct totals_walk *walk = arg;
	struct totals *totals = walk->totals;
	if (event->kind == EVENT_teardown &&
	    walk->summed[event->teardown.thread % RECENT_EXITS] == event->teardown.thread)
		totals->usage.cpu_ns += event->teardown.cpu_ns;
	if (event->kind == EVENT_multiplexing)
		TRY(counter_share(walk, &event->multiplexing));
	if (!reader_selects_event(walk->reader, event))
		return NULL;
	totals->late += !!(event->flags & EVENT_LATE);
	totals->counts[event->kind]++;
	totals->kinds |= KIND_BIT(event->kind);
	if (thread)
		TRY(thread_follow(walk, thread, event));

	switch (event->kind) {
	case EVENT_sample:
		return counter_add(walk, event->sample.event, true, event->sample.period);
	case EVENT_tracepoint:
		return counter_add(walk, event->tracepoint.event, false, 1);
	case EVENT_fault:
		totals->major_faults += event->fault.major != 0;
		return NULL;
	case EVENT_syscall:
		totals->syscall_errors +=
			syscall_failed(event->syscall.ret) &&
			!(event->syscall.flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
		return NULL;
	case EVENT_thinned_syscalls:
		totals->counts[EVENT_syscall] += event->thinned_syscalls.calls;
		if (event->thinned_syscalls.error)
			totals->syscall_errors += event->thinned_syscalls.calls;
		return NULL;
	case EVENT_thinned_switches:
		totals->counts[EVENT_switch_out] += event->thinned_switches.switches;
		return NULL;
	default:
		return NULL;
	}
}

static struct tracer_error *subject_note(void *arg, void *state, const struct task *task)
{
	struct totals_walk *walk = arg;
	const struct thread_usage *thread = state;
	if (!thread->selected && !reader_selects_task(walk->reader, task))
		return NULL;
	return subject_offer(
		walk, task, task->pid == walk->totals->named_pid ? RANK_NAMED : 1 + thread->events);
}

struct tracer_error *totals_read(struct tracer_reader *reader, struct totals *totals)
{
	static const struct thread_ops ops = {
		.kinds = ALL_KINDS,
		.keeps = KEEP_IDS,
		.state_size = sizeof(struct thread_usage),
		.event = totals_add,
		.end = subject_note,
	};
	scoped(totals_walk_deinit) struct totals_walk walk = { reader, totals };
	TRY(threads_walk(reader, &ops, &walk));
	totals->duration_ns =
		reader_to_ns(reader) - MIN(reader_from_ns(reader), reader_to_ns(reader));
	/* The kernel's totals cannot be split by CPU, or by a part of the time. */
	if (!reader_selects_cpu(reader, TRACER_NO_CPU) ||
	    totals->duration_ns < tracer_reader_end_ns(reader) - tracer_reader_start_ns(reader)) {
		totals->usage = (struct event_usage){ 0 };
		totals->usage_threads = 0;
	}
	return NULL;
}
