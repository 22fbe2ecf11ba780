/* An event a line, as JSON with the same keys for every kind: packaging/clickhouse/schema.sql's. */
#include "exports/export.h"
#include "print/cell.h"
#include "print/json.h"
#include "query/digest.h"
#include "query/walk.h"
#include "text/safe.h"

/* Kinds 48 to 63 hold packed instructions, which mean nothing in a table. */
#define PACKED_KINDS (KIND_BIT(64) - KIND_BIT(48))

struct row_writer {
	struct tracer_reader *reader;
	FILE *out;
	struct digester digester;
	uint64_t clock_offset;
	struct buf line;
	size_t shared_size; /* The start of the line, which is the same for all. */
};

static void row_writer_deinit(struct row_writer *writer)
{
	buf_deinit(&writer->line);
}

static void row_put_stack(struct buf *line, const struct tracer_reader *reader, uint32_t stack)
{
	const struct frame *frame =
		stack ? reader_frame(reader, reader_stack(reader, stack).frame) : NULL;
	json_put_string(line, "object", frame ? reader_string(reader, frame->object) : "");
	json_put_cell(line, reader, "stack", CELL_STACK, cell_number(stack));
}

static struct tracer_error *row_write(void *arg, const struct tracer_event *event)
{
	struct row_writer *writer = arg;
	if (event->kind == EVENT_clock && event->clock.real_ns)
		writer->clock_offset = event->clock.real_ns - event->time;
	/* Each rotated file restates what went before; only one of them may count it. */
	if (event->kind == EVENT_clock || (event->flags & EVENT_CHECKPOINT) ||
	    !reader_selects_event(writer->reader, event))
		return NULL;

	struct digest digest;
	digest_event(&writer->digester, writer->reader, event, &digest);
	struct buf *line = &writer->line;
	line->size = writer->shared_size;
	json_put_number(line, "time_ns", event->time + writer->clock_offset);
	json_put_string(line, "kind", event_kinds[event->kind].name);
	json_put_number(line, "pid", event->pid);
	json_put_number(line, "tid", event->tid);
	json_put_string(line, "comm", tracer_event_comm(event));
	json_put_cell(line, NULL, "cpu", CELL_ID, cell_number((int32_t)event->cpu));
	json_put_key(line, "name");
	text_put_json(line, digest.name);
	json_put_number(line, "duration_ns", digest.duration_ns);
	json_put_cell(line, NULL, "value", CELL_ID, cell_number(digest.value));
	row_put_stack(line, writer->reader, digest.stack);
	text_put(line, "}\n");
	return print_flush(line, writer->out);
}

static struct tracer_error *rows_write(struct input *input, FILE *out)
{
	scoped(row_writer_deinit) struct row_writer writer = { input->reader, out };
	digester_init(&writer.digester);
	TRY(wall_clock_offset(input->reader, &writer.clock_offset));
	const char *host = tracer_reader_info(input->reader, "host") ?: "";
	text_put(&writer.line, "{");
	json_put_string(&writer.line, "host", option_string(input->options, "host", host));
	json_put_number(&writer.line, "trace", option_number(input->options, "trace_id", 0));
	json_put_number(&writer.line, "batch", option_number(input->options, "batch_id", 0));
	writer.shared_size = writer.line.size;
	reader_keep_only(input->reader, KEEP_IDS);
	return events_for_each_unfiltered(input->reader, ~PACKED_KINDS, row_write, &writer);
}

static const struct option_spec rows_options[] = {
	{ "host", 0, OPTION_STRING, "NAME", "rows: the host's name, in place of the recorded one" },
	{ "trace-id", 0, OPTION_NUMBER, "N", "rows: the value of the column 'trace'" },
	{ "batch-id", 0, OPTION_NUMBER, "N", "rows: the value of the column 'batch'" },
	{ 0 },
};

static const struct exporter rows_exporter = {
	"rows",
	"events with host and wall-clock time, for ClickHouse",
	rows_options,
	.write = rows_write,
};
REGISTER(exporters, rows_exporter);
