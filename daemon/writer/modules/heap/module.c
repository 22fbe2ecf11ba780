/* Turns the heap's records, from BPF or from the hooks' ring, into events. */
#include "writer/modules/heap/heap.h"

#include <inttypes.h>

#include "shared/buffer_size.h"
#include "shared/heap_request.h"
#include "sys/user_ring.h"
#include "wire/hook_trap.h"
#include "writer/modules/heap/allocators.h"
#include "writer/modules/heap/live_heap.h"
#include "writer/modules/heap/profile.h"
#include "writer/modules/heap/sent_stacks.h"
#include "writer/modules/heap/windows.h"
#include "writer/modules/stacks.h"

#define UNFOLLOWED_WARNING_LIMIT 5
/* Runtimes' own profiles are read this often, or so rarely as to take this part of a CPU. */
#define PROFILE_INTERVAL_NS (80 * MSEC)
#define PROFILE_CPU_FRACTION 50
#define TOKEN_MARK (1u << 31) /* In the tid of a record that came through the ring. */

struct heap_process {
	struct live_heap live;
	struct heap_windows windows;
	struct heap_profile profile;
	struct sent_stacks stacks;
	bool started; /* Else it has exec'd, and nothing has been heard from it. */
	char comm[COMM_SIZE];
};

struct heap {
	struct user_ring_reader ring; /* Zeroed with uprobes alone. */
	struct planner planner;	      /* Zeroed with the preload library. */
	uint64_t interval, sent_bytes, poll_time;
	uint64_t profile_time, profile_due;
	/* For each round. Those of two or three rounds can meet in one CPU's buffer. */
	int64_t capture_room;
	struct writer *writer;
	struct map processes; /* By pid. */
	struct map tids,
		tokens; /* Each by the other: a thread's records in the ring have a token. */
	uint32_t last_claimed, last_tid;
	struct heap_process *last_process;
	unsigned warnings;
	bool paused, preloads;
};

static const struct module_ops heap_module;

static void heap_fail(struct writer *writer)
{
	writer_fail(writer, tracer_error_wrap(tracer_error_nomem(), "follow the heap"));
}

static struct heap_process *process_get(struct heap *heap, uint32_t pid)
{
	struct map_entry *entry = map_insert(&heap->processes, pid);
	if (entry && entry->pointer)
		return entry->pointer;
	struct heap_process *process = entry ? calloc(1, sizeof(*process)) : NULL;
	if (!process) {
		map_remove(&heap->processes, pid);
		heap_fail(heap->writer);
		return NULL;
	}
	process->windows.live = &process->live;
	process->stacks = (struct sent_stacks){ &process->live, &heap->sent_bytes };
	process->live.pid = pid;
	process->live.interval = process->live.start.interval = heap->interval;
	process->live.start.method = heap->preloads ? HEAP_BY_PRELOAD : HEAP_BY_UPROBES;
	return entry->pointer = process;
}

static struct heap_process *process_start(struct heap *heap, const struct record *record,
					  uint64_t prior_bytes)
{
	struct heap_process *process = process_get(heap, record->pid);
	if (!process || (process->started && !prior_bytes))
		return process;
	process->started = true;
	process->live.start.prior_bytes = prior_bytes;
	struct tracer_event event;
	event_begin(&event, record, EVENT_heap_start);
	event.heap_start = process->live.start;
	writer_emit(heap->writer, &event);
	return process;
}

static void agent_note(struct heap *heap, uint32_t pid)
{
	struct heap_process *process = heap->preloads ? NULL : process_get(heap, pid);
	if (process)
		process->live.start.method = HEAP_BY_AGENT;
}

static void process_destroy(struct heap_process *process)
{
	sent_stacks_forget(&process->stacks, UINT64_MAX);
	heap_profile_deinit(&process->profile);
	heap_windows_deinit(&process->windows);
	live_heap_deinit(&process->live);
	free(process);
}

