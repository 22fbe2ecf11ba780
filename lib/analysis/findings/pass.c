/* The one pass that shows the trace to every rule. */
#include <assert.h>
#include <stdalign.h>

#include "analysis/code.h"
#include "analysis/cpu/samples.h"
#include "analysis/findings/findings.h"
#include "analysis/findings/ranking.h"
#include "analysis/latency/wait_spans.h"
#include "base/map_owned.h"
#include "query/walk.h"

struct active_rule {
	const struct rule *rule;
	void *state;
	size_t thread_offset;
};

struct pass {
	struct diagnosis diagnosis; /* First, so that one leads to the other. */
	VEC(struct active_rule) rules;
	/* Those that take each kind of event, and requests: a bit for each index in rules. */
	uint32_t event_rules[EVENT_KIND_LIMIT], request_rules;
	struct wait_receiver receiver;
	struct wait_walk waits;
	bool has_requests;
	bool has_states; /* Without switches, the state at the attach would last for ever. */
};

/* The rules' states follow it. */
struct pass_thread {
	struct sleeper sleeper; /* First, as the wait_walk requires. */
	const struct pass *pass;
	struct time_split times;
	enum task_state state;
	uint64_t since;
	uint32_t last_stack; /* Of a wait. */
};

static void pass_deinit(struct pass *pass)
{
	vec_for_each(&pass->rules, active) {
		if (active->state && active->rule->deinit)
			active->rule->deinit(active->state);
		free(active->state);
	}
	vec_deinit(&pass->rules);
	request_tracker_deinit(&pass->diagnosis.requests);
	vec_deinit(&pass->diagnosis.findings);
	intern_deinit(&pass->diagnosis.texts);
	purposes_deinit(&pass->diagnosis.purposes);
	map_free_all(&pass->diagnosis.connections);
}

static void *rule_thread(const struct active_rule *active, void *thread)
{
	return thread ? (char *)thread + active->thread_offset : NULL;
}

static void thread_deinit(void *state)
{
	struct pass_thread *thread = state;
	sleeper_deinit(&thread->sleeper);
	vec_for_each(&thread->pass->rules, active)
		if (active->rule->thread_deinit)
			active->rule->thread_deinit(rule_thread(active, thread));
}

void *diagnosis_thread(const struct diagnosis *diagnosis, const struct rule *rule, uint32_t tid)
{
	const struct task *task = model_task(reader_model(diagnosis->reader), tid);
	vec_for_each(&((const struct pass *)diagnosis)->rules, active)
		if (task && active->rule == rule)
			return rule_thread(active, task->user);
	return NULL;
}

struct time_split diagnosis_times(const struct diagnosis *diagnosis, const struct task *task)
{
	if (!task->user || !reader_selects_task(diagnosis->reader, task))
		return (struct time_split){ 0 };
	return ((const struct pass_thread *)task->user)->times;
}

const struct request_span *diagnosis_request(const struct diagnosis *diagnosis, uint32_t tid,
					     enum request_role role)
{
	const struct request_span *request =
		request_tracker_oldest(&diagnosis->requests, tid, role, NULL);
	return request && !request->goroutine ? request : NULL;
}

static struct tracer_error *request_show(void *arg, const struct request_span *request)
{
	struct pass *pass = arg;
	if (!request_is_selected(pass->diagnosis.reader, request) ||
	    request->end_ns < pass->diagnosis.from_ns || request->start_ns > pass->diagnosis.to_ns)
		return NULL;
	for (uint32_t rules = pass->request_rules; rules;) {
		const struct active_rule *active = &pass->rules.items[mask_pop(&rules)];
		TRY(active->rule->request(&pass->diagnosis, active->state, request));
	}
	return NULL;
}

static void times_advance(const struct pass *pass, struct pass_thread *thread, uint64_t time)
{
	uint64_t start = MAX(thread->since, pass->diagnosis.from_ns);
	uint64_t end = MIN(time, pass->diagnosis.to_ns);
	thread->since = time;
	if (end <= start || !pass->has_states)
		return;
	if (thread->state == TASK_RUNNING)
		thread->times.running_ns += end - start;
	else if (thread->state == TASK_RUNNABLE)
		thread->times.runnable_ns += end - start;
	else if (thread->state == TASK_BLOCKED)
		thread->times.blocked_ns += end - start;
}

static bool has_runtime_frames(const struct tracer_reader *reader, uint32_t stack)
{
	code_for_each(reader, stack, code)
		if (code.frame->flags & FRAME_SOURCE)
			return true;
	return false;
}

/*
 * An interpreter's frames are missing from a thread's last wait if it woke before they were read.
 * Its native frames would make the same code look like another cause.
 */
static void last_wait_screen(const struct tracer_reader *reader, struct wait_span *span)
{
	struct pass_thread *thread = span->task->user;
	if (span->ender == ENDER_NOBODY && has_runtime_frames(reader, thread->last_stack) &&
	    !has_runtime_frames(reader, span->stack))
		span->weight_ns = 0;
	thread->last_stack = span->stack ?: thread->last_stack;
}

static struct tracer_error *wait_show(void *arg, const struct wait_span *found)
{
	struct pass *pass = arg;
	struct wait_span span = *found;
	last_wait_screen(pass->diagnosis.reader, &span);
	vec_for_each(&pass->rules, active)
		if (active->rule->claims)
			span.claimed |=
				active->rule->claims(&pass->diagnosis, active->state, found);
	vec_for_each(&pass->rules, active)
		if (active->rule->wait)
			TRY(active->rule->wait(&pass->diagnosis, active->state,
					       rule_thread(active, span.task->user), &span));
	return NULL;
}

