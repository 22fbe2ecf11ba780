/* A reader's copy of a struct tracer_filter. */
#pragma once

#include "model/model.h"

struct filter {
	struct map pids, tids, cpus; /* Sets; an empty one matches everything. */
	char *comm;
	kind_set kinds;
	uint64_t from, to;
};

/* NULL gives the filter that matches everything. On failure there is nothing to deinit. */
struct tracer_error *filter_init(struct filter *filter, const struct tracer_filter *options);
void filter_deinit(struct filter *filter);

/* task is NULL for an event of no thread. */
bool filter_selects_task(const struct filter *filter, uint32_t pid, uint32_t tid,
			 const struct task *task);

static inline bool filter_selects_cpu(const struct filter *filter, uint32_t cpu)
{
	return !filter->cpus.count || map_find(&filter->cpus, cpu);
}

/* Whether anything but kind and time matters. */
static inline bool filter_is_narrow(const struct filter *filter)
{
	return filter->pids.count || filter->tids.count || filter->cpus.count || filter->comm;
}