/* Puts the real ids in the header. NULL unless the thread is a target. */
static struct heap_process *process_of(struct heap *heap, struct record *header)
{
	uint32_t claimed = header->tid;
	if (unlikely(claimed != heap->last_claimed || !heap->last_process)) {
		const struct map_entry *entry = map_find(&heap->tids, claimed & ~TOKEN_MARK);
		uint32_t tid = !(claimed & TOKEN_MARK) ? claimed
			       : entry		       ? (uint32_t)entry->value
						       : 0;
		const struct task *task = model_task(writer_model(heap->writer), tid);
		if (!task)
			return NULL;
		header->pid = task->pid;
		header->tid = heap->last_tid = task->tid;
		heap->last_claimed = claimed;
		if (!(heap->last_process = process_start(heap, header, 0)))
			return NULL;
	}
	header->pid = heap->last_process->live.pid;
	header->tid = heap->last_tid;
	return heap->last_process;
}

static bool start_at_allocators_caller(const struct record *record, struct stack_snapshot *snapshot)
{
	if (record->kind == RAW_HEAP_TRAP)
		return snapshot_leave_frame(snapshot,
					    ((const struct heap_trap_record *)record)->frame);
	if (record->kind == RAW_HEAP_CALL
		    ? ((const struct heap_call_record *)record)->flags & HEAP_CALL_AT_RET
		    : ((const struct heap_alloc_record *)record)->stack_key == HEAP_TAKEN_AT_RET)
		return snapshot_return(snapshot);
	return snapshot->ip_is_return = true;
}

static void on_alloc(struct writer *writer, void *state, const struct record *record)
{
	struct heap *heap = state;
	const struct heap_alloc_record *alloc = (const void *)record;
	struct record header = *record;
	struct heap_process *process = process_of(heap, &header);
	if (!process)
		return;
	/* While paused too: the record may be the only one that has these frames. */
	struct live_site *site =
		record->tid & TOKEN_MARK
			? sent_stacks_site(&process->stacks, writer, alloc)
			: live_heap_site(&process->live, writer_stack(writer, record));
	if (!site ||
	    (!heap->paused && !live_heap_alloc(&process->live, writer, &header,
					       alloc->addr & ~HEAP_TEMPORARY, alloc->size, site)))
		heap_fail(writer);
}

static void on_free(struct writer *writer, void *state, const struct record *record)
{
	struct record header = *record;
	struct heap_process *process = process_of(state, &header);
	if (process)
		live_heap_free(&process->live, writer, &header,
			       ((const struct heap_record *)record)->value, UINT64_MAX);
}

static void on_resize(struct writer *writer, void *state, const struct record *record)
{
	const struct heap_resize_record *resize = (const void *)record;
	struct record header = *record;
	struct heap_process *process = process_of(state, &header);
	if (process)
		live_heap_free(&process->live, writer, &header, resize->value, resize->began);
}

static void on_call(struct writer *writer, void *state, const struct record *record)
{
	const struct heap_call_record *call = (const void *)record;
	struct record header = *record;
	struct heap_process *process = process_of(state, &header);
	if (!process)
		return;
	bool has_stack = call->flags & HEAP_CALL_HAS_STACK;
	struct live_site *site =
		has_stack ? live_heap_site(&process->live, writer_stack(writer, record)) : NULL;
	if ((has_stack && !site) || !heap_windows_call(&process->windows, call, site))
		heap_fail(writer);
}

static void on_edge(struct writer *writer, void *state, const struct record *record)
{
	struct heap *heap = state;
	struct heap_process *process = map_get(&heap->processes, record->pid);
	if (process && process->started && process->live.start.method == HEAP_BY_UPROBES &&
	    !heap_windows_edge(&process->windows, writer, (const void *)record))
		heap_fail(writer);
}

/* The model has yet to take an exit, so the process's last events can still be emitted. */
static bool on_windows_event(struct writer *writer, void *state, struct tracer_event *event)
{
	struct heap *heap = state;
	struct heap_process *process = map_get(&heap->processes, event->pid);
	const struct process *known = model_process(writer_model(writer), event->pid);
	if (!process || !known)
		return true;
	struct record place = { event->time, event->pid, event->tid, .cpu = RECORD_NO_CPU };
	if (event->kind == EVENT_exit && known->threads == 1)
		heap_windows_finish(&process->windows, writer, &place);
	else if (event->kind != EVENT_exit)
		heap_windows_observe(&process->windows, event);
	return true;
}

