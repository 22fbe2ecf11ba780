#include "query/walk.h"

struct threads {
	const struct thread_ops *ops;
	void *arg;
};

static void state_free(const struct thread_ops *ops, struct task *task)
{
	if (task->user && ops->deinit)
		ops->deinit(task->user);
	free(take_ptr(task->user));
}

static struct tracer_error *thread_end(void *arg, struct task *task)
{
	const struct threads *threads = arg;
	struct tracer_error *err =
		task->user ? threads->ops->end(threads->arg, task->user, task) : NULL;
	state_free(threads->ops, task);
	return err;
}

static struct tracer_error *events_follow(struct tracer_reader *reader,
					  const struct threads *threads)
{
	const struct thread_ops *ops = threads->ops;
	for (uint64_t to = ops->reads_on ? UINT64_MAX : reader_limit_ns(reader);;) {
		const struct tracer_event *event;
		TRY(reader_next_until(reader, to, &event));
		if (!event)
			return NULL;
		struct task *task = event->task;
		if (task && !task->user && !(task->user = calloc(1, ops->state_size)))
			return tracer_error_nomem();
		TRY(ops->event(threads->arg, task ? task->user : NULL, event));
	}
}

static int task_compare(const void *left, const void *right)
{
	const struct task *a = *(struct task *const *)left, *b = *(struct task *const *)right;
	return COMPARE(a->index, b->index);
}

static struct tracer_error *living_end(const struct model *model, struct threads *threads)
{
	scoped_vec VEC(struct task *) tasks = { 0 };
	map_for_each(&model->tasks, entry)
		if (!vec_push(&tasks, entry->pointer))
			return tracer_error_nomem();
	vec_sort(&tasks, task_compare);
	vec_for_each(&tasks, task)
		TRY(thread_end(threads, *task));
	return NULL;
}

struct tracer_error *threads_walk(struct tracer_reader *reader, const struct thread_ops *ops,
				  void *arg)
{
	struct threads threads = { ops, arg };
	reader_want(reader, ops->kinds);
	reader_keep_only(reader, ops->keeps);
	if (ops->reads_on)
		reader_read_on(reader);
	reader_on_task_end(reader, thread_end, &threads);
	struct tracer_error *err = events_follow(reader, &threads);
	reader_on_task_end(reader, NULL, NULL);
	err = err ?: living_end(reader_model(reader), &threads);
	map_for_each(&reader_model(reader)->tasks, entry)
		state_free(ops, entry->pointer);
	return err;
}
