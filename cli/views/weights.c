#include "views/weights.h"

#include "analysis/cpu/samples.h"
#include "text/suggest.h"

const char *const measure_names[] = { "cpu", "waits", "heap", "live", NULL };

const struct measure measures[MEASURE_COUNT] = {
	[MEASURE_CPU] = { "CPU samples", CELL_COUNT, "flat" },
	[MEASURE_WAITS] = { "Blocked time", CELL_DURATION, "waits", "total_ns", "count", "stack" },
	[MEASURE_HEAP] = { "Heap allocated", CELL_BYTES, "heap", "bytes", "allocs" },
	[MEASURE_LIVE] = { "Heap still live", CELL_BYTES, "heap", "live_bytes", "live_allocs" },
};

const struct option_spec measure_options[] = {
	{ "measure", 'm', OPTION_STRING, "WHAT",
	  "weigh stacks by cpu (default), waits, heap or live" },
	{ "event", 'e', OPTION_STRING, "NAME", "the sampled event, if there are several" },
	{ 0 },
};

void weights_deinit(struct weights *weights)
{
	map_deinit(&weights->weights);
	map_deinit(&weights->counts);
}

static struct tracer_error *weights_add(struct weights *weights, uint64_t stack, uint64_t weight,
					uint64_t count)
{
	if (!weight)
		return NULL;
	struct map_entry *weight_entry = map_insert(&weights->weights, stack);
	struct map_entry *count_entry = map_insert(&weights->counts, stack);
	if (!weight_entry || !count_entry)
		return tracer_error_nomem();
	weight_entry->value += weight;
	count_entry->value += count;
	weights->total += weight;
	weights->count += count;
	return NULL;
}

static struct tracer_error *weights_of_samples(struct input *input, struct weights *weights)
{
	scoped_samples samples = { 0 };
	TRY(input_restart(input));
	TRY(sample_set_read(input->reader, option_string(input->options, "event", NULL),
			    SAMPLES_BY_STACK, &samples));
	weights->event = reader_string(input->reader, samples.event);
	weights->uniform = !samples.weights_differ;
	map_for_each(&samples.counts, entry)
		TRY(weights_add(weights, entry->key, map_find(&samples.weights, entry->key)->value,
				entry->value));
	return NULL;
}

struct tracer_error *weights_of_rows(const struct rows *rows, enum measure_id id,
				     struct weights *weights)
{
	weights->measure = id;
	for (size_t row = 0; row < rows->count; row++)
		TRY(weights_add(weights, rows_get(rows, row, "stack").number,
				rows_get(rows, row, measures[id].weight_key).number,
				rows_get(rows, row, measures[id].count_key).number));
	return NULL;
}

struct tracer_error *weights_read(struct input *input, enum measure_id id, struct weights *weights)
{
	weights->measure = id;
	if (id == MEASURE_CPU)
		return weights_of_samples(input, weights);
	scoped_rows rows = { 0 };
	TRY(view_run(view_find(measures[id].view, measures[id].by), input, &rows));
	return weights_of_rows(&rows, id, weights);
}

struct tracer_error *weights_read_chosen(struct input *input, struct weights *weights)
{
	size_t id = MEASURE_CPU;
	TRY(choice_find("--measure", option_string(input->options, "measure", measure_names[id]),
			measure_names, &id));
	TRY(weights_read(input, (enum measure_id)id, weights));
	if (!weights->total)
		cli_warn(
			"%s has no stacks to weigh by %s; 'tracectl report info' shows what it has",
			input->name, measure_names[id]);
	return NULL;
}
