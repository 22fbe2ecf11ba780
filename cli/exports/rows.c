/*
 * A line of JSON for each event, request and finding, with the keys of
 * packaging/clickhouse/schema.sql.
 */
#include "analysis/findings/findings.h"
#include "analysis/requests/tracker.h"
#include "exports/export.h"
#include "print/cell.h"
#include "print/json.h"
#include "protocols/conversation.h"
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
	struct request_tracker requests;
	kind_set kinds; /* Those that have been written. */
};

/* The columns that every row has. */
struct row {
	uint64_t time;
	const char *kind;
	uint32_t pid, tid, cpu;
	const char *comm;
	const char *object; /* NULL for that of the stack's innermost frame. */
	struct digest digest;
};

static void row_writer_deinit(struct row_writer *writer)
{
	buf_deinit(&writer->line);
	request_tracker_deinit(&writer->requests);
}

static void row_begin(struct row_writer *writer, const struct row *row)
{
	const struct tracer_reader *reader = writer->reader;
	uint32_t stack = row->digest.stack;
	uint32_t object =
		stack ? reader_frame(reader, reader_stack(reader, stack).frame)->object : 0;
	struct buf *line = &writer->line;
	line->size = writer->shared_size;
	json_put_number(line, "time_ns", row->time + writer->clock_offset);
	json_put_string(line, "kind", row->kind);
	json_put_number(line, "pid", row->pid);
	json_put_number(line, "tid", row->tid);
	json_put_string(line, "comm", row->comm);
	json_put_cell(line, NULL, "cpu", CELL_ID, cell_number((int32_t)row->cpu));
	json_put_key(line, "name");
	text_put_json(line, row->digest.name);
	json_put_number(line, "duration_ns", row->digest.duration_ns);
	json_put_cell(line, NULL, "value", CELL_ID, cell_number(row->digest.value));
	json_put_string(line, "object", row->object ?: reader_string(reader, object));
	json_put_cell(line, reader, "stack", CELL_STACK, cell_number(stack));
}

static struct tracer_error *row_end(struct row_writer *writer)
{
	text_put(&writer->line, "}\n");
	return print_flush(&writer->line, writer->out);
}

/* Only as it ends: one that is open at a file's end is restated by the next, and counts there. */
static struct tracer_error *request_write(void *arg, const struct request_span *request)
{
	static const char *const outcomes[] = { "answered", "failed", "aborted", "uncertain" };
	struct row_writer *writer = arg;
	const struct tracer_reader *reader = writer->reader;
	if (!request_is_selected(reader, request))
		return NULL;
	const struct task *task = model_task(reader_model(reader), request->tid);
	struct row row = { request->end_ns, "request",	   request->pid,
			   request->tid,    TRACER_NO_CPU, task ? task->comm : "" };
	row.digest = (struct digest){ .name = bytes_of_string(reader_string(reader, request->name)),
				      .duration_ns = request_duration(request),
				      .value = request->status };
	row_begin(writer, &row);
	struct buf *line = &writer->line;
	json_put_string(line, "protocol", protocol_name(request->protocol));
	json_put_string(line, "role", request_role_name(request->role));
	json_put_string(line, "peer", reader_string(reader, request->peer));
	json_put_string(line, "outcome", outcomes[request->outcome]);
	bool is_split = source_was_recorded(reader, "sched");
	json_put_number(line, "running_ns", is_split ? request->running_ns : 0);
	json_put_number(line, "runnable_ns", is_split ? request->runnable_ns : 0);
	json_put_number(line, "blocked_ns", is_split ? request->blocked_ns : 0);
	json_put_number(line, "queued_ns", request->queued_ns);
	return row_end(writer);
}

static struct tracer_error *event_write(void *arg, const struct tracer_event *event)
{
	struct row_writer *writer = arg;
	if (event->kind == EVENT_clock && event->clock.real_ns)
		writer->clock_offset = event->clock.real_ns - event->time;
	TRY(request_tracker_apply(&writer->requests, writer->reader, event));
	if (!reader_selects_event(writer->reader, event))
		return NULL;
	writer->kinds |= KIND_BIT(event->kind);
	/* Each rotated file restates what went before; only one of them may count it. */
	if (event->kind == EVENT_clock || (event->flags & EVENT_CHECKPOINT))
		return NULL;
	struct row row = { event->time, event_kinds[event->kind].name, event->pid, event->tid,
			   event->cpu,	tracer_event_comm(event) };
	digest_event(&writer->digester, writer->reader, event, &row.digest);
	row_begin(writer, &row);
	return row_end(writer);
}

static struct tracer_error *findings_write(struct row_writer *writer)
{
	scoped_rows found = { 0 };
	TRY(reader_rewind(writer->reader));
	TRY(findings_read(writer->reader, writer->kinds, &found));
	for (size_t i = 0; i < found.count; i++) {
		struct row row = {
			.time = rows_get(&found, i, "end_ns").number
					?: reader_to_ns(writer->reader),
			.kind = "finding",
			.pid = (uint32_t)rows_get(&found, i, "pid").number,
			.tid = (uint32_t)rows_get(&found, i, "tid").number,
			.cpu = TRACER_NO_CPU,
			.comm = "",
			.object = rows_get(&found, i, "kind").text,
			.digest.name = bytes_of_string(rows_get(&found, i, "text").text),
			.digest.duration_ns = rows_get(&found, i, "impact_ns").number,
			.digest.value = (int64_t)rows_get(&found, i, "impact_bytes").number,
		};
		row_begin(writer, &row);
		TRY(row_end(writer));
	}
	return NULL;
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
	writer.requests.receiver = (struct request_receiver){ &writer, request_write };
	reader_keep_only(input->reader, KEEP_IDS | KEEP_STATES);
	TRY(events_for_each_unfiltered(input->reader, ~PACKED_KINDS, event_write, &writer));
	return findings_write(&writer);
}

static const struct option_spec rows_options[] = {
	{ "host", 0, OPTION_STRING, "NAME", "rows: the host's name, in place of the recorded one" },
	{ "trace-id", 0, OPTION_NUMBER, "N", "rows: the value of the column 'trace'" },
	{ "batch-id", 0, OPTION_NUMBER, "N", "rows: the value of the column 'batch'" },
	{ 0 },
};

static const struct exporter rows_exporter = {
	"rows",
	"events, requests and findings, for ClickHouse",
	rows_options,
	.write = rows_write,
};
REGISTER(exporters, rows_exporter);
