/* --call in the writer: says where the probes go, and turns their hits into events. */
#include <poll.h>

#include "arch/arch.h"
#include "base/shortage.h"
#include "probes/nesting.h"
#include "shared/probe_plan.h"
#include "text/safe.h"
#include "wire/call_records.h"
#include "writer/modules/call_ring.h"
#include "writer/modules/trigger.h"
#include "writer/services/call_plan.h"

/* A thread, or a goroutine. */
struct caller {
	struct nesting nesting;
	uint32_t pid, tid;
	uint64_t goroutine;
	uint64_t waited_ns; /* For room in the ring. Its calls are timed by a clock that stops then.
			     */
};

struct function_ids {
	uint32_t name, object; /* In this segment; 0 until it is first used there. */
};

struct calls {
	struct call_listener listener; /* First, so that the listener's address is this one's. */
	struct writer *writer;
	struct call_planner planner;
	struct call_ring ring;
	VEC(struct function_ids) ids;
	struct map threads, goroutines;
	/* What is being handled. record is NULL when calls are ended from outside. */
	const struct caller *caller;
	const struct raw_call *record;
	uint64_t time;
};

static struct tracer_error *file_plan(void *arg, int fd, const char *path, probe_plan *plan)
{
	struct calls *calls = arg;
	TRY(call_planner_plan(&calls->planner, fd, path, plan));
	TRY(call_ring_learn(&calls->ring, fd, plan));
	return vec_ensure(&calls->ids, calls->planner.selector.functions.count)
		       ? NULL
		       : tracer_error_nomem();
}

static struct tracer_error *choices_check(struct calls *calls)
{
	calls->planner.selector.checked = true;
	vec_for_each(&calls->planner.selector.choices, choice) {
		struct tracer_error *err = call_selector_check(&calls->planner.selector, choice);
		const struct recording *recording = writer_recording(calls->writer);
		if (err && tracer_error_errno(err) != EAGAIN &&
		    recording->pids.count + recording->tids.count)
			return err;
		if (err)
			writer_warn(calls->writer, "waiting for code that is loaded later: %s",
				    tracer_error_message(err));
		tracer_error_destroy(err);
	}
	return NULL;
}

static void calls_poll(struct writer *writer, void *state)
{
	struct calls *calls = state;
	call_ring_poll(&calls->ring);
	probe_plan_serve(writer, "calls", file_plan, calls);
	struct pollfd ready = { .fd = writer_channel(writer, "calls-check"), .events = POLLIN };
	if (calls->planner.selector.checked || poll(&ready, 1, 0) <= 0)
		return;
	writer_unwatch(writer, ready.fd);
	struct tracer_error *err = choices_check(calls);
	if (err)
		message_post_error(ready.fd, err);
	else
		message_answer(ready.fd, "checked", NULL);
}

/* The two kinds begin with the same fields. */
static struct tracer_event event_begin(struct calls *calls, uint32_t kind, uint32_t function,
				       uint32_t depth)
{
	struct function_ids *ids = &calls->ids.items[function - 1];
	if (!ids->name) {
		const struct chosen_function *chosen =
			&calls->planner.selector.functions.items[function - 1];
		struct encoder *encoder = writer_encoder(calls->writer);
		ids->name = encoder_string(encoder, bytes_of_string(chosen->name));
		ids->object = encoder_string(encoder, bytes_of_string(chosen->object));
	}
	return (struct tracer_event){
		.time = calls->time,
		.kind = kind,
		.cpu = calls->record ? calls->record->header.cpu : TRACER_NO_CPU,
		.pid = calls->caller->pid,
		.tid = calls->caller->tid,
		.call = { ids->name, ids->object, calls->caller->goroutine, depth },
	};
}

static void call_began(struct call_listener *listener, const struct call_frame *frame)
{
	struct calls *calls = (struct calls *)listener;
	struct tracer_event event = event_begin(calls, EVENT_call, frame->function, frame->depth);
	const __u64 *args = calls->record->args;
	event.call.arg0 = args[0];
	event.call.arg1 = args[1];
	event.call.arg2 = args[2];
	event.call.arg3 = args[3];
	event.call.arg4 = args[4];
	event.call.arg5 = args[5];
	event.call.patched = calls->record->header.kind == RAW_CALL_PATCHED;
	if (!event.call.patched)
		event.call.stack = writer_stack(calls->writer, &calls->record->header);
	writer_emit(calls->writer, &event);
}

static void call_ended(struct call_listener *listener, const struct call_outcome *outcome)
{
	struct calls *calls = (struct calls *)listener;
	struct tracer_event event =
		event_begin(calls, EVENT_call_end, outcome->function, outcome->depth);
	event.call_end.how = outcome->how;
	event.call_end.ret = outcome->result;
	event.call_end.duration_ns = outcome->duration_ns;
	event.call_end.total_ns = outcome->total_ns;
	event.call_end.self_ns = outcome->self_ns;
	writer_emit(calls->writer, &event);
	trigger_see_call(calls->writer,
			 &calls->planner.selector.functions.items[outcome->function - 1], &event);
}

static struct caller *caller_get(struct calls *calls, const struct raw_call *record)
{
	struct map_entry *entry =
		record->goroutine ? map_insert(&calls->goroutines,
					       hash_number(record->goroutine) ^ record->header.pid)
				  : map_insert(&calls->threads, record->header.tid);
	if (!entry || (!entry->pointer &&
		       !(entry->pointer = shortage_if_null(calloc(1, sizeof(struct caller))))))
		return NULL;
	struct caller *caller = entry->pointer;
	caller->pid = record->header.pid;
	caller->tid = record->header.tid;
	caller->goroutine = record->goroutine;
	return caller;
}

