/* The samples of one function, by instruction. */
#include "analysis/cpu/profile.h"
#include "arch/arch.h"
#include "insn/addresses.h"
#include "insn/decode.h"
#include "insn/exact/decoder.h"
#include "insn/pt/engine.h"
#include "query/walk.h"
#include "text/suggest.h"
#include "text/units.h"

static const struct column histogram_columns[] = {
	{ NULL, "Share", CELL_PERCENT },
	{ "samples", "Samples", CELL_COUNT },
	{ "weight", NULL, CELL_COUNT },
	{ "address", "Address", CELL_ADDRESS },
	{ "instruction", "Instruction", CELL_TEXT },
	{ "file", "File", CELL_PATH },
	{ "line", "Line", CELL_ID },
	{ "inlined", "Inlined from", CELL_FUNCTION },
	{ "object", "Object", CELL_PATH },
	{ 0 },
};

/* How exactly a name is the one asked for. Only the best kind of match that occurs counts. */
enum match {
	MATCH_NONE,
	MATCH_WITHOUT_PARAMETERS,
	MATCH_EXACT,
};

static enum match name_match(const char *name, const char *wanted)
{
	size_t size = strlen(wanted);
	if (strncmp(name, wanted, size) != 0)
		return MATCH_NONE;
	if (!name[size])
		return MATCH_EXACT;
	return name[size] == '(' ? MATCH_WITHOUT_PARAMETERS : MATCH_NONE;
}

/* A function without a name goes by its title in `flat`, such as [libz.so.1+0x4f20]. */
static bool frame_has_title(const struct tracer_reader *reader, const struct frame *frame,
			    const char *title)
{
	const char *object = reader_object_name(reader, reader_string(reader, frame->object));
	size_t size = strlen(object);
	return title[0] == '[' && !strncmp(title + 1, object, size) && title[1 + size] == '+' &&
	       strtoull(title + 2 + size, NULL, 16) == frame->function_address;
}

static enum match frame_match(const struct tracer_reader *reader, const struct frame *frame,
			      struct suggestion *wanted)
{
	enum match best = frame_has_title(reader, frame, wanted->typed) ? MATCH_EXACT : MATCH_NONE;
	for (uint32_t i = 0; i < frame->name_count; i++) {
		const char *name = reader_function(reader, frame, i);
		enum match match = name_match(name, wanted->typed);
		best = MAX(best, match);
		suggestion_offer(wanted, name);
	}
	return best;
}

static struct tracer_error *leaves_count(const struct tracer_reader *reader,
					 const struct sample_set *samples,
					 struct sample_set *leaves)
{
	map_for_each(&samples->counts, entry) {
		if (!entry->key)
			continue;
		if (!sample_set_add(leaves, reader_stack(reader, (uint32_t)entry->key).frame,
				    entry->value, map_find(&samples->weights, entry->key)->value))
			return tracer_error_nomem();
	}
	return NULL;
}

struct execution_count {
	struct exact_decoder *decoder;
	struct sample_set *samples;
};

static struct tracer_error *executions_add(void *arg, const struct tracer_event *event)
{
	struct execution_count *count = arg;
	TRY(exact_decoder_event(count->decoder, event));
	for (const struct exact_step *step; (step = exact_decoder_next(count->decoder));) {
		for (uint32_t i = 0; i < step->insn_count; i++)
			if (!sample_set_add(count->samples, step->block->insns[i].stack, 1, 1))
				return tracer_error_nomem();
	}
	return NULL;
}

/* In an exact trace, every instruction that ran is a sample. */
static struct tracer_error *executions_read(struct tracer_reader *reader,
					    struct sample_set *samples)
{
	scoped(exact_decoder_destroy_pointee) struct exact_decoder *decoder =
		exact_decoder_create(reader, false);
	if (!decoder)
		return tracer_error_nomem();
	reader_keep_only(reader, KEEP_IDS);
	return events_for_each_unfiltered(reader, EXACT_KINDS, executions_add,
					  &(struct execution_count){ decoder, samples });
}

static void instruction_add_row(const struct tracer_reader *reader, const struct frame *frame,
				uint64_t count, uint64_t weight, struct rows *rows)
{
	char text[INSTRUCTION_TEXT_SIZE];
	const struct arch *arch = arch_by_name(tracer_reader_info(reader, "machine"));
	bool decoded = arch && arch->format((struct bytes){ frame->code, frame->code_size },
					    frame->address, text);
	const struct frame_name *name = &frame->names[0];
	rows_add(rows, cell_real(0), cell_number(count), cell_number(weight),
		 cell_number_if(!(frame->flags & FRAME_SOURCE), frame->address ?: frame->offset),
		 cell_text(decoded ? text : NULL),
		 cell_text(name->file ? reader_string(reader, name->file) : NULL),
		 cell_number_if(name->file, name->line),
		 cell_text(frame->name_count > 1 ? reader_function(reader, frame, 0) : NULL),
		 cell_text(reader_string(reader, frame->object)));
}

