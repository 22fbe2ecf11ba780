#include "analysis/cpu/profile.h"
#include "analysis/task_name.h"
#include "text/units.h"

#define HOOK_PREFIX "bpf_trace_run"
#define NOTABLE_HOOK_PERCENT 5

static const struct column code_columns[] = {
	{ NULL, "Self", CELL_PERCENT },	     { NULL, "Cumul", CELL_PERCENT },
	{ NULL, "Function", CELL_FUNCTION }, { "function", NULL, CELL_TEXT },
	{ NULL, "Runtime", CELL_TEXT },	     { "runtime", NULL, CELL_TEXT },
	{ "object", "Object", CELL_PATH },   { "object_name", NULL, CELL_TEXT },
	{ "self", NULL, CELL_COUNT },	     { "cumul", NULL, CELL_COUNT },
	{ "self_weight", NULL, CELL_COUNT }, { "cumul_weight", NULL, CELL_COUNT },
	{ "address", NULL, CELL_ADDRESS },   { "file", "File", CELL_PATH },
	{ "line", "Line", CELL_ID },	     { 0 },
};

static const struct column task_columns[] = {
	{ NULL, "Self", CELL_PERCENT },
	{ "self", "Samples", CELL_COUNT },
	{ "cumul", NULL, CELL_COUNT },
	{ "self_weight", NULL, CELL_COUNT },
	{ "cumul_weight", NULL, CELL_COUNT },
	{ "pid", "PID", CELL_ID },
	{ "tid", "TID", CELL_ID },
	TASK_NAME_COLUMNS("Name"),
	{ "function", NULL, CELL_TEXT },
	{ "object", NULL, CELL_PATH },
	{ 0 },
};

static bool has_runtimes(const struct call_tree *tree)
{
	for (uint32_t id = 1; id <= intern_count(&tree->labels); id++)
		if (call_tree_label(tree, id)->flags & FRAME_RUNTIME_MASK)
			return true;
	return false;
}

static void label_add_row(const struct call_tree *tree, uint32_t id, struct label_weight weight,
			  bool shows_runtime, struct rows *rows)
{
	const struct label *label = call_tree_label(tree, id);
	scoped(buf_deinit) struct buf title = { 0 };
	bool has_function = tree->kind != LABEL_OBJECT;
	uint64_t total = call_tree_total(tree);
	const char *object = call_tree_string(tree, label->object);
	const char *runtime = has_function ? runtime_name(frame_flags_runtime(label->flags)) : NULL;
	rows_add(rows, cell_percent(weight.self, total), cell_percent(weight.cumul, total),
		 cell_text(has_function ? call_tree_title(tree, id, &title) : NULL),
		 cell_text(has_function ? call_tree_function(tree, id) : NULL),
		 cell_text(shows_runtime ? runtime : NULL), cell_text(runtime),
		 cell_text(*object ? object : "[unknown]"),
		 cell_text(*object ? call_tree_string(tree, label->object_name) : "[unknown]"),
		 cell_number(weight.self_count), cell_number(weight.cumul_count),
		 cell_number(weight.self), cell_number(weight.cumul),
		 cell_number_if(label->address, label->address),
		 cell_text(label->file ? call_tree_string(tree, label->file) : NULL),
		 cell_number_if(label->file, label->line));
}

/* The kernel runs every BPF program on a tracepoint, ours included, from bpf_trace_runN(). */
static void hooks_describe(const struct call_tree *tree, const struct label_weight *weights,
			   struct rows *rows)
{
	uint64_t in_hooks = 0;
	for (uint32_t id = 1; id <= intern_count(&tree->labels); id++)
		if (!strncmp(call_tree_function(tree, id), HOOK_PREFIX, strlen(HOOK_PREFIX)))
			in_hooks += weights[id].cumul;
	double percent = percent_of(in_hooks, call_tree_total(tree));
	if (percent >= NOTABLE_HOOK_PERCENT)
		rows_note(rows,
			  "%.0f%% of the samples are in tracing hooks; -e cpu alone profiles "
			  "without them.",
			  percent);
}

