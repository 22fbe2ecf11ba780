/* Requests, added up by their name. */
#include "analysis/requests/requests.h"
#include "analysis/requests/wording.h"
#include "protocols/conversation.h"
#include "query/sketch.h"
#include "syscall/table.h"
#include "text/units.h"

struct group_key {
	uint32_t protocol, role, name, peer;
};

struct group {
	uint64_t count, errors, unanswered, uncertain;
	uint64_t running, runnable, blocked, queued;
	struct sketch durations;
	struct map waits; /* By 1 + the syscall: the time of the longest wait of each request. */
	uint32_t peer;
	bool has_many_peers;
};

struct grouping {
	const struct tracer_reader *reader;
	struct intern keys;
	VEC(struct group) groups;
};

static const struct column columns[] = {
	{ "count", "Count", CELL_COUNT },
	{ "errors", "Errors", CELL_COUNT },
	{ "unanswered", NULL, CELL_COUNT },
	{ "uncertain", NULL, CELL_COUNT },
	{ "total_ns", "Total", CELL_DURATION },
	{ "p50_ns", "p50", CELL_DURATION },
	{ "p99_ns", "p99", CELL_DURATION },
	{ "max_ns", "Max", CELL_DURATION },
	{ "running_ns", NULL, CELL_DURATION },
	{ "runnable_ns", NULL, CELL_DURATION },
	{ "blocked_ns", NULL, CELL_DURATION },
	{ "queued_ns", NULL, CELL_DURATION },
	{ "blocked_in", NULL, CELL_TEXT },
	{ NULL, "Mostly", CELL_TEXT },
	{ "protocol", NULL, CELL_TEXT },
	{ "role", NULL, CELL_TEXT },
	{ "name", NULL, CELL_TEXT },
	{ "peer", NULL, CELL_TEXT },
	{ NULL, "Request", CELL_TEXT },
	{ 0 },
};

static void grouping_deinit(struct grouping *grouping)
{
	vec_for_each(&grouping->groups, group) {
		sketch_deinit(&group->durations);
		map_deinit(&group->waits);
	}
	vec_deinit(&grouping->groups);
	intern_deinit(&grouping->keys);
}

static bool group_time(struct group *group, const struct request_span *request)
{
	group->running += request->running_ns;
	group->runnable += request->runnable_ns;
	group->blocked += request->blocked_ns;
	group->queued += request->queued_ns;
	if (request->longest_wait_ns) {
		struct map_entry *wait = map_insert(&group->waits, request->longest_wait_syscall);
		if (!wait)
			return false;
		wait->value += request->longest_wait_ns;
	}
	return sketch_add(&group->durations, request_duration(request));
}

static struct tracer_error *request_count(void *arg, const struct request_span *request)
{
	struct grouping *grouping = arg;
	if (!request_is_selected(grouping->reader, request))
		return NULL;
	struct group_key key = { request->protocol, request->role, request->name,
				 request->role == ROLE_CLIENT ? request->peer : 0 };
	uint32_t id = intern_add(&grouping->keys, &key, sizeof(key));
	if (!id || !vec_ensure(&grouping->groups, id))
		return tracer_error_nomem();
	struct group *group = &grouping->groups.items[id - 1];
	group->has_many_peers |= group->count + group->unanswered && group->peer != request->peer;
	group->peer = request->peer;
	if (request->unanswered) {
		group->unanswered++;
		return NULL;
	}
	group->count++;
	group->errors += request_is_error(request);
	group->uncertain += request->outcome == OUTCOME_UNCERTAIN;
	if (request->outcome != OUTCOME_UNCERTAIN && !group_time(group, request))
		return tracer_error_nomem();
	return NULL;
}

/* 1 + the syscall that most of the blocked time was spent in, or 0. */
static uint32_t group_blocker(const struct group *group)
{
	map_for_each(&group->waits, wait)
		if (wait->value > group->blocked / 2)
			return (uint32_t)wait->key;
	return 0;
}

static void group_add_row(const struct tracer_reader *reader, const struct group_key *key,
			  const struct group *group, struct rows *rows)
{
	const struct sketch *durations = &group->durations;
	bool timed = durations->count, split = source_was_recorded(reader, "sched");
	const char *peer =
		group->peer && !group->has_many_peers ? reader_string(reader, group->peer) : NULL;
	const char *name = reader_string(reader, key->name);
	char buffer[SYSCALL_NAME_SIZE];
	uint32_t blocker = group_blocker(group);
	const char *blocked_in = blocker ? syscall_name(blocker - 1, buffer) : NULL;
	scoped(buf_deinit) struct buf mostly = { 0 };
	scoped(buf_deinit) struct buf label = { 0 };
	if (split && timed)
		split_put(&mostly,
			  (uint64_t[]){ group->running, group->runnable, group->blocked,
					group->queued },
			  blocked_in);
	label_put(&label, key->protocol, key->role, name, peer);
	rows_add(rows, cell_number(group->count), cell_number(group->errors),
		 cell_number(group->unanswered), cell_number(group->uncertain),
		 cell_number(durations->sum),
		 cell_number_if(timed, sketch_percentile(durations, 50)),
		 cell_number_if(timed, sketch_percentile(durations, 99)),
		 cell_number_if(timed, durations->max), cell_number_if(split, group->running),
		 cell_number_if(split, group->runnable), cell_number_if(split, group->blocked),
		 cell_number(group->queued), cell_text(blocked_in), cell_text((char *)mostly.data),
		 cell_text(protocol_name(key->protocol)), cell_text(request_role_name(key->role)),
		 cell_text(name), cell_text(peer), cell_text((char *)label.data));
}

/* For a row whose only timed requests may be those that turned out to be mispaired. */
static void group_forget_times(struct group *group)
{
	sketch_deinit(&group->durations);
	map_deinit(&group->waits);
	group->durations = (struct sketch){ 0 };
	group->running = group->runnable = group->blocked = group->queued = 0;
	group->uncertain = group->count;
}

struct tracer_error *requests_analyse(struct tracer_reader *reader, struct rows *rows)
{
	scoped(grouping_deinit) struct grouping grouping = { reader };
	scoped_request_tracker tracker = { { &grouping, request_count } };
	rows_init(rows, columns);
	TRY(request_tracker_walk(&tracker, reader));
	uint64_t unanswered = 0, uncertain = 0;
	for (uint32_t i = 0; i < grouping.groups.count; i++) {
		struct group *group = &grouping.groups.items[i];
		if (group->uncertain &&
		    group->durations.count <= tracker.unfollowed[UNFOLLOWED_PIPELINE])
			group_forget_times(group);
		group_add_row(reader, (const void *)intern_get(&grouping.keys, i + 1).data, group,
			      rows);
		unanswered += group->unanswered;
		uncertain += group->uncertain;
	}
	rows_sort(rows, "total_ns");
	if (unanswered)
		rows_note(rows, "%s more had no response yet at the end; --slowest includes them.",
			  human_count(unanswered).text);
	if (uncertain)
		rows_note(rows, "%s are counted but not timed: %s.", human_count(uncertain).text,
			  tracker.unfollowed[UNFOLLOWED_PIPELINE]
				  ? "which response is whose could not be told"
				  : "their responses were not copied");
	unfollowed_tell(tracker.unfollowed, rows);
	return rows_error(rows);
}
