/* Names the hits of --watch, and drops those of programs that have something else at the address.
 */
#include "shared/watches.h"
#include "writer/modules/heap/heap.h"
#include "writer/modules/stacks.h"

static bool watch_applies(const struct watch *watch, const struct process *process)
{
	if (!watch->file)
		return true;
	const struct mapping *mapping = process ? process_mapping(process, watch->anchor) : NULL;
	return mapping && strstr(mapping->object->path, watch->file);
}

static void on_hit(struct writer *writer, void *state, const struct record *record)
{
	const struct watches *watches = state;
	struct tracer_event event;
	event_begin(&event, record, EVENT_watch);
	event.watch = *(const struct event_watch *)(record + 1);
	for (const struct watch *watch = watches->all; watch < watches->all + watches->count;
	     watch++) {
		if (watch->addr != event.watch.addr ||
		    !watch_applies(watch, model_process(writer_model(writer), record->pid)))
			continue;
		event.watch.size = watch->size;
		event.watch.value >>= 8 * (watch->addr % sizeof(uint64_t));
		event.watch.value &= UINT64_MAX >> (64 - 8 * watch->size);
		event.watch.name =
			encoder_string(writer_encoder(writer), bytes_of_string(watch->name));
		event.watch.stack = writer_stack(writer, record);
		writer_emit(writer, &event);
		return;
	}
}

/* The instruction to name is the one that has just run. */
static bool start_at_writer(const struct record *record, struct stack_snapshot *snapshot)
{
	return snapshot->ip_is_return = true;
}

static struct tracer_error *watch_init(struct writer *writer, void *state, bool *active)
{
	struct watches *watches = state;
	TRY(watches_parse(writer_recording(writer), watches));
	*active = watches->count > 0;
	if (!*active)
		return NULL;
	writer_handle(writer, EVENT_watch, on_hit, state);
	stacks_set_start(writer, EVENT_watch, start_at_writer);
	return NULL;
}

static const struct module_ops watch_module = {
	.name = "watch",
	.state_size = sizeof(struct watches),
	.init = watch_init,
};
REGISTER(modules, watch_module);
