#include "views/subject.h"

#include "text/safe.h"

#define SUBJECT_WIDTH 60

/* The options that the trace was recorded with; NULL for an imported one. */
static json_t *recorded_options(const struct tracer_reader *reader)
{
	return json_loads(tracer_reader_info(reader, "options") ?: "", 0, NULL);
}

/* 0 unless exactly one was asked for. A command's is only in "make (pid 12)". */
static uint32_t named_pid(const json_t *recorded)
{
	const json_t *pids = json_object_get(recorded, "pid");
	if (json_array_size(pids) == 1 && !json_object_get(recorded, "tid"))
		return (uint32_t)json_integer_value(json_array_get(pids, 0));
	const char *end =
		strrchr(json_string_value(json_object_get(recorded, "target")) ?: "", ' ');
	return end && json_is_true(json_object_get(recorded, "from_exec"))
		       ? (uint32_t)strtoul(end, NULL, 10)
		       : 0;
}

static bool selects_tasks(const json_t *options)
{
	return option_given(options, "pid") || option_given(options, "tid") ||
	       option_given(options, "comm");
}

struct tracer_error *subject_read(struct input *input, struct totals *totals, struct buf *out)
{
	TRY(input_restart(input));
	scoped_json *recorded = recorded_options(input->reader);
	totals->named_pid = named_pid(recorded);
	totals->named_was_run = json_is_true(json_object_get(recorded, "from_exec"));
	TRY(totals_read(input->reader, totals));

	const char *target = json_string_value(json_object_get(recorded, "target"));
	if (!totals->subject_pid) {
		text_put(out, "No threads");
	} else if (target && !totals->named_pid && totals->processes > 1 &&
		   !selects_tasks(input->options)) {
		/* The whole system, a cgroup or a list: no one process stands for it. */
		text_put_fitted(out, bytes_of_string(target), SUBJECT_WIDTH);
	} else {
		text_put_fitted(out, buf_bytes(&totals->subject), SUBJECT_WIDTH);
		buf_printf(out, " (pid %u)", totals->subject_pid);
	}
	return NULL;
}