/* Calls fn for each process that is still there, with a place for events. */
static void windows_visit(struct heap *heap, uint64_t time,
			  void (*fn)(struct heap_windows *, struct writer *, const struct record *))
{
	map_for_each(&heap->processes, entry) {
		struct heap_process *process = entry->pointer;
		struct record place = { time, process->live.pid, process->windows.tid,
					.cpu = RECORD_NO_CPU };
		if (model_task(writer_model(heap->writer), place.tid))
			fn(&process->windows, heap->writer, &place);
	}
}

static void profile_read(void *arg, struct runtime_process *runtime)
{
	struct heap *heap = arg;
	struct record place = { heap->profile_time, runtime->pid, runtime->pid,
				.cpu = RECORD_NO_CPU };
	if (!runtime->ops->list_heap || !model_task(writer_model(heap->writer), place.tid))
		return;
	struct heap_process *process = process_start(heap, &place, 0);
	if (process &&
	    !heap_profile_read(&process->profile, &process->live, heap->writer, runtime, &place))
		heap_fail(heap->writer);
}

static void profiles_read(struct heap *heap, uint64_t time)
{
	uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	heap->profile_time = time;
	stacks_each_runtime(heap->writer, profile_read, heap);
	uint64_t took = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
	heap->profile_due = time + MAX(PROFILE_INTERVAL_NS, MIN(took * PROFILE_CPU_FRACTION, SEC));
}

/* The client's number for the process may not be ours, so all that have the agent are marked. */
static void agents_cut_short(struct heap *heap, uint64_t time)
{
	map_for_each(&writer_model(heap->writer)->tasks, entry) {
		const struct task *task = entry->pointer;
		struct heap_process *process = map_get(&heap->processes, task->pid);
		struct record place = { time, task->pid, task->tid, .cpu = RECORD_NO_CPU };
		if (process && process->started && process->live.start.method == HEAP_BY_AGENT)
			live_heap_flag(&process->live, heap->writer, &place, HEAP_CUT_SHORT);
	}
}

static void on_start(struct writer *writer, void *state, const struct record *record)
{
	uint64_t value = ((const struct heap_record *)record)->value;
	if (value == HEAP_START_WITHDRAWN)
		return agents_cut_short(state, record->time);
	if (value & HEAP_START_BY_AGENT)
		agent_note(state, record->pid);
	process_start(state, record, value & ~HEAP_START_BY_AGENT);
}

/* A thread that was killed in the middle of a record has left its shard locked. */
static void token_retire(struct heap *heap, uint32_t tid)
{
	const struct map_entry *entry = map_find(&heap->tokens, tid);
	heap->last_process = NULL;
	if (!entry)
		return;
	user_ring_unlock(&heap->ring, (uint32_t)entry->value);
	map_remove(&heap->tids, entry->value);
	map_remove(&heap->tokens, tid);
}

void heap_hello(struct writer *writer, const struct record *record, uint32_t token)
{
	struct heap *heap = writer_module(writer, &heap_module);
	if (!heap || !heap->ring.ring)
		return;
	token_retire(heap, record->tid);
	struct map_entry *by_token = map_insert(&heap->tids, token);
	struct map_entry *by_tid = map_insert(&heap->tokens, record->tid);
	if (!by_token || !by_tid) {
		heap_fail(writer);
		return;
	}
	by_token->value = record->tid;
	by_tid->value = token;
	agent_note(heap, record->pid);
	process_start(heap, record, 0);
}

static void on_trap(struct writer *writer, void *state, const struct record *record)
{
	const struct heap_trap_record *trap = (const void *)record;
	struct heap_process *process;
	if (trap->op == TRAP_HELLO)
		heap_hello(writer, record, (uint32_t)trap->argument);
	else if (trap->op == TRAP_STACK && (process = process_start(state, record, 0)))
		sent_stacks_keep_capture(&process->stacks, writer, trap);
}