static void hit_take(void *arg, const struct raw_call *record, uint64_t waited_ns)
{
	struct calls *calls = arg;
	struct caller *caller = caller_get(calls, record);
	if (!caller) {
		writer_fail(calls->writer, tracer_error_nomem());
		return;
	}
	caller->waited_ns += waited_ns;
	struct probe_hit hit = {
		.time = record->header.time - caller->waited_ns,
		.sp = record->sp,
		.return_address = record->return_address,
		.result = record->result,
		.function = COOKIE_FUNCTION(record->cookie),
		.roles = COOKIE_ROLES(record->cookie),
	};
	if (!arch_native()->condition_holds(COOKIE_CONDITION(record->cookie), record->flags))
		hit.roles &= SITE_ENTRY;
	calls->caller = caller;
	calls->record = record;
	calls->time = record->header.time;
	struct tracer_error *err = nesting_hit(&caller->nesting, &hit, &calls->listener);
	if (err)
		writer_fail(calls->writer, err);
}

static void hit_handle(struct writer *writer, void *state, const struct record *header)
{
	hit_take(state, (const void *)header, 0);
}

static void caller_finish(struct calls *calls, struct caller *caller, uint64_t time)
{
	if (!caller)
		return;
	calls->caller = caller;
	calls->record = NULL;
	calls->time = time;
	nesting_finish(&caller->nesting, time - caller->waited_ns, &calls->listener);
}

static void caller_destroy(struct caller *caller)
{
	if (caller)
		nesting_deinit(&caller->nesting);
	free(caller);
}

static void goroutines_end(struct calls *calls, const struct tracer_event *event)
{
	scoped_vec VEC(uint64_t) keys = { 0 };
	map_for_each(&calls->goroutines, entry) {
		struct caller *caller = entry->pointer;
		if (!caller || caller->pid != event->pid || !vec_push(&keys, entry->key))
			continue;
		caller->tid = event->tid; /* Its last thread may be gone. */
		caller_finish(calls, caller, event->time);
		caller_destroy(caller);
	}
	vec_for_each(&keys, key)
		map_remove(&calls->goroutines, *key);
}

static bool thread_end(struct writer *writer, void *state, struct tracer_event *event)
{
	struct calls *calls = state;
	uint32_t tid = event->kind == EVENT_exec ? (uint32_t)event->exec.old_tid : event->tid;
	struct caller *caller = map_get(&calls->threads, tid);
	map_remove(&calls->threads, tid);
	caller_finish(calls, caller, event->time);
	caller_destroy(caller);
	const struct process *process = model_process(writer_model(writer), event->pid);
	if (process && (event->kind == EVENT_exec || process->threads == 1))
		goroutines_end(calls, event);
	return true;
}

static void calls_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct calls *calls = state;
	vec_for_each(&calls->ids, ids)
		ids->name = 0;
}

static void calls_finish(struct writer *writer, void *state, uint64_t time)
{
	struct calls *calls = state;
	map_for_each(&calls->threads, entry)
		caller_finish(calls, entry->pointer, time);
	map_for_each(&calls->goroutines, entry)
		caller_finish(calls, entry->pointer, time);
	call_ring_finish(&calls->ring);
	vec_for_each(&calls->planner.selector.choices, choice) {
		struct tracer_error *err = call_selector_check(&calls->planner.selector, choice);
		if (err)
			writer_warn(writer, "nothing was traced: %s", tracer_error_message(err));
		tracer_error_destroy(err);
	}
}

static struct tracer_error *calls_init(struct writer *writer, void *state, bool *active)
{
	struct calls *calls = state;
	const json_t *patterns = json_object_get(writer_recording(writer)->options, "call");
	if (!(*active = json_array_size(patterns)))
		return NULL;
	calls->listener = (struct call_listener){ call_began, call_ended };
	calls->writer = writer;
	scoped(buf_deinit) struct buf all = { 0 };
	for (size_t i = 0; i < json_array_size(patterns); i++) {
		const char *pattern = json_string_value(json_array_get(patterns, i)) ?: "";
		TRY(call_selector_add(&calls->planner.selector, pattern));
		buf_printf(&all, "%s%s", i ? " " : "", pattern);
	}
	writer_set_info(writer, "calls", text_string(&all));
	writer_handle(writer, RAW_CALL, hit_handle, calls);
	writer_screen(writer, KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_drop),
		      thread_end, calls);
	writer_watch(writer, writer_channel(writer, "calls"));
	writer_watch(writer, writer_channel(writer, "calls-check"));
	TRY(call_planner_init(&calls->planner, writer));
	return call_ring_init(&calls->ring, writer, hit_take, calls);
}

static void calls_deinit(struct writer *writer, void *state)
{
	struct calls *calls = state;
	map_for_each(&calls->threads, entry)
		caller_destroy(entry->pointer);
	map_for_each(&calls->goroutines, entry)
		caller_destroy(entry->pointer);
	map_deinit(&calls->threads);
	map_deinit(&calls->goroutines);
	vec_deinit(&calls->ids);
	call_ring_deinit(&calls->ring);
	call_planner_deinit(&calls->planner);
}

static const struct module_ops calls_module = {
	.name = "calls",
	.state_size = sizeof(struct calls),
	.init = calls_init,
	.poll = calls_poll,
	.checkpoint = calls_checkpoint,
	.finish = calls_finish,
	.deinit = calls_deinit,
};
REGISTER(modules, calls_module);
