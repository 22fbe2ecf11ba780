#include "analysis/outside/holdup.h"

#include "text/safe.h"
#include "text/units.h"

static void holdup_set_task(struct holdup *holdup, const struct tracer_reader *reader,
			    const struct task *task)
{
	const struct task *leader = model_task(reader_model(reader), task->pid);
	holdup->pid = task->pid;
	holdup->task = task;
	memcpy(holdup->program, (leader ?: task)->comm, COMM_SIZE);
	/* The main thread of a process that is killed may go first, and the others have other
	 * names. */
	if (!leader && task->process->argv_size) {
		const char *name = basename(task->process->argv);
		snprintf(holdup->program, COMM_SIZE, "%.*s", (int)strcspn(name, " "), name);
	}
}

/* Its weight is the event's duration. */
static struct holdup event_translate(const struct tracer_event *event)
{
	switch (event->kind) {
	case EVENT_cpu_wait:
		return (struct holdup){
			REASON_CPU,
			.weight_ns = event->cpu_wait.duration_ns,
			.party = party_of(event->cpu_wait.rival, event->cpu_wait.rival_pid,
					  event->cpu_wait.rival_comm),
			.limit = event->cpu_wait.allowed_cpus,
			.affinity = event->cpu_wait.affinity,
		};
	case EVENT_throttle:
		return (struct holdup){
			REASON_THROTTLE,
			.weight_ns = event->throttle.duration_ns,
			.subject = (uint32_t)event->throttle.cgroup,
			.limit = event->throttle.quota_ns,
			.period_ns = event->throttle.period_ns,
		};
	case EVENT_reclaim:
		return (struct holdup){
			REASON_RECLAIM,
			.weight_ns = event->reclaim.duration_ns,
			.subject = (uint32_t)event->reclaim.cgroup,
			.limit = event->reclaim.limit_bytes,
		};
	case EVENT_oom_kill:
		return (struct holdup){
			REASON_OOM_KILL,
			.subject = (uint32_t)event->oom_kill.cgroup,
			.limit = event->oom_kill.limit_bytes,
			.amount = event->oom_kill.peak_bytes,
		};
	case EVENT_tcp_retry:
		return (struct holdup){
			event->tcp_retry.error	      ? REASON_NONE
			: event->tcp_retry.connecting ? REASON_SYN_RETRANSMIT
						      : REASON_RETRANSMIT,
			.weight_ns = event->tcp_retry.timeout_ns,
			.subject = (uint32_t)event->tcp_retry.peer,
		};
	case EVENT_accept_queue:
		return (struct holdup){
			REASON_ACCEPT_QUEUE,
			.weight_ns = event->accept_queue.duration_ns,
			.subject = (uint32_t)event->accept_queue.socket,
			.limit = event->accept_queue.backlog,
			.amount = event->accept_queue.drops,
		};
	default:
		return (struct holdup){ REASON_NONE };
	}
}

bool holdup_of_event(const struct tracer_reader *reader, const struct tracer_event *event,
		     struct holdup *ret)
{
	const struct model *model = reader_model(reader);
	const struct task *task = event->task;
	if (event->kind == EVENT_tcp_retry)
		task = model_task(model, (uint32_t)event->tcp_retry.thread)
			       ?: model_task(model, event->pid);
	struct holdup holdup = event_translate(event);
	if (!holdup.reason || !task || !reader_selects_task(reader, task) ||
	    !reader_selects_cpu(reader, event->cpu))
		return false;
	holdup.start_ns =
		MAX(event->time - MIN(holdup.weight_ns, event->time), reader_from_ns(reader));
	holdup.end_ns = MIN(event->time, reader_to_ns(reader));
	if (holdup.end_ns < holdup.start_ns ||
	    !reader_clips(reader, task->tid, &holdup.start_ns, &holdup.end_ns))
		return false;
	holdup.weight_ns = holdup.end_ns - holdup.start_ns;
	holdup_set_task(&holdup, reader, task);
	holdup.of_process = event->kind == EVENT_tcp_retry || event->kind == EVENT_oom_kill;
	*ret = holdup;
	return true;
}

bool holdup_of_wait(const struct tracer_reader *reader, const struct wait_span *span,
		    struct holdup *ret)
{
	/* A reclaim's event has its waits too. */
	if (!span->reason || span->reason == REASON_RECLAIM)
		return false;
	/* The file of a wait in a call comes with its stack, which of the short ones few have. */
	bool all_known = !span->syscall || REASON_BIT(span->reason) & FILE_LOCK_REASONS;
	uint64_t weight = all_known ? span->end_ns - span->start_ns : span->weight_ns;
	if (!weight)
		return false;
	*ret = (struct holdup){
		span->reason,
		.start_ns = span->start_ns,
		.end_ns = span->end_ns,
		.weight_ns = weight,
		.stack = span->stack,
		.subject = span->reason == REASON_SWAP || span->reason == REASON_MEMORY_STALL
				   ? 0
				   : span->file,
		.party = span->holder,
	};
	/* The descriptor that sendfile() names first is its destination. */
	if (REASON_BIT(span->reason) & DISK_REASONS &&
	    !strchr("/.", reader_string(reader, ret->subject)[0]))
		ret->subject = 0;
	holdup_set_task(ret, reader, span->task);
	return true;
}

static uint64_t machine_cpus(const struct tracer_reader *reader)
{
	return strtoull(tracer_reader_info(reader, "cpus") ?: "0", NULL, 10);
}

bool holdup_is_confined(const struct tracer_reader *reader, const struct holdup *holdup)
{
	return holdup->reason == REASON_CPU && holdup->limit &&
	       holdup->limit < machine_cpus(reader);
}

static void affinity_put(struct buf *out, uint64_t count, uint64_t mask)
{
	if ((uint64_t)__builtin_popcountll(mask) != count) {
		buf_printf(out, "%s CPUs", human_count(count).text);
		return;
	}
	text_put(out, count == 1 ? "CPU " : "CPUs ");
	for (const char *comma = ""; mask; comma = ",") {
		int first = __builtin_ctzll(mask), last = first;
		while (last < 63 && mask >> (last + 1) & 1)
			last++;
		buf_printf(out, first == last ? "%s%d" : "%s%d-%d", comma, first, last);
		mask &= ~1ULL << last;
	}
}

void holdup_put_limit(struct buf *out, const struct tracer_reader *reader,
		      const struct holdup *holdup)
{
	if (holdup_is_confined(reader, holdup)) {
		affinity_put(out, holdup->limit, holdup->affinity);
		buf_printf(out, " of %s", human_count(machine_cpus(reader)).text);
	} else if (holdup->reason == REASON_THROTTLE) {
		buf_printf(out, "%s every %s", human_duration(holdup->limit).text,
			   human_duration(holdup->period_ns).text);
	} else if (holdup->reason == REASON_ACCEPT_QUEUE) {
		buf_printf(out, "backlog %s", human_count(holdup->limit).text);
	} else if (holdup->reason != REASON_CPU && holdup->limit) {
		text_put(out, human_size(holdup->limit).text);
	}
}
