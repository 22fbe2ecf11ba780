/* Tasks, processes and mappings as of the last event applied. Writer and reader each keep one. */
#pragma once

#include "arch/page.h"
#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "format/event.h"
#include "format/object.h"
#include "model/title.h"

#define COMM_SIZE 16

struct mapping {
	uint64_t start, end, offset;
	uint64_t since; /* The time of the event that announced it. */
	uint32_t prot, flags;
	struct object *object; /* Never NULL. Anonymous memory is "[anon]", "[heap]", "[stack]". */
};

/* One program in one process: an exec starts a new one. */
struct process {
	uint32_t pid, parent_pid, exec_count;
	uint32_t index;		/* Dense and never reused, to index arrays with. */
	uint32_t threads;	/* Those still followed. */
	uint64_t revision;	/* Changes whenever the mappings do. */
	uint64_t code_revision; /* The same for the executable ones, within this process. */
	char *argv;		/* Each argument is followed by a NUL. */
	size_t argv_size;
	char title[TITLE_SIZE]; /* command_line_title() of argv. */
	void *mappings;		/* Emptied at the event after the last exit. */
};

struct task {
	uint32_t pid, tid;
	uint32_t index;		    /* Dense and never reused; a reused tid is another task. */
	uint32_t cpu, previous_cpu; /* Of its last two switch_in events, or TRACER_NO_CPU. */
	uint64_t start_ns;
	char comm[COMM_SIZE];
	struct process *process; /* Never NULL. */
	/* The state it is in, and the one that the latest change ended. */
	enum task_state state, previous_state;
	uint64_t state_since, previous_since;
	void *user; /* For whoever has set the model's on_task_end. */
};

typedef struct tracer_error *task_end_fn(void *arg, struct task *task);

struct model {
	struct map tasks;     /* Live ones by tid. */
	struct map processes; /* Live ones by pid. */
	/* With keep_history, every task and process ever seen, by index. Else the dead are freed.
	 */
	bool keep_history;
	VEC(struct task *) all_tasks;
	VEC(struct process *) all_processes;
	bool ignores_mappings;
	uint64_t page_size; /* Of the traced machine; 0 for the smallest. */
	/* Called as a task is removed, while it has its process. model_apply() gives its error. */
	task_end_fn *on_task_end;
	void *task_end_arg;
	/* Private. */
	struct tracer_error *task_end_error;
	void *objects;
	struct task *last_task, *exited;
	uint32_t task_count, process_count;
	uint64_t revision;
};

/* The kinds that change a model: its tasks, their mappings, and their states. */
#define MODEL_TASK_KINDS                                                           \
	(KIND_BIT(EVENT_thread) | KIND_BIT(EVENT_command) | KIND_BIT(EVENT_fork) | \
	 KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_comm) |      \
	 KIND_BIT(EVENT_drop) | KIND_BIT(EVENT_title))
#define MODEL_MAPPING_KINDS (KIND_BIT(EVENT_mapping) | KIND_BIT(EVENT_mmap))
#define MODEL_STATE_KINDS                                                                  \
	(KIND_BIT(EVENT_switch_in) | KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wakeup) | \
	 KIND_BIT(EVENT_thinned_switches))
#define MODEL_KINDS (MODEL_TASK_KINDS | MODEL_MAPPING_KINDS | MODEL_STATE_KINDS)

/* A zeroed model is empty. */
void model_deinit(struct model *model);

/* Updates the model and sets event->task, which is made up if nothing announced it. */
struct tracer_error *model_apply(struct model *model, struct tracer_event *event);

static inline uint64_t model_page_size(const struct model *model)
{
	return model->page_size ?: SMALLEST_PAGE_SIZE;
}

static inline struct task *model_task(const struct model *model, uint32_t tid)
{
	return map_get(&model->tasks, tid);
}

static inline struct process *model_process(const struct model *model, uint32_t pid)
{
	return map_get(&model->processes, pid);
}

/* The process's title, unless the thread is not the main one and has a name of its own; or NULL. */
const char *task_title(const struct task *task);
/* The kernel's name for it, or the program's where that is Node's "MainThread". */
const char *task_program(const struct task *task);

/* What to call a thread for people. */
static inline const char *task_name(const struct task *task)
{
	return task_title(task) ?: task_program(task);
}

/* Whether the event is the exit or the drop of a process's last thread. */
static inline bool event_ends_process(const struct tracer_event *event)
{
	/* The thread itself counts until the next event. */
	return (event->kind == EVENT_exit || event->kind == EVENT_drop) && event->task &&
	       event->task->process->threads == 1;
}

/* When the state began in which the event leaves its task. Most events are that beginning. */
static inline uint64_t event_state_since(const struct tracer_event *event)
{
	bool restates = event->kind == EVENT_thread || event->kind == EVENT_thinned_switches;
	uint64_t since = event->task->state_since;
	return restates && since < event->time ? since : event->time;
}

/* The mapping that holds addr, or NULL. It lasts until the process's revision changes. */
const struct mapping *process_mapping(const struct process *process, uint64_t addr);
/* The first mapping that ends above addr, or NULL: start at 0, go on from each one's end. */
const struct mapping *process_next_mapping(const struct process *process, uint64_t addr);

/* A new object for what a mapping event describes. NULL without memory. */
struct object *object_of_mapping(const struct tracer_event *event);

struct encoder;
/* Adds the events from which a reader rebuilds this model, and frees objects nothing maps. */
struct tracer_error *model_checkpoint(struct model *model, struct encoder *encoder, uint64_t time);
