#include "analysis/outside/containers.h"

#include "query/walk.h"

static const struct column columns[] = {
	{ "name", "Container", CELL_TEXT },
	{ "runtime", "Runtime", CELL_TEXT },
	{ "id", NULL, CELL_TEXT },
	{ "pid", "First PID", CELL_ID },
	{ "comm", "Process", CELL_TEXT },
	{ "cgroup", "Cgroup", CELL_TEXT },
	{ 0 },
};

struct containers {
	const struct tracer_reader *reader;
	struct rows *rows;
	struct map *listed;
};

static struct cell cell_string(const struct tracer_reader *reader, uint64_t id)
{
	return cell_text(id ? reader_string(reader, (uint32_t)id) : NULL);
}

static struct tracer_error *container_add(void *arg, const struct tracer_event *event)
{
	const struct containers *containers = arg;
	const struct tracer_reader *reader = containers->reader;
	const struct event_container *container = &event->container;
	const struct task *leader = model_task(reader_model(reader), event->pid);
	uint64_t key = container->name << 32 | container->id;
	if (!container->name || !leader || !reader_selects_task(reader, leader) ||
	    map_find(containers->listed, key))
		return NULL;
	rows_add(containers->rows, cell_string(reader, container->name),
		 cell_string(reader, container->runtime), cell_string(reader, container->id),
		 cell_number(event->pid), cell_text(leader->comm),
		 cell_string(reader, container->cgroup));
	return map_insert(containers->listed, key) ? NULL : tracer_error_nomem();
}

struct tracer_error *containers_list(struct tracer_reader *reader, struct rows *rows)
{
	scoped(map_deinit) struct map listed = { 0 };
	rows_init(rows, columns);
	reader_keep_only(reader, KEEP_IDS);
	TRY(events_for_each_unfiltered(reader, KIND_BIT(EVENT_container), container_add,
				       &(struct containers){ reader, rows, &listed }));
	return rows_error(rows);
}
