#include "record/targets.h"

#include <inttypes.h>
#include <sys/pidfd.h>

#include "base/map.h"
#include "control/request.h"
#include "sys/procfs.h"
#include "text/safe.h"

#define IDS_SHOWN 8
#define DESCRIPTION_LIMIT 200

static const json_t *ids_of(const struct record_session *session, const char *key)
{
	return json_object_get(session->options, key);
}

static uint64_t id_at(const json_t *ids, size_t index)
{
	return (uint64_t)json_integer_value(json_array_get(ids, index));
}

struct tracer_error *targets_check(const struct record_session *session)
{
	const json_t *options = session->options;
	size_t tasks =
		json_array_size(ids_of(session, "pid")) + json_array_size(ids_of(session, "tid"));
	int kinds = !!tasks + option_given(options, "all") + option_given(options, "cgroup") +
		    option_given(options, "unit") + !!session->argv;
	if (!kinds)
		return tracer_error_create(-EINVAL, "say what to record: -p PID, -t TID, -a, "
						    "--cgroup PATH, --unit NAME or -- COMMAND");
	if (kinds > 1)
		return tracer_error_create(
			-EINVAL, "choose one of -p or -t, -a, --cgroup, --unit and -- COMMAND");
	if (tasks > TARGET_LIMIT)
		return tracer_error_create(-EINVAL, "the limit is %d pids and tids; try --cgroup",
					   TARGET_LIMIT);
	return NULL;
}

static uint32_t process_of(uint64_t tid)
{
	return tid <= INT32_MAX ? procfs_status_id((uint32_t)tid, "Tgid", 0) : 0;
}

static struct tracer_error *add_process(struct message *request, const char *name, uint64_t pid)
{
	scoped_fd fd = pid <= INT32_MAX ? pidfd_open((pid_t)pid, 0) : -1;
	if (fd >= 0)
		return message_add_fd(request, name, fd);
	int cause = errno;
	uint32_t owner = process_of(pid);
	if (!owner)
		return tracer_error_create(
			-ESRCH, "no such process: %" PRIu64 "; `pgrep NAME` finds a pid", pid);
	if (owner != pid)
		return tracer_error_create(-ESRCH,
					   "%" PRIu64 " is a thread of process %u; use -p %u, or "
					   "-t %" PRIu64 " for that thread alone",
					   pid, owner, owner, pid);
	return tracer_error_create(cause, "open process %" PRIu64, pid);
}

/* Before Linux 6.9 only a process has a pidfd, so a thread goes as that and its number. */
static struct tracer_error *add_thread(struct message *request, uint64_t tid)
{
	uint32_t pid = process_of(tid);
	if (!pid)
		return tracer_error_create(
			-ESRCH, "no such thread: %" PRIu64 "; `ps -eL` lists threads", tid);
	return add_process(request, "thread", pid);
}

/* Consumes err and takes the id off its list if the task has gone, and is not the last target. */
static struct tracer_error *drop_if_ended(struct record_session *session, json_t *ids, size_t index,
					  struct tracer_error *err)
{
	if (tracer_error_errno(err) != ESRCH || process_of(id_at(ids, index)) ||
	    json_array_size(ids_of(session, "pid")) + json_array_size(ids_of(session, "tid")) == 1)
		return err;
	tracer_error_destroy(err);
	cli_warn("%" PRIu64 " does not run, and is left out", id_at(ids, index));
	json_array_remove(ids, index);
	return NULL;
}

static struct tracer_error *add_listed(struct record_session *session, struct message *request)
{
	for (int thread = 0; thread <= 1; thread++) {
		json_t *ids = json_object_get(session->options, thread ? "tid" : "pid");
		for (size_t i = 0; i < json_array_size(ids);) {
			struct tracer_error *err =
				thread ? add_thread(request, id_at(ids, i))
				       : add_process(request, "process", id_at(ids, i));
			if (err)
				TRY(drop_if_ended(session, ids, i, err));
			else
				i++;
		}
	}
	return NULL;
}

struct tracer_error *targets_prepare(struct record_session *session)
{
	if (!ids_of(session, "pid") && !ids_of(session, "tid"))
		return NULL;
	TRY(procfs_make_own());
	scoped_message trial = { 0 };
	TRY(message_init(&trial, "record", NULL));
	return add_listed(session, &trial);
}

static void describe_ids(struct buf *text, const char *label, const json_t *ids)
{
	size_t count = json_array_size(ids);
	if (count)
		buf_printf(text, "%s%s%s ", text->size ? " and " : "", label, count > 1 ? "s" : "");
	for (size_t i = 0; i < MIN(count, IDS_SHOWN); i++)
		buf_printf(text, "%s%" PRIu64, i ? "," : "", id_at(ids, i));
	if (count > IDS_SHOWN)
		buf_printf(text, " and %zu more", count - IDS_SHOWN);
}

static struct tracer_error *describe(struct record_session *session)
{
	json_t *options = session->options;
	scoped(buf_deinit) struct buf text = { 0 };
	describe_ids(&text, "pid", ids_of(session, "pid"));
	describe_ids(&text, "thread", ids_of(session, "tid"));
	if (option_given(options, "all"))
		text_put(&text, "the whole system");
	else if (option_given(options, "cgroup"))
		buf_printf(&text, "cgroup %s", option_string(options, "cgroup", ""));
	else if (option_given(options, "unit"))
		buf_printf(&text, "unit %s", option_string(options, "unit", ""));
	else if (session->child)
		buf_printf(&text, "%s (pid %d)", session->command, session->child);
	json_t *description = message_text(text_string(&text), DESCRIPTION_LIMIT);
	return json_object_set_new(options, "target", description) ? tracer_error_nomem() : NULL;
}

struct tracer_error *targets_add(struct record_session *session)
{
	struct message *request = &session->request;
	json_t *tids = json_object_get(session->options, "tid");
	TRY(add_listed(session, request));
	if (tids && json_object_set(request->body, "tids", tids))
		return tracer_error_nomem();
	if (session->child)
		TRY(add_process(request, "process", (uint64_t)session->child));
	TRY(request_add_cgroup(request, session->options));
	return describe(session);
}

static struct tracer_error *targets_list(const json_t *options, struct id_list *ret)
{
	static const char *const keys[] = { "pid", "tid" };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		size_t index;
		const json_t *id;
		json_array_foreach(json_object_get(options, keys[i]), index, id)
			if (!vec_push(&ret->ids, procfs_status_id((uint32_t)json_integer_value(id),
								  "Tgid", 0)))
				return tracer_error_nomem();
	}
	return NULL;
}

struct tracer_error *targets_for_each(const json_t *options, uint32_t except, target_fn *fn,
				      void *arg)
{
	scoped_vec struct id_list queue = { 0 };
	scoped(map_deinit) struct map seen = { 0 };
	TRY(targets_list(options, &queue));
	size_t named = queue.ids.count, roots = json_array_size(json_object_get(options, "pid"));
	for (size_t i = 0; i < queue.ids.count; i++) {
		uint32_t pid = queue.ids.items[i];
		struct map_entry *entry = map_insert(&seen, pid);
		if (!entry)
			return tracer_error_nomem();
		if (entry->value++ || pid == except)
			continue;
		TRY(fn(arg, pid));
		if ((i < roots || i >= named) && !option_given(options, "no_children"))
			TRY(procfs_children(pid, &queue));
	}
	return NULL;
}
