#include "analysis/requests/requests.h"

#include "views/view.h"

static struct tracer_error *requests_summarise(struct tracer_reader *reader, const json_t *options,
					       struct rows *rows)
{
	TRY(requests_analyse(reader, rows));
	/* Without requests, the section is there only to say that some may have been hidden. */
	static const char *const hiding[] = { "encrypted_connections", "io_uring_calls",
					      "socket_calls_32bit" };
	bool is_shown = rows->count;
	for (size_t i = 0; i < ARRAY_SIZE(hiding); i++)
		is_shown |= rows_get_fact(rows, hiding[i]).number != 0;
	if (!is_shown)
		rows->notes.count = 0;
	return NULL;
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
	.kinds = KIND_BIT(EVENT_request_start) | KIND_BIT(EVENT_unfollowed),
	.limit = 3,
	.keys = (const char *const[]){ "count", "p50_ns", "p99_ns", "Mostly", "Request", NULL },
	.view = "requests",
	.run = requests_summarise,
};
REGISTER(summary_sections, requests_section);
