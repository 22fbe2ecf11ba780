/* Which processes have which language runtimes. Only the writer's thread calls these. */
#pragma once

#include "writer/stacks/remote_host.h"

struct process_runtimes {
	uint32_t pid;
	struct runtime_set set;
	uint64_t revision; /* Changes when a walk might come out differently. */
	uint64_t retry_ns; /* When to ask again those that were not ready. */
};

/* A runtime whose mapping has arrived, but has not had its turn yet. */
struct early_runtime {
	struct runtime_process *runtime;
	uint64_t start, time;
};

/* Starts zeroed, but for the host. */
struct runtimes {
	struct remote_host remote;
	struct map processes; /* struct process_runtimes, by the process's index. */
	VEC(struct early_runtime) early;
};

/* Attaches ahead of the model, so that BPF has the plan as soon as can be. */
void runtimes_preview(struct runtimes *runtimes, const struct tracer_event *mapping);
/* Takes a mapping event that the model has applied. */
void runtimes_notice(struct runtimes *runtimes, const struct model *model,
		     const struct tracer_event *mapping);
/* It lasts until runtimes_poll(). tid is a thread of the process. NULL when memory runs out. */
struct process_runtimes *runtimes_of(struct runtimes *runtimes, const struct model *model,
				     const struct process *process, uint32_t tid);
/* The same if it has been asked for before, else NULL. It changes nothing. */
static inline const struct process_runtimes *runtimes_known(const struct runtimes *runtimes,
							    const struct process *process)
{
	return map_get(&runtimes->processes, process->index);
}

/* Passes on a RAW_RUNTIME_NOTE. */
void runtimes_note(struct runtimes *runtimes, const struct model *model,
		   const struct record *record);
/* Between rounds, while no thread walks: forgets the processes that have gone, polls the rest. */
void runtimes_poll(struct runtimes *runtimes, const struct model *model);
void runtimes_detach_all(struct runtimes *runtimes);
void runtimes_deinit(struct runtimes *runtimes);
