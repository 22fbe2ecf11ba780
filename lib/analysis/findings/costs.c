#include "analysis/findings/costs.h"

#include "analysis/latency/stack_weights.h"
#include "text/units.h"

static void figures_merge(struct cost *cost, const struct cost *other)
{
	bool first = !cost->count;
	cost->pid = first || cost->pid == other->pid ? other->pid : 0;
	cost->tid = first || cost->tid == other->tid ? other->tid : 0;
	cost->start_ns = first ? other->start_ns : MIN(cost->start_ns, other->start_ns);
	cost->end_ns = MAX(cost->end_ns, other->end_ns);
	cost->total_ns += other->total_ns;
	cost->count += other->count;
	if (first || other->longest_ns > cost->longest_ns) {
		cost->longest_ns = other->longest_ns;
		memcpy(cost->comm, other->comm, COMM_SIZE);
		memcpy(cost->name, other->name, TITLE_SIZE);
		cost->request = other->request ?: cost->request;
	}
}

struct tracer_error *cost_add(struct cost *cost, const struct task *task, uint64_t start_ns,
			      uint64_t end_ns, uint64_t weight_ns, uint32_t stack)
{
	uint64_t length = end_ns - MIN(start_ns, end_ns);
	struct cost one = {
		.total_ns = weight_ns,
		.count = length && weight_ns > length ? weight_ns / length : 1,
		.longest_ns = MIN(length, weight_ns),
		.start_ns = start_ns,
		.end_ns = end_ns,
		.pid = task->pid,
		.tid = task->tid,
	};
	memccpy(one.comm, task_program(task), 0, COMM_SIZE - 1);
	memccpy(one.name, task_name(task), 0, TITLE_SIZE);
	figures_merge(cost, &one);
	return stack_weights_add(&cost->stacks, stack, weight_ns) ? NULL : tracer_error_nomem();
}

struct tracer_error *cost_merge(struct cost *cost, const struct cost *other)
{
	if (other->count)
		figures_merge(cost, other);
	map_for_each(&other->stacks, entry)
		if (!stack_weights_add(&cost->stacks, (uint32_t)entry->key, entry->value))
			return tracer_error_nomem();
	return NULL;
}

void cost_deinit(struct cost *cost)
{
	map_deinit(&cost->stacks);
	*cost = (struct cost){ 0 };
}

struct cost *costs_get(struct costs *costs, uint64_t key)
{
	struct map_entry *index = map_insert(&costs->indexes, key);
	if (!index || (!index->value && !vec_push(&costs->all, (struct cost){ key })))
		return NULL;
	index->value = index->value ?: costs->all.count;
	return &costs->all.items[index->value - 1];
}

struct tracer_error *costs_add_wait(struct costs *costs, uint64_t key, const struct wait_span *span)
{
	if (!span->weight_ns)
		return NULL;
	struct cost *cost = costs_get(costs, key);
	if (!cost)
		return tracer_error_nomem();
	return cost_add(cost, span->task, span->start_ns, span->end_ns, span->weight_ns,
			span->stack);
}

const struct cost *costs_largest(const struct costs *costs)
{
	const struct cost *largest = NULL;
	costs_for_each(costs, cost)
		if (!largest || cost->total_ns > largest->total_ns)
			largest = cost;
	return largest;
}

void costs_deinit(void *arg)
{
	struct costs *costs = arg;
	costs_for_each(costs, cost)
		cost_deinit(cost);
	vec_deinit(&costs->all);
	map_deinit(&costs->indexes);
}

struct finding finding_of_cost(const char *kind, const char *evidence, const struct cost *cost)
{
	return (struct finding){
		.kind = kind,
		.evidence = evidence,
		.impact_ns = cost->total_ns,
		.longest_ns = cost->longest_ns,
		.pid = cost->pid,
		.tid = cost->tid,
		.start_ns = cost->start_ns,
		.end_ns = cost->end_ns,
	};
}

uint32_t cost_stack(const struct diagnosis *diagnosis, const struct cost *cost)
{
	uint32_t stack = 0;
	/* The map has noted the shortage, which fails the report. */
	tracer_error_destroy(stack_weights_dominant(&cost->stacks, diagnosis->reader, &stack));
	return stack;
}

const char *cost_code(struct diagnosis *diagnosis, const struct cost *cost)
{
	return diagnosis_code(diagnosis, cost_stack(diagnosis, cost));
}

const char *cost_process(const struct diagnosis *diagnosis, const struct cost *cost)
{
	const struct task *leader = model_task(reader_model(diagnosis->reader), cost->pid);
	return leader ? task_name(leader) : cost->name;
}

const char *cost_who(struct diagnosis *diagnosis, const struct cost *cost)
{
	if (cost->tid)
		return diagnosis_printf(diagnosis, "%s (tid %u)", cost->name, cost->tid);
	if (cost->pid)
		return diagnosis_printf(diagnosis, "threads of %s (pid %u)",
					cost_process(diagnosis, cost), cost->pid);
	return diagnosis_printf(diagnosis, "%s processes", cost->comm);
}

void cost_note_request(struct cost *cost, uint64_t length_ns, const struct request_span *request)
{
	if (request && (!cost->request || length_ns >= cost->longest_ns))
		cost->request = request->name;
}

const char *cost_serving(struct diagnosis *diagnosis, const struct cost *cost)
{
	return cost->request ? diagnosis_printf(diagnosis, ", serving %s",
						reader_string(diagnosis->reader, cost->request))
			     : "";
}

const char *cost_time(struct diagnosis *diagnosis, const struct cost *cost)
{
	if (cost->count <= 1)
		return diagnosis_printf(diagnosis, "%s", human_duration(cost->total_ns).text);
	return diagnosis_printf(diagnosis, "%s (%s times, up to %s)",
				human_duration(cost->total_ns).text, human_count(cost->count).text,
				human_duration(cost->longest_ns).text);
}