static void unfollowed_warn(struct heap *heap, const struct heap_process *process)
{
	if (heap->preloads && !process->started && heap->warnings++ < UNFOLLOWED_WARNING_LIMIT)
		writer_warn(heap->writer,
			    "the heap of %s (pid %u) was not followed: it is 32-bit; or it is "
			    "static or changed its user or environment, and needs "
			    "--heap-method uprobes",
			    process->comm, process->live.pid);
}

static bool on_process_event(struct writer *writer, void *state, struct tracer_event *event)
{
	struct heap *heap = state;
	if (event->kind == EVENT_region) {
		heap->paused = !event->region.recording;
		return true;
	}
	token_retire(heap, event->kind == EVENT_exec ? (uint32_t)event->exec.old_tid : event->tid);
	struct heap_process *process = map_get(&heap->processes, event->pid);
	/* The model counts a thread until the event after its last. */
	if (event->kind != EVENT_exec && event->task && event->task->process->threads > 1)
		return true;
	if (process) {
		if (event->kind != EVENT_exec)
			unfollowed_warn(heap, process);
		process_destroy(process);
		map_remove(&heap->processes, event->pid);
	}
	if (event->kind == EVENT_exec && event->task && (process = process_get(heap, event->pid))) {
		memcpy(process->comm, event->task->comm, COMM_SIZE);
		process->profile.counts_allocs = true;
	}
	return true;
}

static bool ring_take(void *arg, uint32_t shard, struct record *record)
{
	struct heap *heap = arg;
	size_t least = record->kind == RAW_HEAP_ALLOC	 ? sizeof(struct heap_alloc_record)
		       : record->kind == RAW_HEAP_RESIZE ? sizeof(struct heap_resize_record)
							 : sizeof(struct heap_record);
	if (record->kind < RAW_HEAP_ALLOC || record->kind > RAW_HEAP_RESIZE ||
	    record->size < least) {
		writer_lost(heap->writer, "heap", "the program overwrote the library's ring", 1);
		return true;
	}
	/* A time in the future would wait in the writer for good. */
	if (unlikely(record->time > heap->poll_time))
		record->time = MIN(record->time, heap->poll_time = now_ns());
	record->tid |= TOKEN_MARK;
	writer_push(heap->writer, record);
	return true;
}

static void heap_poll(struct writer *writer, void *state)
{
	struct heap *heap = state;
	windows_visit(heap, writer_time(writer), heap_windows_poll);
	if (writer_time(writer) >= heap->profile_due)
		profiles_read(heap, writer_time(writer));
	if (!heap->preloads)
		probe_plan_serve(writer, HEAP_CHANNEL, allocators_plan, &heap->planner);
	if (!heap->ring.ring)
		return;
	__atomic_store_n(&heap->ring.ring->capture_room,
			 writer_is_behind(writer) ? 1 : heap->capture_room, __ATOMIC_RELAXED);
	uint64_t lost = user_ring_read(&heap->ring, ring_take, heap);
	if (lost)
		writer_lost(writer, "heap",
			    "the writer stalled for seconds; write to a faster disk", lost);
}

/* The others' exits were lost, and their stacks' ids mean nothing in the new segment. */
static void processes_keep_only(struct heap *heap, const struct map *living)
{
	scoped_vec VEC(uint64_t) gone = { 0 };
	map_for_each(&heap->processes, entry)
		if (!map_find(living, entry->key) && !vec_push(&gone, entry->key))
			heap_fail(heap->writer);
	vec_for_each(&gone, pid) {
		process_destroy(map_get(&heap->processes, *pid));
		map_remove(&heap->processes, *pid);
	}
	heap->last_process = NULL;
}

