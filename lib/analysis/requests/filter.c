#include "analysis/requests/filter.h"

#include "analysis/requests/tracker.h"

struct narrowing {
	const struct tracer_reader *reader;
	const char *glob;
	struct map verdicts; /* By name. */
	struct scope scope;
};

static void narrowing_deinit(struct narrowing *narrowing)
{
	map_deinit(&narrowing->verdicts);
	scope_deinit(&narrowing->scope);
}

static struct tracer_error *stretch_take(void *arg, const struct request_span *request,
					 uint32_t tid, uint64_t from, uint64_t to)
{
	struct narrowing *narrowing = arg;
	struct map_entry *verdict = map_find(&narrowing->verdicts, request->name);
	if (!verdict) {
		if (!(verdict = map_insert(&narrowing->verdicts, request->name)))
			return tracer_error_nomem();
		verdict->value = request_name_matches(
			narrowing->glob, reader_string(narrowing->reader, request->name));
	}
	return !verdict->value || scope_add(&narrowing->scope, tid, from, to)
		       ? NULL
		       : tracer_error_nomem();
}

struct tracer_error *requests_narrow_reader(struct tracer_reader *reader, const char *glob)
{
	scoped(narrowing_deinit) struct narrowing narrowing = { reader, glob };
	TRY(requests_walk(reader,
			  &(struct request_receiver){ &narrowing, .stretch = stretch_take }));
	if (!narrowing.scope.threads.count)
		return tracer_error_create(-ENOENT,
					   "no request is called '%s'; `tracectl report requests` "
					   "lists their names",
					   glob);
	scope_settle(&narrowing.scope);
	return reader_narrow(reader, glob, &narrowing.scope);
}
