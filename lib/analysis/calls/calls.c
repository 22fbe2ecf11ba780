#include "analysis/calls/calls.h"

#include "analysis/calls/call_table.h"
#include "insn/calls.h"
#include "query/walk.h"

#define CALL_KINDS (KIND_BIT(EVENT_call) | KIND_BIT(EVENT_call_end))

struct open_call {
	uint32_t node, function;
	/* Only an instruction trace needs these: the recorder has done the sums for probes. */
	uint64_t start, children_ns;
};

/* The calls in progress on a thread or a goroutine. */
struct call_stack {
	VEC(struct open_call) open;
	uint64_t base_depth; /* That of open.items[0]; its callers precede the window. */
	struct map active;   /* How many of them each function has. */
};

struct calls {
	struct insn_call_sink sink; /* First, so that the sink's address is this one's. */
	struct tracer_reader *reader;
	struct call_table table;
	struct map functions; /* From the feed's own key to the table's id. */
	struct map stacks;
	struct map insn_nodes; /* By the caller's node and the function's index. */
	/* Of the thread whose instructions came last. */
	struct call_stack *latest_stack;
	uint32_t latest_task;
};

static void stack_destroy(struct call_stack *stack)
{
	if (!stack)
		return;
	vec_deinit(&stack->open);
	map_deinit(&stack->active);
	free(stack);
}

static void calls_deinit(struct calls *calls)
{
	map_for_each(&calls->stacks, entry)
		stack_destroy(entry->pointer);
	map_deinit(&calls->stacks);
	map_deinit(&calls->insn_nodes);
	map_deinit(&calls->functions);
	call_table_deinit(&calls->table);
}

static struct call_stack *stack_get(struct calls *calls, uint64_t key)
{
	struct map_entry *entry = map_insert(&calls->stacks, key);
	if (entry && !entry->pointer)
		entry->pointer = calloc(1, sizeof(struct call_stack));
	return entry ? entry->pointer : NULL;
}

/* The node for a call from the top of the stack, or 0 when memory runs out. */
static uint32_t node_get(struct calls *calls, const struct call_stack *stack, uint64_t key,
			 const char *name, const char *object)
{
	struct map_entry *entry = map_insert(&calls->functions, key);
	if (!entry || !stack)
		return 0;
	if (!entry->value)
		entry->value = call_table_function(&calls->table, name, object);
	uint32_t parent = stack->open.count ? stack->open.items[stack->open.count - 1].node : 0;
	return call_table_node(&calls->table, parent, (uint32_t)entry->value);
}

static void stack_cut(struct call_stack *stack, uint64_t depth)
{
	if (depth < stack->base_depth || depth > stack->base_depth + stack->open.count)
		stack->base_depth = depth;
	stack->open.count = depth - stack->base_depth;
}

static inline struct tracer_error *node_end_call(struct call_node *node,
						 const struct event_call_end *end)
{
	node->total_ns += end->total_ns;
	node->self_ns += end->self_ns;
	node->jumped += end->how == CALL_JUMPED;
	if (end->how <= CALL_JUMPED && !sketch_add(&node->durations, end->duration_ns))
		return tracer_error_nomem();
	return NULL;
}

static struct tracer_error *probe_event(void *arg, const struct tracer_event *event)
{
	struct calls *calls = arg;
	if (event->kind == EVENT_exit) {
		stack_destroy(map_get(&calls->stacks, event->tid));
		map_remove(&calls->stacks, event->tid);
		return NULL;
	}
	/* The two kinds begin with the same fields. */
	const struct event_call *call = &event->call;
	uint64_t key = call->context ? hash_number(call->context) ^ event->pid : event->tid;
	struct call_stack *stack = stack_get(calls, key);
	if (!stack)
		return tracer_error_nomem();
	stack_cut(stack, call->depth);
	uint32_t id = node_get(calls, stack, call->object << 32 | call->function,
			       reader_string(calls->reader, (uint32_t)call->function),
			       reader_string(calls->reader, (uint32_t)call->object));
	if (!id)
		return tracer_error_nomem();
	struct call_node *node = &calls->table.nodes.items[id];
	if (event->kind == EVENT_call_end)
		return node_end_call(node, &event->call_end);
	node->calls++;
	++*(call->patched ? &node->by_patch : &node->by_uprobe);
	return vec_push(&stack->open, (struct open_call){ .node = id }) ? NULL
									: tracer_error_nomem();
}