static void heap_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct heap *heap = state;
	struct map done = { 0 };
	/* By thread, since a process's first may be gone. */
	map_for_each(&writer_model(writer)->tasks, entry) {
		const struct task *task = entry->pointer;
		struct heap_process *process = map_get(&heap->processes, task->pid);
		if (!process || map_find(&done, task->pid))
			continue;
		if (!sent_stacks_forget(&process->stacks, time - MIN(time, 2 * HEAP_KEY_LIFE_NS)) ||
		    !map_insert(&done, task->pid) ||
		    (process->started &&
		     !live_heap_checkpoint(&process->live, writer, task->tid, time)))
			heap_fail(writer);
	}
	processes_keep_only(heap, &done);
	map_deinit(&done);
}

static void heap_finish(struct writer *writer, void *state, uint64_t time)
{
	struct heap *heap = state;
	windows_visit(heap, time, heap_windows_finish);
	profiles_read(heap, time);
	map_for_each(&heap->processes, entry)
		unfollowed_warn(heap, entry->pointer);
}

static struct tracer_error *heap_init(struct writer *writer, void *state, bool *active)
{
	struct heap *heap = state;
	const struct recording *recording = writer_recording(writer);
	*active = recording_wants(recording, "heap");
	if (!*active)
		return NULL;
	heap->writer = writer;
	heap->interval = heap_request_interval(recording);
	heap->capture_room = (int64_t)buffer_size_choose(recording) / 4;
	heap->paused = recording_flag(recording, "paused");
	writer_handle(writer, RAW_HEAP_ALLOC, on_alloc, heap);
	writer_handle(writer, RAW_HEAP_FREE, on_free, heap);
	writer_handle(writer, RAW_HEAP_RESIZE, on_resize, heap);
	writer_handle(writer, RAW_HEAP_START, on_start, heap);
	writer_handle(writer, RAW_HEAP_TRAP, on_trap, heap);
	writer_handle(writer, RAW_HEAP_CALL, on_call, heap);
	writer_handle(writer, RAW_HEAP_EDGE, on_edge, heap);
	writer_screen(writer,
		      KIND_BIT(EVENT_resident) | KIND_BIT(EVENT_usage) | KIND_BIT(EVENT_exit),
		      on_windows_event, heap);
	stacks_set_start(writer, RAW_HEAP_CALL, start_at_allocators_caller);
	stacks_set_start(writer, RAW_HEAP_ALLOC, start_at_allocators_caller);
	stacks_set_start(writer, RAW_HEAP_TRAP, start_at_allocators_caller);
	writer_observe(writer,
		       KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop) |
			       KIND_BIT(EVENT_region),
		       on_process_event, heap);
	heap->preloads = heap_request_preloads(recording);
	if (!heap->preloads) {
		writer_watch(writer, writer_channel(writer, HEAP_CHANNEL));
		TRY(allocators_planner_init(&heap->planner));
	}
	if (heap_request_trap(recording) >= 0) {
		char pause[24];
		snprintf(pause, sizeof(pause), "%" PRIu64,
			 message_number(&recording->request, "heap_pause_ns"));
		writer_set_info(writer, "heap_pause_ns", pause);
	}
	int ring = heap_request_ring(recording);
	if (ring < 0)
		return NULL;
	TRY(user_ring_reader_init(&heap->ring, ring));
	/* A command may allocate before the first round. */
	__atomic_store_n(&heap->ring.ring->capture_room, heap->capture_room, __ATOMIC_RELAXED);
	return NULL;
}

static void heap_deinit(struct writer *writer, void *state)
{
	struct heap *heap = state;
	user_ring_reader_deinit(&heap->ring);
	planner_deinit(&heap->planner);
	map_for_each(&heap->processes, entry)
		process_destroy(entry->pointer);
	map_deinit(&heap->processes);
	map_deinit(&heap->tids);
	map_deinit(&heap->tokens);
}

static const struct module_ops heap_module = {
	.name = "heap",
	.state_size = sizeof(struct heap),
	.init = heap_init,
	.poll = heap_poll,
	.checkpoint = heap_checkpoint,
	.finish = heap_finish,
	.deinit = heap_deinit,
};
REGISTER(modules, heap_module);
