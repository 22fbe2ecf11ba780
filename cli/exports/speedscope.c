/* speedscope's own JSON: a profile of everything, then one for each of the heaviest threads. */
#include "base/map_owned.h"
#include "exports/export.h"
#include "exports/thread_weights.h"
#include "print/cell.h"
#include "print/json.h"
#include "text/safe.h"

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"
/* Each sample spells out its whole stack, so more than these in order would stall a browser. */
#define ORDERED_SAMPLE_LIMIT 100000
#define THREAD_LIMIT 100

struct sample {
	uint32_t node;
	uint64_t weight;
};

struct profile {
	char name[TITLE_SIZE + sizeof(" (pid 4294967295, tid 4294967295)")];
	size_t name_size; /* Without the ids. */
	uint32_t task_index;
	uint64_t total;
	VEC(struct sample) samples;
	struct map positions; /* In samples, plus 1, by node. Unused while they stay in order. */
};

struct speedscope {
	const struct tracer_reader *reader;
	FILE *out;
	bool ordered;
	const char *unit;
	struct call_tree tree;
	struct profile all;
	struct map threads; /* A struct profile for each task's index. */
	VEC(uint32_t) path;
	struct buf text;
};

static void profile_deinit(struct profile *profile)
{
	vec_deinit(&profile->samples);
	map_deinit(&profile->positions);
}

static void speedscope_deinit(struct speedscope *scope)
{
	call_tree_deinit(&scope->tree);
	profile_deinit(&scope->all);
	map_for_each(&scope->threads, entry)
		profile_deinit(entry->pointer);
	map_free_all(&scope->threads);
	vec_deinit(&scope->path);
	buf_deinit(&scope->text);
}

static bool profile_add(struct profile *profile, bool ordered, struct sample sample)
{
	size_t position = profile->samples.count;
	if (!ordered) {
		struct map_entry *entry = map_insert(&profile->positions, sample.node);
		if (!entry)
			return false;
		position = entry->value;
		entry->value = entry->value ?: profile->samples.count + 1;
	}
	profile->total += sample.weight;
	if (!position || profile->samples.items[position - 1].node != sample.node)
		return vec_push(&profile->samples, sample);
	profile->samples.items[position - 1].weight += sample.weight;
	return true;
}

static struct tracer_error *part_add(void *arg, const struct thread_weight *part)
{
	struct speedscope *scope = arg;
	struct sample sample = { .weight = part->weight };
	TRY(call_tree_node(&scope->tree, scope->reader, part->stack, &sample.node));
	if (!profile_add(&scope->all, scope->ordered, sample))
		return tracer_error_nomem();
	const struct task *task = part->task;
	if (!task)
		return NULL;
	struct profile *thread = map_get_zeroed(&scope->threads, task->index, sizeof(*thread));
	if (!thread)
		return tracer_error_nomem();
	/* A thread may be renamed, and its last name counts. */
	const char *name = task_name(task);
	size_t size = strlen(name);
	if (!thread->total || size != thread->name_size || memcmp(thread->name, name, size) != 0)
		snprintf(thread->name, sizeof(thread->name), "%s (pid %u, tid %u)", name, task->pid,
			 task->tid);
	thread->name_size = size;
	thread->task_index = task->index;
	return profile_add(thread, scope->ordered, sample) ? NULL : tracer_error_nomem();
}

/* Writes all but the last byte, from which json_put_key() tells whether a comma is due. */
static struct tracer_error *text_drain(struct speedscope *scope)
{
	struct buf *text = &scope->text;
	if (text->failed)
		return tracer_error_nomem();
	unsigned char last = text->data[--text->size];
	TRY(print_flush(text, scope->out));
	buf_put(text, &last, 1);
	return NULL;
}

/* A frame's index is its label's id less 1. */
static struct tracer_error *frames_put(struct speedscope *scope)
{
	const struct call_tree *tree = &scope->tree;
	scoped(buf_deinit) struct buf scratch = { 0 };
	json_put_open(&scope->text, "shared", "{");
	json_put_open(&scope->text, "frames", "[");
	for (uint32_t id = 1; id <= intern_count(&tree->labels); id++) {
		const char *object = call_tree_string(tree, call_tree_label(tree, id)->object);
		json_put_open(&scope->text, NULL, "\n{");
		json_put_string(&scope->text, "name", call_tree_title(tree, id, &scratch));
		if (*object)
			json_put_string(&scope->text, "file", object);
		text_put(&scope->text, "}");
		TRY(text_drain(scope));
	}
	text_put(&scope->text, "]}");
	return scratch.failed ? tracer_error_nomem() : NULL;
}

