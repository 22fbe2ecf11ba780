#include "analysis/memory/resident.h"

#include "base/map_owned.h"

struct readings {
	uint64_t first, last;
};

static void process_forget(struct resident *resident, uint32_t pid)
{
	scoped_free struct readings *readings = map_get(&resident->processes, pid);
	if (!readings)
		return;
	resident->level -= (int64_t)(readings->last - readings->first);
	map_remove(&resident->processes, pid);
}

static bool process_is_selected(const struct tracer_reader *reader, uint32_t pid)
{
	const struct model *model = reader_model(reader);
	return model_process(model, pid) && reader_selects_task(reader, model_task(model, pid));
}

struct tracer_error *resident_event(struct resident *resident, const struct tracer_reader *reader,
				    const struct tracer_event *event)
{
	if (event->kind == EVENT_exec || event_ends_process(event))
		process_forget(resident, event->pid);
	if (event->kind != EVENT_resident || event->time < reader_from_ns(reader) ||
	    !process_is_selected(reader, event->pid))
		return NULL;
	struct readings *readings =
		map_get_zeroed(&resident->processes, event->pid, sizeof(*readings));
	if (!readings)
		return tracer_error_nomem();
	/* No sum of sizes that a kernel gives can overflow. */
	uint64_t bytes = MIN(event->resident.private_bytes, 1ULL << 44);
	if (!readings->first)
		*readings = (struct readings){ bytes, bytes };
	resident->level += (int64_t)(bytes - readings->last);
	readings->last = bytes;
	resident->rise = MAX(resident->rise, (uint64_t)MAX(resident->level, 0));
	resident->known = true;
	return NULL;
}

void resident_deinit(struct resident *resident)
{
	map_free_all(&resident->processes);
}