/* node_get() in one look-up: an instruction trace has a call every few nanoseconds. */
static uint32_t insn_node_get(struct calls *calls, const struct call_stack *stack,
			      const struct insn_function *function)
{
	uint64_t key = function->index;
	if (calls->table.shape != CALLS_FLAT && stack->open.count)
		key |= (uint64_t)stack->open.items[stack->open.count - 1].node << 32;
	struct map_entry *entry =
		map_find(&calls->insn_nodes, key) ?: map_insert(&calls->insn_nodes, key);
	if (entry && !entry->value)
		entry->value =
			node_get(calls, stack, function->index, function->name, function->object);
	return entry ? (uint32_t)entry->value : 0;
}

static struct call_stack *insn_stack_get(struct calls *calls, const struct task *task)
{
	if (unlikely(!calls->latest_stack || calls->latest_task != task->index)) {
		calls->latest_stack = stack_get(calls, task->index);
		calls->latest_task = task->index;
	}
	return calls->latest_stack;
}

static struct tracer_error *insn_enter(struct insn_call_sink *sink, const struct insn_call *call)
{
	struct calls *calls = (struct calls *)sink;
	const struct insn_function *function = call->function;
	struct call_stack *stack = insn_stack_get(calls, call->task);
	uint32_t id = stack ? insn_node_get(calls, stack, function) : 0;
	if (!id)
		return tracer_error_nomem();
	struct map_entry *active = map_find(&stack->active, function->index)
					   ?: map_insert(&stack->active, function->index);
	if (!active ||
	    !vec_push(&stack->open, (struct open_call){ id, function->index, call->time, 0 }))
		return tracer_error_nomem();
	active->value++;
	calls->table.nodes.items[id].calls += !(call->flags & INSN_CALL_BEGAN_EARLIER);
	return NULL;
}

static struct tracer_error *insn_leave(struct insn_call_sink *sink, const struct insn_call *call)
{
	struct calls *calls = (struct calls *)sink;
	struct call_stack *stack = insn_stack_get(calls, call->task);
	if (!stack)
		return tracer_error_nomem();
	struct open_call left = stack->open.items[--stack->open.count];
	uint64_t duration = call->time - MIN(left.start, call->time);
	if (stack->open.count)
		stack->open.items[stack->open.count - 1].children_ns += duration;
	bool outermost = !--map_find(&stack->active, left.function)->value;
	bool whole = !(call->flags &
		       (INSN_CALL_BEGAN_EARLIER | INSN_CALL_UNFINISHED | INSN_CALL_UNWOUND));
	struct event_call_end end = {
		.how = whole ? CALL_RETURNED : CALL_LEFT,
		.duration_ns = duration,
		.total_ns = outermost ? duration : 0,
		.self_ns = duration - MIN(left.children_ns, duration),
	};
	return node_end_call(&calls->table.nodes.items[left.node], &end);
}

static struct tracer_error *instructions_read(struct calls *calls, struct rows *rows)
{
	scoped(insn_calls_deinit) struct insn_calls inferred = { .sink = &calls->sink };
	scoped(insn_stream_destroy_pointee) struct insn_stream *stream = NULL;
	TRY(insn_stream_create(calls->reader, insn_calls_consumer(&inferred), &stream));
	TRY(insn_stream_read(stream));
	TRY(insn_calls_finish(&inferred));
	TRY(call_table_rows(&calls->table, rows));
	const char *warning = insn_stream_warning(stream);
	if (warning)
		rows_note(rows, "%s", warning);
	return rows_error(rows);
}

struct tracer_error *calls_analyse(struct tracer_reader *reader, enum calls_shape shape,
				   enum calls_feed feed, struct rows *rows)
{
	scoped(calls_deinit) struct calls calls = {
		.sink = { insn_enter, insn_leave },
		.reader = reader,
		.table.shape = shape,
	};
	if (feed == CALLS_PROBES_OR_INSTRUCTIONS && !tracer_reader_info(reader, "calls"))
		return instructions_read(&calls, rows);
	reader_keep_only(reader, KEEP_IDS);
	TRY(events_for_each(reader, CALL_KINDS | KIND_BIT(EVENT_exit), probe_event, &calls));
	return call_table_rows(&calls.table, rows);
}
