/* The page's threads, with what its process tree shows of them. */
#include "page/page.h"
#include "query/walk.h"
#include "text/safe.h"

#define COMMAND_SIZE 1024

uint32_t page_thread(struct page *page, uint32_t pid, uint32_t tid)
{
	struct map_entry *entry = map_insert(&page->threads, (uint64_t)pid << 32 | tid);
	if (!entry)
		return 0;
	entry->value = entry->value ?: page->threads.count;
	return (uint32_t)entry->value;
}

struct page_thread {
	uint32_t pid, tid, parent_pid;
	uint32_t name, command; /* Texts. */
};

static uint32_t command_text(struct page *page, const struct process *process)
{
	char line[COMMAND_SIZE] = { 0 };
	size_t size = MIN(process->argv_size, sizeof(line));
	for (size_t i = 0; i + 1 < size; i++)
		line[i] = process->argv[i] ?: ' ';
	return page_text(page, line);
}

struct naming {
	struct page *page;
	VEC(struct page_thread) threads; /* By id - 1. */
};

static void naming_deinit(struct naming *naming)
{
	vec_deinit(&naming->threads);
}

static struct tracer_error *event_skip(void *arg, void *state, const struct tracer_event *event)
{
	return NULL;
}

static struct tracer_error *thread_name(void *arg, void *state, const struct task *task)
{
	struct naming *naming = arg;
	struct page *page = naming->page;
	const struct map_entry *id =
		map_find(&page->threads, (uint64_t)task->pid << 32 | task->tid);
	if (!id)
		return NULL;
	struct page_thread *thread = &naming->threads.items[id->value - 1];
	thread->parent_pid = task->process->parent_pid;
	thread->name = page_text(page, task_name(task));
	thread->command = command_text(page, task->process);
	return NULL;
}

struct tracer_error *page_put_threads(struct page *page)
{
	static const struct thread_ops ops = {
		.kinds = MODEL_TASK_KINDS,
		.state_size = 1,
		.event = event_skip,
		.end = thread_name,
	};
	scoped(naming_deinit) struct naming naming = { page };
	if (!page->threads.count)
		return NULL;
	if (!vec_ensure(&naming.threads, page->threads.count))
		return tracer_error_nomem();
	map_for_each(&page->threads, entry)
		naming.threads.items[entry->value - 1] =
			(struct page_thread){ (uint32_t)(entry->key >> 32), (uint32_t)entry->key };
	TRY(input_restart(page->input));
	TRY(threads_walk(page->reader, &ops, &naming));

	scoped(buf_deinit) struct buf out = { 0 };
	vec_for_each(&naming.threads, thread) {
		buf_put_varint(&out, thread->pid);
		buf_put_varint(&out, thread->tid);
		buf_put_varint(&out, thread->parent_pid);
		buf_put_varint(&out, thread->name);
		buf_put_varint(&out, thread->command);
	}
	page_put_packed(page, "threads", &out);
	return NULL;
}
