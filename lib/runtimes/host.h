/* The side of runtime.h that the writer, or a test, takes: it creates processes and runs hooks. */
#pragma once

#include "runtimes/functions.h"
#include "runtimes/runtime.h"
#include "symbols/exports.h"

struct runtime_pause {
	enum runtime_id runtime;
	char collector[64];
	uint64_t count, duration_ns; /* No count, no pause. */
};

/* What runtime.h asks of the world. Addresses are the file's own. open and warn must be
 * thread-safe. */
struct runtime_host {
	void (*symbols)(struct runtime_process *process, const char *glob, export_fn *fn,
			void *arg);
	bool (*read_file)(struct runtime_process *process, uint64_t address, void *ret,
			  size_t size);
	void (*set_plan)(struct runtime_process *process, const struct runtime_plan *plan);
	int (*open)(struct runtime_host *host, const struct object *object);
	void (*name_late)(struct runtime_process *process, struct bytes names);
	void (*warn)(struct runtime_host *host, const char *text);
	uint32_t (*find_thread)(struct runtime_process *process, uint32_t inner_tid);
	bool (*switch_go_sampling)(struct runtime_process *process, uint64_t address, bool on);
	struct function_table functions;
	struct runtime_pause pause; /* What the last note told of, until the host takes it. */
	uint64_t tasks_limit_ns;    /* For listing one process's; 0 for the default. */
};

struct runtime_process {
	/* The creator's. */
	const struct runtime_ops *ops;
	struct runtime_host *host;
	struct object *object; /* The one with the marker. */
	uint64_t bias;	       /* From its addresses to the process's. */
	uint32_t pid;
	int memory_fd; /* An offset in it is an address. -1 if the process has gone. */

	pthread_mutex_t lock; /* Held around every hook. */
	enum runtime_attach status;
	bool has_state; /* attach() has run, so detach() must. */
	void *state;
	uint64_t deadline_ns; /* If set, reads fail from then on. */
};

/* Takes over memory_fd, and a reference of its own to the object. NULL when memory runs out. */
struct runtime_process *runtime_process_create(const struct runtime_process *settings);
void runtime_process_destroy(struct runtime_process *process); /* Accepts NULL. */
/* Calls attach(), unless it has answered for good. parent, of a fork, may be NULL. */
void runtime_process_attach(struct runtime_process *process, struct runtime_process *parent);
/* For one without a marker. */
void runtime_process_show(struct runtime_process *process, const struct mapping *mapping);
/* Makes it let go of the host's functions, so that their table can be cleared. */
void runtime_process_forget(struct runtime_process *process);

static inline void runtime_lock(struct runtime_process *process)
{
	pthread_mutex_lock(&process->lock);
}

static inline void runtime_unlock(struct runtime_process *process)
{
	pthread_mutex_unlock(&process->lock);
}

/* The runtimes of one process, as when Java embeds Python. */
#define RUNTIME_SET_LIMIT 4

struct runtime_set {
	struct runtime_process *items[RUNTIME_SET_LIMIT];
	size_t count;
};

/* One for each thread that walks. It borrows the unwinder. NULL when memory runs out. */
struct runtime_stack *runtime_stack_create(struct unwinder *unwinder);
void runtime_stack_destroy(struct runtime_stack *stack); /* Accepts NULL. */

/*
 * unwinder_walk() with the frames of the process's runtimes. The frames last until the next call.
 */
const struct unwound_frame *runtime_stack_walk(struct runtime_stack *stack,
					       const struct process *process,
					       const struct runtime_set *runtimes,
					       const struct runtime_capture *capture,
					       size_t *count);

typedef void runtime_task_fn(void *arg, const char *state, const struct unwound_frame *frames,
			     size_t count);

/* Calls fn for each task of one runtime of the process. */
void runtime_tasks_list(struct runtime_stack *stack, const struct process *process,
			struct runtime_process *runtime, runtime_task_fn *fn, void *arg);
