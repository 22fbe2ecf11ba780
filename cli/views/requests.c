#include "analysis/requests/requests.h"

#include "views/view.h"

static struct tracer_error *requests_summarise(struct tracer_reader *reader, const json_t *options,
					       struct rows *rows)
{
	return requests_analyse(reader, rows);
}

static struct tracer_error *requests_run(struct tracer_reader *reader, const json_t *options,
					 struct rows *rows)
{
	if (!json_object_get(options, "slowest"))
		return requests_analyse(reader, rows);
	uint64_t count = option_number(options, "slowest", 0);
	if (!count || count > SLOWEST_LIMIT)
		return tracer_error_create(-EINVAL, "--slowest must be from 1 to %d",
					   SLOWEST_LIMIT);
	return requests_slowest(reader, count, rows);
}

static const struct option_spec requests_options[] = {
	{ "slowest", 0, OPTION_NUMBER, "N", "show the N slowest one by one, with their stacks",
	  NULL },
	{ 0 },
};

static const struct view requests_view = {
	.name = "requests",
	.summary = "the requests that were served and made, and where their time went",
	.options = requests_options,
	.examples = "  tracectl report requests --slowest 5\n"
		    "  tracectl report flat --request 'GET /users/*'\n",
	.kinds = KIND_BIT(EVENT_request_start),
	.source = "-e requests",
	.text_limit = 30,
	.run = requests_run,
};
REGISTER(views, requests_view);

static const struct summary_section requests_section = {
	.name = "requests",
	.title = "Requests",
	.order = 15,
	.kinds = KIND_BIT(EVENT_request_start),
	.limit = 3,
	.keys = (const char *const[]){ "count", "p50_ns", "p99_ns", "Mostly", "Request", NULL },
	.view = "requests",
	.needs_rows = true,
	.run = requests_summarise,
};
REGISTER(summary_sections, requests_section);
