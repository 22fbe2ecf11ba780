/* Says which processes are in containers, and restates it in each segment. */
#include <sys/utsname.h>

#include "base/map_owned.h"
#include "base/shortage.h"
#include "sys/container.h"
#include "wire/outside_records.h"
#include "writer/modules/files.h"

#define SHORT_ID_SIZE 12

struct placement {
	char host[HOST_NAME_SIZE]; /* Empty if it is the machine's. */
	char cgroup[];
};

struct containers {
	struct utsname machine;
	struct map placements; /* By pid, of the processes that are in one. */
};

/* The name that a runtime keeps is unknown to the kernel, but a pod's or a service's is its host's.
 */
static struct tracer_event container_event(struct encoder *encoder, uint32_t pid, uint64_t time,
					   const struct placement *placement)
{
	struct container_id found = { "", bytes_of_string("") };
	container_of_cgroup(placement->cgroup, &found);
	struct bytes name = found.id;
	if (!found.is_name && placement->host[0])
		name = bytes_of_string(placement->host);
	else if (!found.is_name)
		name.size = MIN(name.size, SHORT_ID_SIZE);
	return (struct tracer_event){
		.time = time,
		.kind = EVENT_container,
		.cpu = TRACER_NO_CPU,
		.pid = pid,
		.container = { encoder_string(encoder, name),
			       encoder_string(encoder, bytes_of_string(found.runtime)),
			       encoder_string(encoder, found.id),
			       encoder_string(encoder, bytes_of_string(placement->cgroup)) },
	};
}

static void placement_forget(struct containers *containers, uint32_t pid)
{
	free(map_get(&containers->placements, pid));
	map_remove(&containers->placements, pid);
}

static void take_placement(struct writer *writer, void *state, const struct record *header)
{
	struct containers *containers = state;
	const struct raw_placement *record = (const void *)header;
	const char *cgroup = files_name(writer, record->cgroup);
	size_t size = strlen(cgroup) + 1;
	scoped_free struct placement *placement =
		shortage_if_null(calloc(1, sizeof(*placement) + size));
	/* One that is ending has left its namespaces. */
	if (!placement || !record->host[0] || !model_process(writer_model(writer), header->pid))
		return;
	memcpy(placement->cgroup, cgroup, size);
	/* A service may have a namespace only so that it cannot rename the machine. */
	if (record->own_host &&
	    strncmp(record->host, containers->machine.nodename, sizeof(record->host)) != 0)
		memcpy(placement->host, record->host, sizeof(placement->host) - 1);

	const struct placement *old = map_get(&containers->placements, header->pid);
	bool inside =
		placement->host[0] || container_of_cgroup(cgroup, &(struct container_id){ 0 });
	if (old ? !strcmp(old->host, placement->host) && !strcmp(old->cgroup, cgroup) : !inside)
		return;
	struct tracer_event event =
		container_event(writer_encoder(writer), header->pid, header->time, placement);
	writer_emit(writer, &event);
	placement_forget(containers, header->pid);
	struct map_entry *entry = inside ? map_insert(&containers->placements, header->pid) : NULL;
	if (entry)
		entry->pointer = take_ptr(placement);
}

static bool process_end(struct writer *writer, void *state, struct tracer_event *event)
{
	if (event_ends_process(event))
		placement_forget(state, event->pid);
	return true;
}

static void containers_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	map_for_each(&((struct containers *)state)->placements, entry) {
		struct tracer_event event = container_event(
			writer_encoder(writer), (uint32_t)entry->key, time, entry->pointer);
		event.flags = EVENT_CHECKPOINT;
		encoder_add(writer_encoder(writer), &event);
	}
}

static struct tracer_error *containers_init(struct writer *writer, void *state, bool *active)
{
	if (!(*active = recording_wants(writer_recording(writer), "sched")))
		return NULL;
	uname(&((struct containers *)state)->machine);
	writer_handle(writer, RAW_PLACEMENT, take_placement, state);
	writer_observe(writer, KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop), process_end, state);
	return NULL;
}

static void containers_deinit(struct writer *writer, void *state)
{
	map_free_all(&((struct containers *)state)->placements);
}

static const struct module_ops containers_module = {
	.name = "containers",
	.state_size = sizeof(struct containers),
	.init = containers_init,
	.checkpoint = containers_checkpoint,
	.deinit = containers_deinit,
};
REGISTER(modules, containers_module);
