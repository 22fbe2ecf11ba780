#include "record/targets.h"

#include <inttypes.h>
#include <sys/pidfd.h>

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
	const json_t *pids = ids_of(session, "pid");
	json_t *tids = json_object_get(session->options, "tid");
	for (size_t i = 0; i < json_array_size(pids); i++)
		TRY(add_process(request, "process", id_at(pids, i)));
	for (size_t i = 0; i < json_array_size(tids); i++)
		TRY(add_thread(request, id_at(tids, i)));
	if (tids && json_object_set(request->body, "tids", tids))
		return tracer_error_nomem();
	if (session->child)
		TRY(add_process(request, "process", (uint64_t)session->child));
	TRY(request_add_cgroup(request, session->options));
	return describe(session);
}

static bool is_listed(const json_t *ids, uint64_t id)
{
	for (size_t i = 0; i < json_array_size(ids); i++)
		if (id_at(ids, i) == id)
			return true;
	return false;
}

char *targets_hint(const struct record_session *session)
{
	const json_t *pids = ids_of(session, "pid");
	if (option_given(session->options, "no_children"))
		return NULL;
	scoped_vec struct id_list all = { 0 };
	for (size_t i = 0; i < json_array_size(pids); i++)
		tracer_error_destroy(procfs_children((uint32_t)id_at(pids, i), &all));
	scoped_json *children = json_array();
	vec_for_each(&all.ids, child)
		if (*child != (uint32_t)getpid() && !is_listed(pids, *child))
			json_array_append_new(children, json_integer(*child));
	if (!json_array_size(children))
		return NULL;
	scoped(buf_deinit) struct buf text = { 0 };
	describe_ids(&text, "pid", children);
	char *hint;
	int size = asprintf(&hint,
			    "Children that already run (%s) are left out; add them to -p, "
			    "or use --unit or --cgroup.",
			    text_string(&text));
	return size < 0 ? NULL : hint;
}
