#include "analysis/memory/memory.h"

#include "analysis/memory/wrappers.h"
#include "format/heap_weight.h"
#include "text/safe.h"
#include "text/units.h"

#define HOT_PERCENT 1
/* A block that stands for no more than this many is as good as certain to have been sampled. */
#define CERTAIN_WEIGHT 1.01

struct tally {
	struct code code; /* If it is a function's. */
	const char *name, *object;
	enum data_kind kind;
	uint64_t reads, writes, latency_sum, latencies;
	double allocated;
	uint64_t possible; /* Further accesses that may have been to its unsampled blocks. */
};

struct tallies {
	enum memory_grouping grouping;
	struct intern keys;
	VEC(struct tally) all;
	const struct tracer_reader *reader;
	VEC(uint32_t) by_code; /* Ids of keys, by stack. */
	uint64_t total;
};

static const char *const kind_names[] = { "global", "heap", "stack", "mapping" };
static const char *const level_names[MEMORY_LEVEL_COUNT] = {
	"unknown", "L1", "fill buffer", "L2", "L3", "RAM", "remote", "other",
};

struct tracer_error *memory_for_each(struct tracer_reader *reader, memory_access_fn *fn, void *arg)
{
	scoped_memory_walk walk = { .on_access = fn, .arg = arg };
	return memory_walk_run(&walk, reader);
}

void memory_explain(const struct memory_walk *walk, struct rows *rows)
{
	if (!walk->samples && !walk->every)
		return;
	const char *weighting = walk->every == 1      ? "exact"
				: walk->timed_samples ? "time"
						      : "accesses";
	rows_fact(rows, "weighting", NULL, CELL_TEXT, cell_text(weighting));
	if (walk->exact_accesses)
		rows_fact(rows, "accesses", "Accesses", CELL_COUNT,
			  cell_number(walk->exact_accesses));
	if (walk->every > 1)
		rows_note(rows, "Estimated from one access in every %s.",
			  human_count(walk->every).text);
	if (!walk->samples)
		return;
	rows_fact(rows, "samples", "Samples", CELL_COUNT, cell_number(walk->samples));
	rows_fact(rows, "no_address", "Without an address", CELL_COUNT,
		  cell_number(walk->unaddressed));
	if (walk->timed_samples)
		rows_note(rows,
			  "These samples come from a timer: they are weighted by time, not by the "
			  "number of accesses.");
	if (walk->timed_samples && walk->unaddressed)
		rows_note(
			rows,
			"No address: %s touched no memory, %s overwrote their own address, and for "
			"%s the last instruction is not certain.",
			human_count(walk->no_operand).text, human_count(walk->clobbered).text,
			human_count(walk->unaddressed -
				    MIN(walk->no_operand + walk->clobbered, walk->unaddressed))
				.text);
}

static struct tally *tally_at(struct tallies *tallies, uint32_t id)
{
	return id && vec_ensure(&tallies->all, id) ? &tallies->all.items[id - 1] : NULL;
}

static struct tally *tally_of_data(struct tallies *tallies, const struct data_object *data)
{
	struct tally *tally = data ? tally_at(tallies, data->id) : NULL;
	if (tally) {
		tally->name = data->name;
		tally->object = data->object;
		tally->kind = data->kind;
	}
	return tally;
}

static struct tally *tally_of_function(struct tallies *tallies, uint32_t code)
{
	if (!vec_ensure(&tallies->by_code, (size_t)code + 1))
		return NULL;
	uint32_t *id = &tallies->by_code.items[code];
	if (*id)
		return tally_at(tallies, *id);
	struct caller caller = stack_direct_caller(tallies->reader, code);
	struct code first = code_first(tallies->reader, code);
	uint64_t key[] = { code ? code_identity(first) : 0, code ? first.frame->object : 0 };
	*id = intern_add(&tallies->keys, key, sizeof(key));
	struct tally *tally = tally_at(tallies, *id);
	if (tally) {
		tally->name = caller.function;
		tally->object = caller.object;
		tally->code = first;
	}
	return tally;
}

static struct tracer_error *tallies_add(void *arg, const struct memory_access *access)
{
	struct tallies *tallies = arg;
	struct tally *tally;
	if (tallies->grouping == MEMORY_BY_DATA)
		tally = tally_of_data(tallies, access->target);
	else if (tallies->grouping == MEMORY_BY_FUNCTION)
		tally = tally_of_function(tallies, access->code);
	else if ((tally = tally_at(tallies, access->level + 1)))
		tally->name = level_names[access->level];
	if (!tally)
		return tracer_error_nomem();
	*(access->write ? &tally->writes : &tally->reads) += access->count;
	tally->latency_sum += access->latency;
	tally->latencies += access->latency != 0;
	tallies->total += access->count;
	return NULL;
}

