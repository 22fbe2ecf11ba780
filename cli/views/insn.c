/* report insn: executed instructions by function, and the instruction mix. */
#include "analysis/calls/instructions.h"
#include "views/view.h"

#define INSN_KINDS (KIND_BIT(EVENT_pt_data) | KIND_BIT(EVENT_pt_sample) | KIND_BIT(EVENT_insn_run))

static struct tracer_error *by_function(struct tracer_reader *reader, const json_t *options,
					struct rows *rows)
{
	return instructions_analyze(reader, INSN_BY_FUNCTION, rows);
}

static struct tracer_error *by_mnemonic(struct tracer_reader *reader, const json_t *options,
					struct rows *rows)
{
	return instructions_analyze(reader, INSN_BY_MNEMONIC, rows);
}

static struct tracer_error *by_category(struct tracer_reader *reader, const json_t *options,
					struct rows *rows)
{
	return instructions_analyze(reader, INSN_BY_CATEGORY, rows);
}

#define INSN_VIEW(variable, grouping, text, function)                 \
	static const struct view variable = {                         \
		.name = "insn",                                       \
		.by = (grouping),                                     \
		.summary = (text),                                    \
		.examples = "  tracectl report insn --tid 1234\n"     \
			    "  tracectl report insn --by mnemonic\n", \
		.kinds = INSN_KINDS,                                  \
		.source = "-e insn or -e pt",                         \
		.text_limit = 40,                                     \
		.run = (function),                                    \
	};                                                            \
	REGISTER(views, variable)

INSN_VIEW(function_view, NULL, "executed instructions and calls by function", by_function);
INSN_VIEW(mnemonic_view, "mnemonic", "the instruction mix", by_mnemonic);
INSN_VIEW(category_view, "category", "the instruction mix by family", by_category);

static const struct summary_section insn_section = {
	.name = "insn",
	.title = "Instructions in",
	.order = 60,
	.kinds = INSN_KINDS,
	.limit = 5,
	.keys = (const char *const[]){ "percent", "instructions", "function", "object", NULL },
	.view = "insn",
	.run = by_function,
};
REGISTER(summary_sections, insn_section);
