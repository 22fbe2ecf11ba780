#include "writer/stacks/runtimes.h"

#include <sys/mman.h>

#include "base/map_owned.h"
#include "base/shortage.h"

#define RETRY_NS (5 * MSEC)
/* By then its mapping has had its turn, however far behind the writer is. */
#define EARLY_LIMIT_NS (30 * SEC)

static struct runtime_process *set_find(const struct runtime_set *set,
					const struct runtime_ops *ops)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->items[i]->ops == ops)
			return set->items[i];
	return NULL;
}

void runtimes_preview(struct runtimes *runtimes, const struct tracer_event *event)
{
	const struct event_mapping *fields = &event->mapping;
	struct mapping mapping = { .start = fields->start,
				   .end = fields->start + fields->size,
				   .offset = fields->offset,
				   .object = object_of_mapping(event) };
	const struct runtime_ops *ops =
		mapping.object ? remote_host_recognise(&runtimes->remote, mapping.object) : NULL;
	if (ops && !ops->marker)
		ops = NULL;
	/* A file can have several mappings of code. */
	vec_for_each(&runtimes->early, early)
		if (early->runtime->pid == event->pid && early->runtime->ops == ops)
			ops = NULL;
	struct runtime_process *runtime = NULL;
	if (ops && vec_reserve(&runtimes->early, runtimes->early.count + 1))
		runtime =
			remote_host_open(&runtimes->remote, ops, event->pid, event->tid, &mapping);
	object_put(mapping.object);
	if (!runtime)
		return;
	runtimes->early.items[runtimes->early.count++] =
		(struct early_runtime){ runtime, mapping.start, event->time };
	runtime_process_attach(runtime, NULL);
}

static struct runtime_process *early_take(struct runtimes *runtimes, uint32_t pid,
					  const struct mapping *mapping)
{
	vec_for_each(&runtimes->early, early) {
		struct runtime_process *runtime = early->runtime;
		if (runtime->pid != pid || early->start != mapping->start ||
		    early->time != mapping->since)
			continue;
		*early = runtimes->early.items[--runtimes->early.count];
		/* Frames will have the model's object. */
		object_put(runtime->object);
		runtime->object = object_get(mapping->object);
		return runtime;
	}
	return NULL;
}

/* The same runtime in the process that this one is a fork of, or NULL. */
static struct runtime_process *parents_runtime(const struct runtimes *runtimes,
					       const struct model *model,
					       const struct process *process,
					       const struct runtime_process *runtime)
{
	const struct process *parent =
		process->exec_count ? NULL : model_process(model, process->parent_pid);
	const struct process_runtimes *known =
		parent ? map_get(&runtimes->processes, parent->index) : NULL;
	struct runtime_process *same = known ? set_find(&known->set, runtime->ops) : NULL;
	return same && same->object == runtime->object && same->bias == runtime->bias ? same : NULL;
}

/* BPF follows one plan in a process. */
static void rivals_tell(const struct runtime_set *set, struct runtime_process *added)
{
	for (size_t i = 0; i < set->count && added->ops->marker; i++) {
		enum runtime_id a = set->items[i]->ops->id, b = added->ops->id;
		if (set->items[i]->ops->marker)
			runtime_warn(
				added,
				"a process runs both %s and %s, and only one is followed in "
				"full: the other lacks Java's pauses, Go's goroutine ids, or a "
				"second interpreter's frames",
				runtime_name(MIN(a, b)), runtime_name(MAX(a, b)));
	}
}

static void examine(struct runtimes *runtimes, const struct model *model,
		    const struct process *process, uint32_t tid, const struct mapping *mapping)
{
	struct process_runtimes *known = map_get(&runtimes->processes, process->index);
	const struct runtime_ops *ops =
		mapping->prot & PROT_EXEC
			? remote_host_recognise(&runtimes->remote, mapping->object)
			: NULL;
	struct runtime_process *runtime = ops ? set_find(&known->set, ops) : NULL;
	if (runtime)
		runtime_process_show(runtime, mapping);
	if (!ops || runtime || known->set.count == RUNTIME_SET_LIMIT)
		return;
	runtime = early_take(runtimes, process->pid, mapping);
	if (!runtime) {
		runtime = remote_host_open(&runtimes->remote, ops, process->pid, tid, mapping);
		if (!runtime)
			return;
		runtime_process_attach(runtime, parents_runtime(runtimes, model, process, runtime));
	}
	runtime_process_show(runtime, mapping);
	rivals_tell(&known->set, runtime);
	/* The one without a marker stays last. */
	size_t place = known->set.count++;
	if (place && !known->set.items[place - 1]->ops->marker) {
		known->set.items[place] = known->set.items[place - 1];
		place--;
	}
	known->set.items[place] = runtime;
	known->revision++;
}