static void tallies_deinit(struct tallies *tallies)
{
	intern_deinit(&tallies->keys);
	vec_deinit(&tallies->all);
	vec_deinit(&tallies->by_code);
}

static struct tracer_error *sites_add(struct tallies *tallies, struct memory_walk *walk)
{
	vec_for_each(&walk->heap.sites, site) {
		struct tally *tally = tally_of_data(tallies, memory_walk_site(walk, *site));
		if (!tally)
			return tracer_error_nomem();
		tally->allocated += MAX((*site)->bytes, (*site)->live_bytes);
		if (heap_weight(MAX((*site)->min_size, 1), walk->heap.interval) > CERTAIN_WEIGHT)
			tally->possible = walk->siteless;
	}
	return NULL;
}

#define TALLY_COLUMNS                                                           \
	{ "percent", "Share", CELL_PERCENT }, { "reads", "Reads", CELL_COUNT }, \
	{                                                                       \
		"writes", "Writes", CELL_COUNT                                  \
	}

static const struct column data_columns[] = {
	TALLY_COLUMNS,
	{ "latency", NULL, CELL_REAL },
	{ "data", NULL, CELL_TEXT },
	{ NULL, "Data", CELL_FUNCTION },
	{ "object", NULL, CELL_PATH },
	{ "kind", "Kind", CELL_TEXT },
	{ "heat", "Heat", CELL_TEXT },
	{ "bytes", "Allocated", CELL_BYTES },
	{ 0 },
};

static const struct column function_columns[] = {
	TALLY_COLUMNS,
	{ "latency", NULL, CELL_REAL },
	{ "function", NULL, CELL_TEXT },
	{ NULL, "Function", CELL_FUNCTION },
	{ "object", "Object", CELL_PATH },
	{ 0 },
};

static const struct column level_columns[] = {
	TALLY_COLUMNS,
	{ "latency", "Mean cycles", CELL_REAL },
	{ "level", "Level", CELL_TEXT },
	{ 0 },
};

static struct cell tally_heat(const struct tally *tally, uint64_t total)
{
	uint64_t known = tally->reads + tally->writes;
	if (percent_of(known, total) >= HOT_PERCENT)
		return cell_text("hot");
	return percent_of(known + tally->possible, total) < HOT_PERCENT ? cell_text("cold")
									: cell_null();
}

static void tally_put(const struct tracer_reader *reader, const struct tally *tally, uint64_t total,
		      struct rows *rows)
{
	scoped(buf_deinit) struct buf place = { 0 };
	if (tally->code.stack && !code_is_named(tally->code))
		code_put(&place, reader, tally->code);
	double percent = percent_of(tally->reads + tally->writes, total);
	/* Each table's columns are the first so many of these. */
	const struct cell cells[] = {
		cell_real(percent),
		cell_number(tally->reads),
		cell_number(tally->writes),
		tally->latencies ? cell_real((double)tally->latency_sum / (double)tally->latencies)
				 : cell_null(),
		cell_text(tally->name),
		cell_text(place.size ? text_string(&place) : tally->name),
		cell_text(tally->object),
		cell_text(kind_names[tally->kind]),
		tally_heat(tally, total),
		cell_number_if(tally->kind == DATA_HEAP, rounded(tally->allocated)),
	};
	rows_append(rows, cells, rows->column_count);
}

struct tracer_error *memory_by_name(struct tracer_reader *reader, enum memory_grouping grouping,
				    struct rows *rows)
{
	static const struct column *const columns[] = { data_columns, function_columns,
							level_columns };
	scoped(tallies_deinit) struct tallies tallies = { .grouping = grouping, .reader = reader };
	scoped_memory_walk walk = { .on_access = tallies_add, .arg = &tallies };
	TRY(memory_walk_run(&walk, reader));
	if (grouping == MEMORY_BY_DATA && tallies.total)
		TRY(sites_add(&tallies, &walk));

	rows_init(rows, columns[grouping]);
	vec_for_each(&tallies.all, tally)
		if (tally->name)
			tally_put(reader, tally, tallies.total, rows);
	if (grouping == MEMORY_BY_DATA)
		rows_sort(rows, "bytes");
	rows_sort(rows, "percent");
	memory_explain(&walk, rows);
	if (grouping == MEMORY_BY_DATA)
		memory_walk_explain_sites(&walk, rows);
	return rows_error(rows);
}