static struct tracer_error *connection_note(struct diagnosis *diagnosis,
					    const struct event_socket *socket)
{
	struct connection *connection =
		map_get_zeroed(&diagnosis->connections, socket->name, sizeof(*connection));
	if (!connection)
		return tracer_error_nomem();
	connection->accepted = socket->flags & SOCKET_ACCEPTED;
	connection->peer_pid = (uint32_t)socket->peer_pid ?: connection->peer_pid;
	if (socket->peer_comm)
		snprintf(connection->peer_comm, COMM_SIZE, "%s",
			 reader_string(diagnosis->reader, (uint32_t)socket->peer_comm));
	return NULL;
}

static struct tracer_error *event_show(void *arg, void *state, const struct tracer_event *event)
{
	struct pass *pass = arg;
	struct pass_thread *thread = state;
	struct tracer_reader *reader = pass->diagnosis.reader;
	kind_set kind = KIND_BIT(event->kind);
	bool selected = reader_selects_event(reader, event);
	if (thread) {
		thread->pass = pass;
		times_advance(pass, thread, event->time);
		thread->state = event->task->state;
		if (!pass->has_states && selected && event->kind == EVENT_sample &&
		    sample_event_is_clock(reader_string(reader, (uint32_t)event->sample.event)))
			thread->times.running_ns += event->sample.period;
		if (pass->has_states && (kind & WAIT_KINDS))
			TRY(sleeper_event(&pass->waits, thread, event));
	}
	if (event->kind == EVENT_socket)
		TRY(connection_note(&pass->diagnosis, &event->socket));
	for (uint32_t rules = pass->event_rules[event->kind]; rules;) {
		const struct active_rule *active = &pass->rules.items[mask_pop(&rules)];
		if (selected || active->rule->unfiltered)
			TRY(active->rule->event(&pass->diagnosis, active->state,
						rule_thread(active, thread), event));
	}
	return pass->has_requests ? request_tracker_apply(&pass->diagnosis.requests, reader, event)
				  : NULL;
}

static struct tracer_error *thread_end(void *arg, void *state, const struct task *task)
{
	struct pass *pass = arg;
	struct diagnosis *diagnosis = &pass->diagnosis;
	times_advance(pass, state, task->state == TASK_GONE ? task->state_since : diagnosis->to_ns);
	TRY(sleeper_end(&pass->waits, state, task));
	struct time_split times = diagnosis_times(diagnosis, task);
	diagnosis->total.running_ns += times.running_ns;
	diagnosis->total.runnable_ns += times.runnable_ns;
	diagnosis->total.blocked_ns += times.blocked_ns;
	vec_for_each(&pass->rules, active)
		if (active->rule->thread_end)
			TRY(active->rule->thread_end(diagnosis, active->state,
						     rule_thread(active, state), task));
	return NULL;
}

static struct tracer_error *rules_start(struct pass *pass, struct thread_ops *ops)
{
	registry_for_each(rules, rule) {
		if (rule->needs && !(rule->needs & pass->diagnosis.kinds))
			continue;
		size_t offset = ALIGN_UP(ops->state_size, alignof(max_align_t));
		if (!vec_push(&pass->rules, (struct active_rule){ rule, NULL, offset }))
			return tracer_error_nomem();
		if (!(pass->rules.items[pass->rules.count - 1].state =
			      calloc(1, rule->state_size ?: 1)))
			return tracer_error_nomem();
		ops->state_size = offset + rule->thread_size;
		ops->kinds |= rule->kinds;
		assert(pass->rules.count <= 8 * sizeof(pass->request_rules));
		uint32_t bit = 1u << (pass->rules.count - 1);
		pass->request_rules |= rule->request ? bit : 0;
		for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++)
			pass->event_rules[kind] |= rule->kinds & KIND_BIT(kind) ? bit : 0;
	}
	return NULL;
}

struct tracer_error *findings_read(struct tracer_reader *reader, kind_set kinds, struct rows *rows)
{
	scoped(pass_deinit) struct pass pass = {
		.diagnosis = { reader, reader_from_ns(reader), reader_to_ns(reader), kinds },
		.receiver = { &pass, wait_show },
		.has_requests = kinds & KIND_BIT(EVENT_request_start),
		.has_states = source_was_recorded(reader, "sched") || (kinds & MODEL_STATE_KINDS),
	};
	pass.diagnosis.requests.receiver = (struct request_receiver){ &pass, request_show };
	wait_walk_init(&pass.waits, reader, &pass.receiver, &pass.diagnosis.requests);
	struct thread_ops ops = {
		.kinds = WAIT_KINDS | REQUEST_KINDS | KIND_BIT(EVENT_fork) | KIND_BIT(EVENT_sample),
		.keeps = KEEP_IDS | KEEP_STATES,
		.reads_on = true,
		.state_size = sizeof(struct pass_thread),
		.event = event_show,
		.end = thread_end,
		.deinit = thread_deinit,
	};
	TRY(rules_start(&pass, &ops));
	TRY(threads_walk(reader, &ops, &pass));
	TRY(request_tracker_finish(&pass.diagnosis.requests, pass.diagnosis.to_ns));
	vec_for_each(&pass.rules, active)
		if (active->rule->finish)
			TRY(active->rule->finish(&pass.diagnosis, active->state));
	return findings_rank(&pass.diagnosis, rows);
}
