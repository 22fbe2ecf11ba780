/* Gives waits and wake-ups their stacks, and restates in each segment the waits that go on. */
#include "base/shortage.h"
#include "wire/wait_records.h"
#include "writer/modules/files.h"
#include "writer/modules/stacks.h"

struct ongoing_wait {
	uint64_t since; /* Tells this wait of the thread from a later one. */
	struct event_wait wait;
	char file[];
};

struct waits {
	struct map ongoing; /* By tid. */
};

static void take_wakeup(struct writer *writer, void *state, const struct record *header)
{
	const struct raw_wakeup *record = (const void *)header;
	struct tracer_event event;
	event_from_header(header, EVENT_wakeup, &event);
	event.pid = record->pid;
	event.tid = record->tid;
	event.heap = (const unsigned char *)record->waker_comm;
	event.wakeup = (struct event_wakeup){
		.waker = record->waker,
		.waker_pid = record->waker_pid,
		.waker_tid = record->waker_tid,
		.interrupt = record->interrupt,
		.period_ns = record->period_ns,
		.stack = writer_stack(writer, header),
		.waker_comm =
			field_span(0, strnlen(record->waker_comm, sizeof(record->waker_comm))),
	};
	writer_emit(writer, &event);
}

/* Without memory for this, only the later segments lack the stack. */
static void ongoing_keep(struct waits *waits, const struct task *task,
			 const struct event_wait *wait, const char *file)
{
	struct map_entry *entry = map_insert(&waits->ongoing, task->tid);
	if (!entry)
		return;
	free(entry->pointer);
	size_t size = strlen(file) + 1;
	struct ongoing_wait *kept = entry->pointer = shortage_if_null(malloc(sizeof(*kept) + size));
	if (!kept)
		return;
	*kept = (struct ongoing_wait){ task->state_since, *wait };
	memcpy(kept->file, file, size);
}

static void take_wait(struct writer *writer, void *state, const struct record *header)
{
	const struct raw_wait *record = (const void *)header;
	const struct task *task = model_task(writer_model(writer), header->tid);
	const struct task *owner = model_task(writer_model(writer), record->owner_tid);
	if (!task)
		return;
	struct tracer_event event = { 0 };
	event_from_header(header, EVENT_wait, &event);
	event.wait = (struct event_wait){
		.flags = record->flags,
		.syscall = record->syscall,
		.one_in = record->one_in,
		.stack = writer_stack(writer, header),
		.futex = record->futex,
		.futex_symbol =
			record->futex ? stacks_of_data(writer, task->process, record->futex) : 0,
		.owner_tid = owner && owner->pid == task->pid ? owner->tid : 0,
		.file = files_string(writer, record->file),
		.polled_file = files_string(writer, record->polled_file),
	};
	if (record->futex)
		stacks_describe_lock(writer, task->process, header, &event.wait);
	if (writer_recording(writer)->tids.count)
		event.wait.flags &= ~(uint64_t)WAIT_ONLY_THREADS_WAKE;
	if (record->flags & WAIT_ONGOING && record->one_in == 1)
		ongoing_keep(state, task, &event.wait, files_name(writer, record->file));
	writer_emit(writer, &event);
}

static void ongoing_restate(struct encoder *encoder, const struct task *task,
			    struct ongoing_wait *kept, uint64_t time)
{
	struct event_wait *wait = &kept->wait;
	wait->stack = encoder_carry_stack(encoder, (uint32_t)wait->stack);
	wait->futex_symbol = encoder_carry_stack(encoder, (uint32_t)wait->futex_symbol);
	wait->file = encoder_string(encoder, bytes_of_string(kept->file));
	encoder_add(encoder, &(struct tracer_event){
				     .time = time,
				     .kind = EVENT_wait,
				     .flags = EVENT_CHECKPOINT,
				     .cpu = TRACER_NO_CPU,
				     .pid = task->pid,
				     .tid = task->tid,
				     .wait = *wait,
			     });
}

static void waits_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct waits *waits = state;
	struct map lasting = { 0 };
	map_for_each(&waits->ongoing, entry) {
		struct ongoing_wait *kept = entry->pointer;
		const struct task *task = model_task(writer_model(writer), (uint32_t)entry->key);
		bool lasts = kept && task && task->state == TASK_BLOCKED &&
			     task->state_since == kept->since;
		struct map_entry *again = lasts ? map_insert(&lasting, entry->key) : NULL;
		if (!again) {
			free(kept);
			continue;
		}
		again->pointer = kept;
		ongoing_restate(writer_encoder(writer), task, kept, time);
	}
	map_deinit(&waits->ongoing);
	waits->ongoing = lasting;
}

static struct tracer_error *waits_init(struct writer *writer, void *state, bool *active)
{
	if (!(*active = recording_wants(writer_recording(writer), "sched")))
		return NULL;
	writer_handle(writer, RAW_WAKEUP, take_wakeup, state);
	writer_handle(writer, RAW_WAIT, take_wait, state);
	return NULL;
}

static void waits_deinit(struct writer *writer, void *state)
{
	struct waits *waits = state;
	map_for_each(&waits->ongoing, entry)
		free(entry->pointer);
	map_deinit(&waits->ongoing);
}

static const struct module_ops waits_module = {
	.name = "waits",
	.state_size = sizeof(struct waits),
	.init = waits_init,
	.checkpoint = waits_checkpoint,
	.deinit = waits_deinit,
};
REGISTER(modules, waits_module);
