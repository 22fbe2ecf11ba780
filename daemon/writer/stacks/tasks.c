#include "writer/stacks/tasks.h"

#define LIST_INTERVAL (200 * MSEC)
/* Where there are many tasks, lists are rarer, and take this part of a CPU. */
#define CPU_FRACTION 100
/* A ring is left on, and a snapshot makes a list of its own. */
#define RING_CPU_FRACTION 1000

struct task_group {
	uint32_t state, stack;
};

struct task_tally {
	struct encoder *encoder;
	struct intern groups;
	VEC(uint64_t) counts; /* By the ids of the groups. */
};

static void task_count(void *arg, const char *state, const struct unwound_frame *frames,
		       size_t count)
{
	struct task_tally *tally = arg;
	struct task_group group = { encoder_string(tally->encoder, bytes_of_string(state)),
				    frames_encode(tally->encoder, 0, frames, count) };
	uint32_t id = intern_add(&tally->groups, &group, sizeof(group));
	if (id && vec_ensure(&tally->counts, id + 1))
		tally->counts.items[id]++;
}

static void tasks_list(struct writer *writer, struct runtime_stack *stack, const struct task *task,
		       struct runtime_process *runtime, uint64_t time)
{
	struct task_tally tally = { .encoder = writer_encoder(writer) };
	runtime_tasks_list(stack, task->process, runtime, task_count, &tally);
	struct tracer_event event = { .time = time,
				      .kind = EVENT_tasks,
				      .cpu = TRACER_NO_CPU,
				      .pid = task->pid,
				      .tid = task->tid };
	for (uint32_t id = 1; id < tally.counts.count; id++) {
		const struct task_group *group = (const void *)intern_get(&tally.groups, id).data;
		event.tasks = (struct event_tasks){
			.runtime = encoder_string(tally.encoder,
						  bytes_of_string(runtime_name(runtime->ops->id))),
			.state = group->state,
			.count = tally.counts.items[id],
			.stack = group->stack,
		};
		writer_emit(writer, &event);
	}
	intern_deinit(&tally.groups);
	vec_deinit(&tally.counts);
}

uint64_t tasks_list_all(struct writer *writer, struct runtimes *runtimes,
			struct runtime_stack *stack, uint64_t time)
{
	/* One live thread of each process, the main one if it can be. Emitting changes the model.
	 */
	const struct model *model = writer_model(writer);
	uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	scoped(map_deinit) struct map threads = { 0 };
	map_for_each(&model->tasks, entry) {
		const struct task *task = entry->pointer;
		struct map_entry *chosen =
			task->state != TASK_GONE ? map_insert(&threads, task->pid) : NULL;
		if (chosen && chosen->value != task->pid)
			chosen->value = task->tid;
	}
	map_for_each(&threads, entry) {
		const struct task *task = model_task(model, (uint32_t)entry->value);
		const struct process_runtimes *known =
			runtimes_of(runtimes, model, task->process, task->tid);
		for (size_t i = 0; known && i < known->set.count; i++) {
			struct runtime_process *runtime = known->set.items[i];
			if (runtime->status == RUNTIME_ATTACHED && runtime->ops->list_tasks)
				tasks_list(writer, stack, task, runtime, time);
		}
	}
	uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
	bool is_ring = recording_number(writer_recording(writer), "ring");
	return time + MAX(LIST_INTERVAL, cost * (is_ring ? RING_CPU_FRACTION : CPU_FRACTION));
}