/* The rows of the best kind of match so far. */
struct histogram {
	struct rows *rows;
	struct suggestion wanted;
	enum match best;
	uint64_t total, of_all;
};

/* Whether these samples get a row. */
static bool histogram_takes(struct histogram *histogram, enum match match, uint64_t count)
{
	if (match > histogram->best) {
		histogram->best = match;
		histogram->rows->count = histogram->total = 0;
	}
	if (!match || match != histogram->best)
		return false;
	histogram->total += count;
	return true;
}

static struct tracer_error *histogram_finish(struct histogram *histogram, const char *listing)
{
	const char *function = histogram->wanted.typed;
	struct rows *rows = histogram->rows;
	if (!histogram->total && histogram->wanted.best)
		return tracer_error_create(-ENOENT, "no samples in '%s'; did you mean '%s'?",
					   function, histogram->wanted.best);
	if (!histogram->total)
		return tracer_error_create(
			-ENOENT,
			"no samples in '%s' itself; 'tracectl report %s' lists the functions",
			function, listing);
	uint64_t weight = 0;
	for (size_t row = 0; row < rows->count; row++)
		weight += rows_get(rows, row, "weight").number;
	for (size_t row = 0; row < rows->count; row++)
		rows_at(rows, row)[0] = cell_percent(rows_get(rows, row, "weight").number, weight);
	rows_fact(rows, "function", "Function", CELL_FUNCTION, cell_text(function));
	rows_fact(rows, "function_samples", "Its samples", CELL_COUNT,
		  cell_number(histogram->total));
	rows_sort(rows, "line");
	rows_sort(rows, "address");
	rows_sort(rows, "object");
	return rows_error(rows);
}

static struct tracer_error *pt_add_row(void *arg, const struct insn *insn, uint64_t times)
{
	struct histogram *histogram = arg;
	const char *name = insn->function->name;
	histogram->of_all += times;
	suggestion_offer(&histogram->wanted, name);
	if (!histogram_takes(histogram, name_match(name, histogram->wanted.typed), times))
		return NULL;
	char text[INSTRUCTION_TEXT_SIZE];
	struct insn in_file = *insn;
	in_file.ip = insn->address;
	insn_format(&in_file, text);
	rows_add(histogram->rows, cell_real(0), cell_number(times), cell_number(times),
		 cell_number(insn->address), cell_text(text), cell_text(NULL),
		 cell_number_if(false, 0), cell_text(NULL), cell_text(insn->function->object));
	return NULL;
}

/* PT counts like an exact trace, but its stored code has no lines. Rewinds if none decodes. */
static struct tracer_error *pt_histogram(struct tracer_reader *reader, struct histogram *histogram)
{
	struct insn_consumer consumer = { .need = INSN_NEED_COUNTS };
	scoped(insn_stream_destroy_pointee) struct insn_stream *stream = NULL;
	TRY(insn_stream_create(reader, &consumer, &stream));
	TRY(insn_stream_read(stream));
	TRY(insn_counts_by_address(stream, pt_add_row, histogram));
	if (!histogram->of_all)
		return reader_rewind(reader);
	TRY(histogram_finish(histogram, "insn"));
	profile_describe(
		reader,
		&(struct sample_set){ .count = histogram->of_all, .weight = histogram->of_all },
		histogram->rows);
	const char *warning = insn_stream_warning(stream);
	if (warning)
		rows_note(histogram->rows, "%s", warning);
	return rows_error(histogram->rows);
}

struct tracer_error *profile_histogram(struct tracer_reader *reader, const char *event,
				       const char *function, struct rows *rows)
{
	rows_init(rows, histogram_columns);
	struct histogram histogram = { rows, .wanted.typed = function };
	uint64_t pt_flags;
	TRY(pt_trace_flags(reader, &pt_flags));
	if (pt_flags && (event ? !strcmp(event, "insn") : !(pt_flags & PT_SAMPLED)))
		TRY(pt_histogram(reader, &histogram));
	if (histogram.of_all)
		return NULL;

	scoped_samples samples = { 0 };
	scoped_samples leaves = { 0 };
	if (!event || !strcmp(event, "insn"))
		TRY(executions_read(reader, &samples));
	if (!samples.count) {
		TRY(reader_rewind(reader));
		TRY(sample_set_read(reader, event, SAMPLES_BY_STACK, &samples));
	}
	TRY(leaves_count(reader, &samples, &leaves));

	map_for_each(&leaves.counts, leaf) {
		const struct frame *frame = reader_frame(reader, (uint32_t)leaf->key);
		enum match match = frame_match(reader, frame, &histogram.wanted);
		if (histogram_takes(&histogram, match, leaf->value))
			instruction_add_row(reader, frame, leaf->value,
					    map_find(&leaves.weights, leaf->key)->value, rows);
	}
	TRY(histogram_finish(&histogram, "flat"));
	profile_describe(reader, &samples, rows);
	return rows_error(rows);
}
