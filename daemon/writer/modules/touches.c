/* Keeps the sampled page faults that are in a process's own memory, and drops those in files. */
#include <sys/mman.h>

#include "writer/writer.h"

static bool is_private(struct writer *writer, void *state, struct tracer_event *event)
{
	const struct mapping *mapping =
		event->task ? process_mapping(event->task->process, event->touch.addr) : NULL;
	return !mapping || (!(mapping->flags & MAP_SHARED) && mapping->object->path[0] == '[');
}

static struct tracer_error *touches_init(struct writer *writer, void *state, bool *active)
{
	*active = recording_wants(writer_recording(writer), "faults");
	if (*active)
		writer_observe(writer, KIND_BIT(EVENT_touch), is_private, NULL);
	return NULL;
}

static const struct module_ops touches_module = {
	.name = "touches",
	.init = touches_init,
};
REGISTER(modules, touches_module);