static struct tracer_error *flat_by_code(struct tracer_reader *reader, enum label_kind kind,
					 const struct profile_options *options, struct rows *rows)
{
	rows_init(rows, code_columns);
	scoped_call_tree tree = { kind };
	TRY(profile_read(reader, options->event, &tree, rows));
	scoped_free struct label_weight *weights = call_tree_weigh_labels(&tree);
	if (!weights)
		return tracer_error_nomem();
	bool shows_runtime = has_runtimes(&tree);
	for (uint32_t id = 1; id <= intern_count(&tree.labels); id++) {
		const struct label *label = call_tree_label(&tree, id);
		bool stands_for_callers = (label->flags & FRAME_TRUNCATED) && !weights[id].self;
		if (!stands_for_callers && !(options->strip_unknown && label->unnamed))
			label_add_row(&tree, id, weights[id], shows_runtime, rows);
	}
	hooks_describe(&tree, weights, rows);
	rows_sort(rows, "address");
	rows_sort(rows, "line");
	rows_sort(rows, "object");
	rows_sort(rows, "function");
	rows_sort(rows, options->sort_by_cumul ? "self_weight" : "cumul_weight");
	rows_sort(rows, options->sort_by_cumul ? "cumul_weight" : "self_weight");
	return rows_error(rows);
}

/* Moves the samples of each process's threads to its first one. */
static struct tracer_error *threads_merge(const struct model *model, struct map *counts)
{
	scoped(map_deinit) struct map leaders = { 0 };
	vec_for_each(&model->all_tasks, slot) {
		const struct task *task = *slot;
		struct map_entry *leader = map_insert(&leaders, task->process->index);
		if (!leader)
			return tracer_error_nomem();
		if (!leader->pointer || task->tid == task->pid)
			leader->pointer = *slot;
	}
	scoped(map_deinit) struct map threads = *counts;
	*counts = (struct map){ 0 };
	map_for_each(&threads, thread) {
		const struct process *process = model->all_tasks.items[thread->key]->process;
		const struct task *leader = map_get(&leaders, process->index);
		struct map_entry *sum = map_insert(counts, leader->index);
		if (!sum)
			return tracer_error_nomem();
		sum->value += thread->value;
	}
	return NULL;
}

static struct tracer_error *flat_by_task(struct tracer_reader *reader,
					 const struct profile_options *options, struct rows *rows)
{
	rows_init(rows, task_columns);
	scoped_samples samples = { 0 };
	TRY(sample_set_read(reader, options->event, SAMPLES_BY_TASK, &samples));
	profile_describe(reader, &samples, rows);
	const struct model *model = reader_model(reader);
	if (options->by == FLAT_BY_PROCESS) {
		TRY(threads_merge(model, &samples.counts));
		TRY(threads_merge(model, &samples.weights));
	}
	map_for_each(&samples.counts, entry) {
		const struct task *task = model->all_tasks.items[entry->key];
		uint64_t weight = map_find(&samples.weights, entry->key)->value;
		rows_add(rows, cell_percent(weight, samples.weight), cell_number(entry->value),
			 cell_number(entry->value), cell_number(weight), cell_number(weight),
			 cell_number(task->pid),
			 cell_number_if(options->by == FLAT_BY_THREAD, task->tid),
			 task_name_cells(task), cell_null(), cell_null());
	}
	rows_sort(rows, "tid");
	rows_sort(rows, "pid");
	rows_sort(rows, "self_weight");
	return rows_error(rows);
}

struct tracer_error *profile_flat(struct tracer_reader *reader,
				  const struct profile_options *options, struct rows *rows)
{
	switch (options->by) {
	case FLAT_BY_FUNCTION:
		return flat_by_code(reader, LABEL_FUNCTION, options, rows);
	case FLAT_BY_LINE:
		return flat_by_code(reader, LABEL_LINE, options, rows);
	case FLAT_BY_OBJECT:
		return flat_by_code(reader, LABEL_OBJECT, options, rows);
	default:
		return flat_by_task(reader, options, rows);
	}
}
