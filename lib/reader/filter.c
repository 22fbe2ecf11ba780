#include "reader/filter.h"

#include <fnmatch.h>

#include "base/util.h"

static struct tracer_error *copy_set(struct map *set, const uint32_t *numbers, uint32_t count)
{
	for (uint32_t i = 0; numbers && i < count; i++)
		if (!map_insert(set, numbers[i]))
			return tracer_error_nomem();
	return NULL;
}

static struct tracer_error *parse_kinds(const char *list, kind_set *ret)
{
	kind_set kinds = 0;
	while (*(list += strspn(list, ", "))) {
		struct bytes name = { (const unsigned char *)list, strcspn(list, ", ") };
		uint32_t kind = event_kind_find(name);
		if (!kind)
			return tracer_error_create(-EINVAL, "no kind of event is called '%.*s'",
						   (int)name.size, list);
		kinds |= KIND_BIT(kind);
		list += name.size;
	}
	*ret = kinds ?: ALL_KINDS;
	return NULL;
}

/* Reads a field that the caller's struct lacks as zero, and refuses one that this build lacks. */
static struct tracer_error *read_options(const struct tracer_filter *given,
					 struct tracer_filter *ret)
{
	if (given->size < sizeof(given->size))
		return tracer_error_create(-EINVAL, "the filter's size is not set");
	for (size_t i = sizeof(*ret); i < given->size; i++)
		if (((const char *)given)[i])
			return tracer_error_create(-E2BIG, "the filter needs a newer libtracer");
	memcpy(ret, given, MIN(given->size, sizeof(*ret)));
	return NULL;
}

struct tracer_error *filter_init(struct filter *filter, const struct tracer_filter *options)
{
	struct tracer_filter given = { 0 };
	if (options)
		TRY(read_options(options, &given));
	scoped(filter_deinit) struct filter copy = {
		.from = given.from_ns,
		.to = given.to_ns ?: UINT64_MAX,
	};
	TRY(parse_kinds(given.kinds ?: "", &copy.kinds));
	TRY(copy_set(&copy.pids, given.pids, given.pid_count));
	TRY(copy_set(&copy.tids, given.tids, given.tid_count));
	TRY(copy_set(&copy.cpus, given.cpus, given.cpu_count));
	if (given.comm && !(copy.comm = strdup(given.comm)))
		return tracer_error_nomem();
	*filter = copy;
	memset(&copy, 0, sizeof(copy));
	return NULL;
}

void filter_deinit(struct filter *filter)
{
	map_deinit(&filter->pids);
	map_deinit(&filter->tids);
	map_deinit(&filter->cpus);
	free(filter->comm);
}

static bool name_matches(const char *pattern, const struct task *task)
{
	const char *comm = task ? task->comm : "", *title = task ? task_title(task) : NULL;
	/* The kernel keeps 15 bytes of a name, and people type all of it. */
	return !strncmp(pattern, comm, COMM_SIZE - 1) || !fnmatch(pattern, comm, 0) ||
	       (task && !fnmatch(pattern, task_program(task), 0)) ||
	       (title && !fnmatch(pattern, title, 0));
}

bool filter_selects_task(const struct filter *filter, uint32_t pid, uint32_t tid,
			 const struct task *task)
{
	return (!filter->pids.count || map_find(&filter->pids, pid)) &&
	       (!filter->tids.count || map_find(&filter->tids, tid)) &&
	       (!filter->comm || name_matches(filter->comm, task));
}