static struct tracer_error *stack_put(struct speedscope *scope, uint32_t node)
{
	const struct call_node *nodes = scope->tree.nodes.items;
	for (; node != CALL_TREE_ROOT; node = nodes[node].parent)
		if (!vec_push(&scope->path, nodes[node].label - 1))
			return tracer_error_nomem();
	json_put_open(&scope->text, NULL, "[");
	while (scope->path.count)
		json_put_number(&scope->text, NULL, scope->path.items[--scope->path.count]);
	text_put(&scope->text, "]");
	return text_drain(scope);
}

static struct tracer_error *profile_put(struct speedscope *scope, const struct profile *profile)
{
	struct buf *text = &scope->text;
	json_put_open(text, NULL, "\n{");
	json_put_string(text, "type", "sampled");
	json_put_string(text, "name", profile->name);
	json_put_string(text, "unit", scope->unit);
	json_put_number(text, "startValue", 0);
	json_put_number(text, "endValue", profile->total);
	json_put_open(text, "samples", "[");
	vec_for_each(&profile->samples, sample)
		TRY(stack_put(scope, sample->node));
	text_put(text, "]");
	json_put_open(text, "weights", "[");
	vec_for_each(&profile->samples, sample)
		json_put_number(text, NULL, sample->weight);
	text_put(text, "]}");
	return text_drain(scope);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct profile *a = *(struct profile *const *)left;
	const struct profile *b = *(struct profile *const *)right;
	return COMPARE(b->total, a->total) ?: COMPARE(a->task_index, b->task_index);
}

static struct tracer_error *profiles_put(struct speedscope *scope)
{
	scoped_vec VEC(struct profile *) threads = { 0 };
	map_for_each(&scope->threads, entry)
		if (!vec_push(&threads, entry->pointer))
			return tracer_error_nomem();
	vec_sort(&threads, heaviest_first);
	if (threads.count > THREAD_LIMIT)
		cli_warn("%zu lighter threads show only in \"%s\"; --tid chooses among them",
			 threads.count - THREAD_LIMIT, scope->all.name);
	json_put_open(&scope->text, "profiles", "[");
	if (threads.count != 1 || threads.items[0]->total != scope->all.total)
		TRY(profile_put(scope, &scope->all));
	for (size_t i = 0; i < MIN(threads.count, THREAD_LIMIT); i++)
		TRY(profile_put(scope, threads.items[i]));
	text_put(&scope->text, "]");
	return NULL;
}

static struct tracer_error *speedscope_write(struct input *input, FILE *out)
{
	scoped_weights weights = { 0 };
	TRY(weights_read_chosen(input, &weights));
	scoped(speedscope_deinit) struct speedscope scope = {
		input->reader,
		out,
		.ordered = weights.measure == MEASURE_CPU && weights.count <= ORDERED_SAMPLE_LIMIT,
		.unit = weights_unit(&weights) ?: "none",
		.tree.kind = LABEL_FUNCTION,
		.all.name = "All threads",
	};
	if (weights.measure == MEASURE_CPU && !scope.ordered)
		cli_warn("over %d samples are added up by stack, so \"Time Order\" is not by time; "
			 "narrow them with --from and --to",
			 ORDERED_SAMPLE_LIMIT);
	TRY(thread_weights_for_each(input, &weights, part_add, &scope));

	scoped(buf_deinit) struct buf title = { 0 };
	buf_printf(&title, "%s: %s", basename(input->name), measures[weights.measure].title);
	text_put(&scope.text, "{");
	json_put_string(&scope.text, "$schema", SCHEMA);
	json_put_string(&scope.text, "exporter", "tracer@" TRACER_VERSION);
	json_put_string(&scope.text, "name", text_string(&title));
	TRY(frames_put(&scope));
	TRY(profiles_put(&scope));
	text_put(&scope.text, "}\n");
	return print_flush(&scope.text, out);
}

static const struct exporter speedscope_exporter = {
	"speedscope",
	"each thread's stacks in order, for speedscope",
	measure_options,
	.write = speedscope_write,
};
REGISTER(exporters, speedscope_exporter);
