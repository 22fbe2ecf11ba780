/* Restates in each segment who holds the locks that threads still wait for. */
#include "base/map_owned.h"
#include "base/shortage.h"
#include "wire/outside_records.h"
#include "writer/modules/files.h"

/* Strings last only for a segment, so it has their text. */
struct lock_wait {
	uint32_t pid;
	struct event_file_lock lock;
	char comm[COMM_SIZE];
	char file[];
};

struct file_locks {
	struct map waits; /* By tid. */
};

static void wait_forget(struct file_locks *locks, uint32_t tid)
{
	free(map_get(&locks->waits, tid));
	map_remove(&locks->waits, tid);
}

static void take_lock(struct writer *writer, void *state, const struct record *header)
{
	struct file_locks *locks = state;
	const struct raw_file_lock *record = (const void *)header;
	struct tracer_event event;
	if (!writer_convert(writer, header, &event))
		return;
	event.file_lock.file = files_string(writer, record->name);
	writer_emit(writer, &event);

	wait_forget(locks, header->tid);
	if (!record->event.waits)
		return;
	const char *file = files_name(writer, record->name);
	size_t size = strlen(file) + 1;
	struct map_entry *entry = map_insert(&locks->waits, header->tid);
	struct lock_wait *wait = entry ? shortage_if_null(malloc(sizeof(*wait) + size)) : NULL;
	if (!wait)
		return;
	*wait = (struct lock_wait){ header->pid, record->event };
	bytes_to_string(event_bytes(&event, record->event.holder_comm), wait->comm, COMM_SIZE);
	memcpy(wait->file, file, size);
	entry->pointer = wait;
}

static bool wait_end(struct writer *writer, void *state, struct tracer_event *event)
{
	if (((struct file_locks *)state)->waits.count)
		wait_forget(state, event->tid);
	return true;
}

static void locks_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct encoder *encoder = writer_encoder(writer);
	map_for_each(&((struct file_locks *)state)->waits, entry) {
		const struct lock_wait *wait = entry->pointer;
		if (!wait)
			continue;
		struct tracer_event event = {
			.time = time,
			.kind = EVENT_file_lock,
			.flags = EVENT_CHECKPOINT,
			.cpu = TRACER_NO_CPU,
			.pid = wait->pid,
			.tid = (uint32_t)entry->key,
			.file_lock = wait->lock,
		};
		event.file_lock.file = encoder_string(encoder, bytes_of_string(wait->file));
		event.file_lock.holder_comm = encoder_string(encoder, bytes_of_string(wait->comm));
		encoder_add(encoder, &event);
	}
}

static struct tracer_error *locks_init(struct writer *writer, void *state, bool *active)
{
	if (!(*active = recording_wants(writer_recording(writer), "sched")))
		return NULL;
	writer_handle(writer, EVENT_file_lock, take_lock, state);
	writer_observe(writer, KIND_BIT(EVENT_wakeup) | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop),
		       wait_end, state);
	return NULL;
}

static void locks_deinit(struct writer *writer, void *state)
{
	map_free_all(&((struct file_locks *)state)->waits);
}

static const struct module_ops locks_module = {
	.name = "file_locks",
	.state_size = sizeof(struct file_locks),
	.init = locks_init,
	.checkpoint = locks_checkpoint,
	.deinit = locks_deinit,
};
REGISTER(modules, locks_module);
