/* What the views of samples share, and the tree. */
#include "analysis/cpu/profile.h"

#include <math.h>

#include "text/units.h"

static const char *const cut_reasons[CUT_REASON_COUNT] = {
	[CUT_UNKNOWN] = "the recorder did not say why",
	[CUT_NO_UNWIND_INFO] = "code has neither unwind tables nor frame pointers",
	[CUT_STACK_LIMIT] = "the stack is larger than what is copied; raise --stack-size",
	[CUT_DEPTH_LIMIT] = "the stack has too many frames",
	[CUT_UNREADABLE] = "the stack could not be read in full",
	[CUT_NO_OBJECT] = "a file could not be opened or parsed",
	[CUT_32BIT] = "32-bit code is not unwound",
	[CUT_DAMAGED] = "the trace is damaged",
	[CUT_RUNTIME] = "a language runtime's frames could not be read",
};

void profile_describe(const struct tracer_reader *reader, const struct sample_set *samples,
		      struct rows *rows)
{
	const char *event = samples->event ? reader_string(reader, samples->event) : NULL;
	rows_fact(rows, "samples", "Samples", CELL_COUNT, cell_number(samples->count));
	rows_fact(rows, "weight", NULL, CELL_COUNT, cell_number(samples->weight));
	rows_fact(rows, "event", "Event", CELL_TEXT, cell_text(event));
	if (event && sample_event_is_clock(event))
		rows_fact(rows, "cpu_ns", "CPU time", CELL_DURATION, cell_number(samples->period));
}

/* A new array with the outermost frame of each stack up to the last sampled one. */
static uint32_t *outermost_frames(const struct tracer_reader *reader, const struct map *counts)
{
	uint64_t last = 0;
	map_for_each(counts, entry)
		last = MAX(last, entry->key);
	uint32_t *frames = calloc(last + 1, sizeof(*frames));
	for (uint32_t stack = 1; frames && stack <= last; stack++) {
		struct stack_node node = reader_stack(reader, stack);
		frames[stack] = node.callers ? frames[node.callers] : node.frame;
	}
	return frames;
}

static struct tracer_error *cuts_describe(const struct tracer_reader *reader,
					  const struct sample_set *samples, struct rows *rows)
{
	scoped_free uint32_t *outermost = outermost_frames(reader, &samples->counts);
	if (!outermost)
		return tracer_error_nomem();
	uint64_t cuts[CUT_REASON_COUNT] = { 0 }, total = 0;
	map_for_each(&samples->counts, entry) {
		const struct frame *frame =
			entry->key ? reader_frame(reader, outermost[entry->key]) : NULL;
		if (!frame || !(frame->flags & FRAME_TRUNCATED))
			continue;
		cuts[frame->offset < CUT_REASON_COUNT ? frame->offset : CUT_UNKNOWN] +=
			entry->value;
		total += entry->value;
	}
	rows_fact(rows, "truncated", NULL, CELL_COUNT, cell_number(total));
	for (size_t reason = 0; reason < CUT_REASON_COUNT; reason++)
		if (cuts[reason])
			rows_note(rows, "%s of %s stacks (%.1f%%) are cut short: %s.",
				  human_count(cuts[reason]).text, human_count(samples->count).text,
				  percent_of(cuts[reason], samples->count),
				  cut_reasons[reason] ?: cut_reasons[CUT_UNKNOWN]);
	return NULL;
}

struct tracer_error *profile_read(struct tracer_reader *reader, const char *event,
				  struct call_tree *tree, struct rows *rows)
{
	scoped_samples samples = { 0 };
	TRY(sample_set_read(reader, event, SAMPLES_BY_STACK, &samples));
	profile_describe(reader, &samples, rows);
	TRY(cuts_describe(reader, &samples, rows));
	TRY(call_tree_add_counted(tree, reader, &samples.weights, &samples.counts));
	return call_tree_finish(tree, SIBLINGS_BY_WEIGHT);
}

static const struct column tree_columns[] = {
	{ NULL, "Cumul", CELL_PERCENT },
	{ NULL, "Self", CELL_PERCENT },
	{ "depth", NULL, CELL_DEPTH },
	{ NULL, "Function", CELL_FUNCTION },
	{ "function", NULL, CELL_TEXT },
	{ "object", "Object", CELL_PATH },
	{ "self", NULL, CELL_COUNT },
	{ "cumul", NULL, CELL_COUNT },
	{ "self_weight", NULL, CELL_COUNT },
	{ "cumul_weight", NULL, CELL_COUNT },
	{ 0 },
};

struct tracer_error *profile_tree(struct tracer_reader *reader,
				  const struct profile_options *options, struct rows *rows)
{
	rows_init(rows, tree_columns);
	scoped_call_tree tree = { LABEL_FUNCTION, options->strip_unknown };
	TRY(profile_read(reader, options->event, &tree, rows));
	uint64_t total = call_tree_total(&tree);
	uint64_t min_weight = rounded(ceil((double)total * options->min_percent / 100));
	if (options->callers)
		TRY(call_tree_invert(&tree, min_weight));

	scoped(buf_deinit) struct buf title = { 0 };
	for (size_t i = 1; i < tree.order.count; i++) {
		const struct call_node *node = &tree.nodes.items[tree.order.items[i]];
		if (node->total < min_weight)
			continue;
		uint64_t self = node->self, self_count = node->self_count;
		if (options->callers) {
			self = node->depth == 1 ? node->total : 0;
			self_count = node->depth == 1 ? node->total_count : 0;
		}
		rows_add(rows, cell_percent(node->total, total),
			 self ? cell_percent(self, total) : cell_null(),
			 cell_number(node->depth - 1),
			 cell_text(call_tree_title(&tree, node->label, &title)),
			 cell_text(call_tree_function(&tree, node->label)),
			 cell_text(call_tree_string(&tree,
						    call_tree_label(&tree, node->label)->object)),
			 cell_number(self_count), cell_number(node->total_count), cell_number(self),
			 cell_number(node->total));
	}
	if (rows->count + 1 < tree.nodes.count)
		rows_note(rows, "Branches under %g%% are left out; --min-percent 0 shows all.",
			  options->min_percent);
	return rows_error(rows);
}
