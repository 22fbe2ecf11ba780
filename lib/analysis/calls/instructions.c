#include "analysis/calls/instructions.h"

#include <Zydis/Zydis.h>

#include "insn/stream.h"

struct group {
	const struct insn *example;
	uint64_t instructions, calls;
};

struct tally {
	enum insn_grouping grouping;
	VEC(struct group) groups;
	uint64_t total, by_flow[INSN_FAR_RETURN + 1];
};

static const struct column function_columns[] = {
	{ "percent", "Share", CELL_PERCENT }, { "instructions", "Instructions", CELL_COUNT },
	{ "calls", "Calls", CELL_COUNT },     { "function", "Function", CELL_FUNCTION },
	{ "object", "Object", CELL_PATH },    { 0 },
};

static const struct column mnemonic_columns[] = {
	{ "percent", "Share", CELL_PERCENT },
	{ "instructions", "Instructions", CELL_COUNT },
	{ "mnemonic", "Mnemonic", CELL_TEXT },
	{ 0 },
};

static const struct column category_columns[] = {
	{ "percent", "Share", CELL_PERCENT },
	{ "instructions", "Instructions", CELL_COUNT },
	{ "category", "Category", CELL_TEXT },
	{ 0 },
};

static struct tracer_error *add_insn(void *arg, const struct insn *insn, uint64_t times,
				     uint64_t calls)
{
	struct tally *tally = arg;
	size_t index = tally->grouping == INSN_BY_FUNCTION   ? insn->function->index
		       : tally->grouping == INSN_BY_MNEMONIC ? insn->mnemonic
							     : insn->category;
	if (!vec_ensure(&tally->groups, index + 1))
		return tracer_error_nomem();
	struct group *group = &tally->groups.items[index];
	group->example = insn;
	group->instructions += times;
	group->calls += calls;
	tally->total += times;
	tally->by_flow[insn->flow] += times;
	return NULL;
}

static void add_row(const struct tally *tally, const struct group *group, struct rows *rows)
{
	struct cell share = cell_real(100.0 * (double)group->instructions / (double)tally->total);
	struct cell count = cell_number(group->instructions);
	const struct insn *insn = group->example;
	if (tally->grouping == INSN_BY_FUNCTION)
		rows_add(rows, share, count, cell_number(MAX((int64_t)group->calls, 0)),
			 cell_text(insn->function->name), cell_text(insn->function->object));
	else if (tally->grouping == INSN_BY_MNEMONIC)
		rows_add(rows, share, count, cell_text(ZydisMnemonicGetString(insn->mnemonic)));
	else
		rows_add(rows, share, count, cell_text(ZydisCategoryGetString(insn->category)));
}

static void tally_deinit(struct tally *tally)
{
	vec_deinit(&tally->groups);
}

struct tracer_error *instructions_analyze(struct tracer_reader *reader, enum insn_grouping grouping,
					  struct rows *rows)
{
	static const struct column *const columns[] = { function_columns, mnemonic_columns,
							category_columns };
	struct insn_consumer consumer = { .need = INSN_NEED_COUNTS };
	scoped(insn_stream_destroy_pointee) struct insn_stream *stream = NULL;
	scoped(tally_deinit) struct tally tally = { .grouping = grouping };
	TRY(insn_stream_create(reader, &consumer, &stream));
	TRY(insn_stream_read(stream));
	TRY(insn_stream_counts(stream, add_insn, &tally));

	rows_init(rows, columns[grouping]);
	vec_for_each(&tally.groups, group)
		if (group->instructions)
			add_row(&tally, group, rows);
	/* Threads find functions in no fixed order. */
	for (size_t i = rows->column_count; i-- && rows->columns[i].type != CELL_COUNT;)
		rows_sort(rows, rows->columns[i].key);
	rows_sort(rows, "instructions");
	rows_fact(rows, "instructions", "Instructions", CELL_COUNT, cell_number(tally.total));
	rows_fact(rows, "conditional_branches", "Conditional branches", CELL_COUNT,
		  cell_number(tally.by_flow[INSN_BRANCH]));
	const char *warning = insn_stream_warning(stream);
	if (warning)
		rows_note(rows, "%s", warning);
	return rows_error(rows);
}