static void retry(struct process_runtimes *known)
{
	for (size_t i = 0; i < known->set.count; i++) {
		struct runtime_process *runtime = known->set.items[i];
		if (runtime->status != RUNTIME_NOT_YET || now_ns() < known->retry_ns)
			continue;
		runtime_process_attach(runtime, NULL);
		if (runtime->status == RUNTIME_NOT_YET)
			known->retry_ns = now_ns() + RETRY_NS;
		else
			known->revision++;
	}
}

struct process_runtimes *runtimes_of(struct runtimes *runtimes, const struct model *model,
				     const struct process *process, uint32_t tid)
{
	struct process_runtimes *known = map_get(&runtimes->processes, process->index);
	if (likely(known)) {
		retry(known);
		return known;
	}
	known = shortage_if_null(
		map_get_zeroed(&runtimes->processes, process->index, sizeof(*known)));
	if (!known)
		return NULL;
	known->pid = process->pid;
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping;
	     mapping = process_next_mapping(process, mapping->end))
		examine(runtimes, model, process, tid, mapping);
	return known;
}

void runtimes_notice(struct runtimes *runtimes, const struct model *model,
		     const struct tracer_event *event)
{
	const struct process *process = event->task->process;
	const struct mapping *mapping = process_mapping(process, event->mapping.start);
	if (!mapping || !remote_host_recognise(&runtimes->remote, mapping->object))
		return;
	if (runtimes_of(runtimes, model, process, event->tid))
		examine(runtimes, model, process, event->tid, mapping);
	/* It is left over if the process had the runtime already. */
	runtime_process_destroy(early_take(runtimes, process->pid, mapping));
}

void runtimes_note(struct runtimes *runtimes, const struct model *model,
		   const struct record *record)
{
	const struct raw_runtime *note = (const void *)record;
	const struct process *process = model_process(model, record->pid);
	if (!process || record->size < sizeof(*note))
		return;
	struct process_runtimes *known = runtimes_of(runtimes, model, process, record->tid);
	for (size_t i = 0; known && i < known->set.count; i++) {
		struct runtime_process *runtime = known->set.items[i];
		if (runtime->ops->id != note->runtime || !runtime->ops->note ||
		    runtime->status != RUNTIME_ATTACHED)
			continue;
		runtime_lock(runtime);
		runtime->ops->note(runtime, runtime->state,
				   (struct bytes){ note->payload, record->size - sizeof(*note) });
		runtime_unlock(runtime);
		known->revision++;
	}
}

static void process_runtimes_destroy(struct process_runtimes *known)
{
	for (size_t i = 0; i < known->set.count; i++)
		runtime_process_destroy(known->set.items[i]);
	free(known);
}

static void runtime_poll(struct runtime_process *runtime, bool forgets)
{
	if (forgets) {
		runtime_process_forget(runtime);
		return;
	}
	runtime_process_attach(runtime, NULL);
	if (runtime->status == RUNTIME_ATTACHED && runtime->ops->poll)
		runtime->ops->poll(runtime, runtime->state);
}

void runtimes_poll(struct runtimes *runtimes, const struct model *model)
{
	struct function_table *functions = &runtimes->remote.host.functions;
	bool forgets = function_table_is_full(functions);
	scoped_vec VEC(uint64_t) gone = { 0 };
	map_for_each(&runtimes->processes, entry) {
		struct process_runtimes *known = entry->pointer;
		const struct process *process = model_process(model, known->pid);
		if ((!process || process->index != entry->key) && vec_push(&gone, entry->key))
			continue;
		for (size_t i = 0; i < known->set.count; i++)
			runtime_poll(known->set.items[i], forgets);
	}
	vec_for_each(&gone, index) {
		process_runtimes_destroy(map_get(&runtimes->processes, *index));
		map_remove(&runtimes->processes, *index);
	}
	for (size_t i = runtimes->early.count; i--;) {
		struct early_runtime *early = &runtimes->early.items[i];
		runtime_poll(early->runtime, forgets);
		if (early->time + EARLY_LIMIT_NS < now_ns()) {
			runtime_process_destroy(early->runtime);
			*early = runtimes->early.items[--runtimes->early.count];
		}
	}
	if (forgets)
		function_table_clear(functions);
}

void runtimes_detach_all(struct runtimes *runtimes)
{
	map_for_each(&runtimes->processes, entry)
		process_runtimes_destroy(entry->pointer);
	map_deinit(&runtimes->processes);
	vec_for_each(&runtimes->early, early)
		runtime_process_destroy(early->runtime);
	vec_deinit(&runtimes->early);
}

void runtimes_deinit(struct runtimes *runtimes)
{
	runtimes_detach_all(runtimes);
	remote_host_deinit(&runtimes->remote);
}
