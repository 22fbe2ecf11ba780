/* The collector's own view of the targets, for the records that BPF cannot filter. */
#include <bpf/bpf.h>
#include <sys/syscall.h>

#include "collector/state.h"
#include "shared/record.h"
#include "tracer.skel.h"
#include "wire/target_state.h"

/* A dead process's last mappings may still be in a ring. */
#define LINGER_TIME (2 * SEC)

#define OBSERVED_KINDS                                                          \
	(KIND_BIT(EVENT_thread) | KIND_BIT(EVENT_fork) | KIND_BIT(EVENT_exec) | \
	 KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop) | KIND_BIT(EVENT_mapping))

struct followed {
	uint32_t threads;
	uint64_t since, until;
	bool concealed; /* It has gained privileges. */
};

static void thread_leaves(struct collector *collector, uint32_t tid, uint64_t time)
{
	struct map_entry *thread = map_find(&collector->threads, tid);
	if (!thread)
		return;
	struct followed *process = map_get(&collector->processes, thread->value);
	if (process && !--process->threads)
		process->until = time;
	map_remove(&collector->threads, tid);
}

static void thread_arrives(struct collector *collector, const struct tracer_event *event)
{
	struct map_entry *thread = map_find(&collector->threads, event->tid);
	if (thread && thread->value == event->pid)
		return;
	thread_leaves(collector, event->tid, event->time);
	struct map_entry *entry = map_insert(&collector->processes, event->pid);
	if (entry && !entry->pointer && !(entry->pointer = calloc(1, sizeof(struct followed))))
		map_remove(&collector->processes, event->pid);
	struct followed *process = map_get(&collector->processes, event->pid);
	if (!process || !(thread = map_insert(&collector->threads, event->tid))) {
		collector_lost(collector, "mapping", "the collector ran out of memory", 1);
		return;
	}
	thread->value = event->pid;
	if (!process->threads++) {
		process->since = event->time;
		process->until = UINT64_MAX;
		process->concealed = false;
	}
}

void targets_observe(struct collector *collector, const struct record *record)
{
	struct tracer_event event;
	if (record->kind >= EVENT_KIND_LIMIT || !(OBSERVED_KINDS & KIND_BIT(record->kind)))
		return;
	/* A source may queue much while it looks at this, and the writer then free the original. */
	uint64_t copy[RING_SLOT_LIMIT / sizeof(uint64_t)];
	if (record->size > sizeof(copy) ||
	    !record_to_event(memcpy(copy, record, record->size), &event))
		return;
	struct followed *process = map_get(&collector->processes, event.pid);
	if (process && event.kind == EVENT_drop && event.drop.reason == DROP_CREDENTIALS)
		process->concealed = true;
	if (event.kind == EVENT_exit || event.kind == EVENT_drop)
		thread_leaves(collector, event.tid, event.time);
	else if (event.kind != EVENT_mapping)
		thread_arrives(collector, &event);
	if (event.kind == EVENT_exec && event.exec.old_tid != event.tid)
		thread_leaves(collector, (uint32_t)event.exec.old_tid, event.time);
	for_each_active_source(collector, source)
		if (source->ops->observe)
			source->ops->observe(collector, source->state, &event);
}

bool collector_is_target(const struct collector *collector, uint32_t pid, uint64_t time)
{
	const struct followed *process = map_get(&collector->processes, pid);
	return process && time >= process->since && time <= process->until;
}

/*
 * An exec maps a setuid program before BPF can drop the task, and the record of a drop can be lost.
 * So the task's own state is asked, which is ahead of every ring.
 */
enum disclosure targets_disclosure(const struct collector *collector, uint32_t pid)
{
	const struct tracer_bpf *bpf = collector->bpf;
	if (!bpf->rodata->settings.own_tasks_only)
		return DISCLOSE_YES;
	const struct followed *process = map_get(&collector->processes, pid);
	if (!process || process->concealed)
		return DISCLOSE_NO;
	struct target task;
	scoped_fd pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd >= 0 && !bpf_map_lookup_elem(bpf_map__fd(bpf->maps.targets), &pidfd, &task)) {
		if (!task.concealed)
			return DISCLOSE_YES;
		bool in_exec = task.status == TARGET_LIVE && !bpf->bss->recording_stopped;
		return in_exec ? DISCLOSE_LATER : DISCLOSE_NO;
	}
	/* It is gone, or only some of its threads are followed: the records alone can tell. */
	if (bpf->bss->lost_records[EVENT_drop] || bpf->bss->lost_records[EVENT_exit])
		return DISCLOSE_NO;
	const struct ring_header *ring = collector->process_ring.header;
	bool unread =
		process->threads && __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) != ring->tail;
	return unread && pidfd < 0 ? DISCLOSE_LATER : DISCLOSE_YES;
}

void collector_each_process(struct collector *collector, process_fn *fn, void *arg)
{
	scoped(map_deinit) struct map seen = { 0 };
	map_for_each(&collector->threads, thread) {
		struct map_entry *entry = map_insert(&seen, thread->value);
		if (!entry || !entry->value++)
			fn(collector, arg, (uint32_t)thread->value, (uint32_t)thread->key);
	}
}

void targets_forget_dead(struct collector *collector, uint64_t now)
{
	scoped_vec VEC(uint64_t) dead = { 0 };
	map_for_each(&collector->processes, entry) {
		const struct followed *process = entry->pointer;
		if (!process->threads && process->until + LINGER_TIME < now &&
		    !vec_push(&dead, entry->key))
			break;
	}
	vec_for_each(&dead, pid) {
		free(map_get(&collector->processes, *pid));
		map_remove(&collector->processes, *pid);
	}
}

bool targets_remain(const struct collector *collector)
{
	const struct recording *recording = collector->recording;
	vec_for_each(&recording->pids, pid)
		if (collector_is_target(collector, *pid, UINT64_MAX))
			return true;
	vec_for_each(&recording->tids, tid)
		if (map_find(&collector->threads, *tid))
			return true;
	return false;
}

void targets_deinit(struct collector *collector)
{
	map_for_each(&collector->processes, entry)
		free(entry->pointer);
	map_deinit(&collector->processes);
	map_deinit(&collector->threads);
}
