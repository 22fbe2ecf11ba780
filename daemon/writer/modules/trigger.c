/* --trigger: snapshots the ring into files that the client's file creator process creates. */
#include "writer/modules/trigger.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>

#include "probes/trigger.h"
#include "syscall/selection.h"
#include "text/safe.h"
#include "text/units.h"
#include "writer/sinks/ring.h"

#define RULE_LIMIT 64
#define ANSWER_TIMEOUT_MS 500

struct armed_rule {
	const char *text;
	struct trigger_rule rule;
	struct syscall_selection syscalls;
	struct map marked_at; /* By tid: when its last mark came, if that one matched. */
	bool told_of_jump;
};

struct triggers {
	VEC(struct armed_rule) rules;
	int socket;
	uint64_t gap, snapshots_left, quiet_until, passed_over;
	bool awaits_file;
	bool busy; /* From firing until the file is written. Atomic. */
};

static const struct module_ops trigger_module;

static void snapshot_done(struct writer *writer, void *arg, uint64_t bytes,
			  struct tracer_error *err)
{
	struct triggers *triggers = arg;
	if (err)
		writer_reply(writer, "warning",
			     json_pack("{ss+}", "text",
				       "a trigger's snapshot failed: ", tracer_error_message(err)));
	message_answer(triggers->socket, err ? "failed" : "written", NULL);
	tracer_error_destroy(err);
	__atomic_store_n(&triggers->busy, false, __ATOMIC_RELEASE);
}

static void creator_hear(struct writer *writer, struct triggers *triggers, int timeout_ms)
{
	struct pollfd ready = { .fd = triggers->socket, .events = POLLIN };
	if (poll(&ready, 1, timeout_ms) <= 0)
		return;
	scoped_message answer = { 0 };
	struct tracer_error *err =
		message_receive(triggers->socket, &answer) ?: message_error(&answer);
	if (!answer.body)
		writer_unwatch(writer, triggers->socket);
	if (err)
		writer_warn(writer, "a trigger's snapshot failed: %s", tracer_error_message(err));
	tracer_error_destroy(err);
	if (!triggers->awaits_file)
		return;
	triggers->awaits_file = false;
	int fd = message_fd(&answer, "output", 0);
	if (fd < 0)
		__atomic_store_n(&triggers->busy, false, __ATOMIC_RELAXED);
	else if (!ring_snapshot(writer, fd, snapshot_done, triggers))
		snapshot_done(writer, triggers, 0,
			      tracer_error_create(-EBUSY, "too many others are under way"));
}

static void reason_send(struct triggers *triggers, struct bytes subject, uint64_t duration)
{
	scoped(buf_deinit) struct buf reason = { 0 };
	text_put_fitted(&reason, subject, TRIGGER_NAME_SIZE);
	if (duration)
		buf_printf(&reason, " took %s", human_duration(duration).text);
	struct tracer_error *err = message_post(triggers->socket, "fired",
						json_pack("{ss}", "reason", text_string(&reason)));
	triggers->awaits_file = !err;
	__atomic_store_n(&triggers->busy, !err, __ATOMIC_RELAXED);
	tracer_error_destroy(err);
}

static void trigger_fire(struct writer *writer, struct triggers *triggers,
			 const struct armed_rule *armed, const struct tracer_event *cause,
			 struct bytes subject, uint64_t duration)
{
	if (!triggers->snapshots_left || cause->time < triggers->quiet_until ||
	    __atomic_load_n(&triggers->busy, __ATOMIC_ACQUIRE)) {
		triggers->passed_over++;
		return;
	}
	triggers->snapshots_left--;
	triggers->quiet_until = cause->time + MIN(triggers->gap, UINT64_MAX - cause->time);
	writer_emit(writer, &(struct tracer_event){
				    .time = cause->time,
				    .kind = EVENT_trigger,
				    .cpu = cause->cpu,
				    .pid = cause->pid,
				    .tid = cause->tid,
				    .heap = (const unsigned char *)armed->text,
				    .trigger = { field_span(0, strlen(armed->text)), duration },
			    });
	reason_send(triggers, subject, duration);
	/* The answer usually takes a millisecond, and this may be the recording's last round. */
	if (triggers->awaits_file)
		creator_hear(writer, triggers, ANSWER_TIMEOUT_MS);
	else
		writer_warn(writer,
			    "a trigger fired, but the process that makes its files is gone");
}

static bool glob_matches(const char *glob, const char *text)
{
	return !strcmp(glob, text) || !fnmatch(glob, text, 0);
}

static bool rule_names(const struct armed_rule *armed, const struct chosen_function *function)
{
	return armed->rule.subject == TRIGGER_CALL &&
	       (glob_matches(armed->rule.name, function->name) ||
		glob_matches(armed->rule.name, function->symbol));
}

void trigger_see_call(struct writer *writer, const struct chosen_function *function,
		      const struct tracer_event *end)
{
	struct triggers *triggers = writer_module(writer, &trigger_module);
	uint64_t duration = end->call_end.duration_ns;
	if (!triggers || end->call_end.how > CALL_THROWN)
		return;
	vec_for_each(&triggers->rules, armed) {
		if (end->call_end.how == CALL_JUMPED && !armed->told_of_jump &&
		    rule_names(armed, function)) {
			armed->told_of_jump = true;
			writer_warn(writer,
				    "%.100s ends in a tail call into a library or through a "
				    "pointer, whose time the trigger does not see",
				    function->name);
		}
		if (duration > armed->rule.longer_than_ns && rule_names(armed, function))
			trigger_fire(writer, triggers, armed, end, bytes_of_string(function->name),
				     duration);
	}
}

void trigger_see_request(struct writer *writer, struct bytes name, uint64_t flags,
			 uint64_t duration, const struct tracer_event *end)
{
	struct triggers *triggers = writer_module(writer, &trigger_module);
	if (!triggers)
		return;
	vec_for_each(&triggers->rules, armed) {
		const char *glob = armed->rule.name, *text = (const char *)name.data;
		/* A long poll is slow by design, so only its very name chooses it. */
		if (armed->rule.subject == TRIGGER_REQUEST &&
		    duration > armed->rule.longer_than_ns &&
		    (flags & REQUEST_LONG_POLL ? !strcmp(glob, text) : glob_matches(glob, text)))
			trigger_fire(writer, triggers, armed, end, name, duration);
	}
}

static bool see_syscall(struct writer *writer, void *state, struct tracer_event *event)
{
	struct triggers *triggers = state;
	const struct event_syscall *call = &event->syscall;
	char name[SYSCALL_NAME_SIZE];
	vec_for_each(&triggers->rules, armed)
		if (call->duration_ns > armed->rule.longer_than_ns &&
		    syscall_selected(&armed->syscalls, call->nr) &&
		    !(call->flags & SYSCALL_UNFINISHED))
			trigger_fire(writer, triggers, armed, event,
				     bytes_of_string(syscall_name((uint32_t)call->nr, name)),
				     call->duration_ns);
	return true;
}

/* With a duration, a mark lasts until the thread's next one. */
static bool see_mark(struct writer *writer, void *state, struct tracer_event *event)
{
	struct triggers *triggers = state;
	char text[TRIGGER_NAME_SIZE];
	bytes_to_string(event_bytes(event, event->mark.text), text, sizeof(text));
	vec_for_each(&triggers->rules, armed) {
		if (armed->rule.subject != TRIGGER_MARK)
			continue;
		bool matches = glob_matches(armed->rule.name, text);
		if (!armed->rule.longer_than_ns) {
			if (matches)
				trigger_fire(writer, triggers, armed, event, bytes_of_string(text),
					     0);
			continue;
		}
		struct map_entry *last = map_find(&armed->marked_at, event->tid);
		if (last &&
		    event->time - MIN(last->value, event->time) > armed->rule.longer_than_ns)
			trigger_fire(writer, triggers, armed, event,
				     bytes_of_string(armed->rule.name), event->time - last->value);
		if (matches && (last = map_insert(&armed->marked_at, event->tid)))
			last->value = event->time;
		else
			map_remove(&armed->marked_at, event->tid);
	}
	return true;
}

static bool see_exit(struct writer *writer, void *state, struct tracer_event *event)
{
	struct triggers *triggers = state;
	vec_for_each(&triggers->rules, armed)
		map_remove(&armed->marked_at, event->tid);
	return true;
}

static void trigger_poll(struct writer *writer, void *state)
{
	creator_hear(writer, state, 0);
}

static void trigger_finish(struct writer *writer, void *state, uint64_t time)
{
	struct triggers *triggers = state;
	if (triggers->passed_over)
		writer_warn(writer,
			    "%s more triggers saved nothing; see --trigger-gap and --trigger-limit",
			    human_count(triggers->passed_over).text);
}

static struct tracer_error *rule_arm(struct armed_rule *armed, const char *text)
{
	armed->text = text ?: "";
	TRY(trigger_parse(armed->text, &armed->rule));
	if (armed->rule.subject == TRIGGER_CALL)
		*strchrnul(armed->rule.name, '@') = 0;
	return armed->rule.subject == TRIGGER_SYSCALL
		       ? syscall_select(&armed->syscalls, armed->rule.name)
		       : NULL;
}

static struct tracer_error *trigger_init(struct writer *writer, void *state, bool *active)
{
	struct triggers *triggers = state;
	const struct recording *recording = writer_recording(writer);
	const json_t *rules = json_object_get(recording->options, "trigger");
	if (!(*active = json_array_size(rules)))
		return NULL;
	triggers->socket = message_fd(&recording->request, "trigger", 0);
	if (triggers->socket < 0 || !recording_number(recording, "ring") ||
	    fcntl(triggers->socket, F_SETFL, O_NONBLOCK) < 0)
		return tracer_error_create(-EINVAL,
					   "a trigger needs a ring, and `tracectl record`");
	if (json_array_size(rules) > RULE_LIMIT)
		return tracer_error_create(-EINVAL, "there may be at most %d triggers", RULE_LIMIT);
	if (!vec_ensure(&triggers->rules, json_array_size(rules)))
		return tracer_error_nomem();
	for (size_t i = 0; i < triggers->rules.count; i++)
		TRY(rule_arm(&triggers->rules.items[i],
			     json_string_value(json_array_get(rules, i))));
	triggers->gap = recording_number(recording, "trigger_gap");
	triggers->snapshots_left = recording_number(recording, "trigger_limit");
	writer_observe(writer, KIND_BIT(EVENT_syscall), see_syscall, triggers);
	writer_observe(writer, KIND_BIT(EVENT_mark), see_mark, triggers);
	writer_observe(writer, KIND_BIT(EVENT_exit), see_exit, triggers);
	writer_watch(writer, triggers->socket);
	return NULL;
}

static void trigger_deinit(struct writer *writer, void *state)
{
	struct triggers *triggers = state;
	vec_for_each(&triggers->rules, armed)
		map_deinit(&armed->marked_at);
	vec_deinit(&triggers->rules);
}

static const struct module_ops trigger_module = {
	.name = "trigger",
	.state_size = sizeof(struct triggers),
	.init = trigger_init,
	.poll = trigger_poll,
	.finish = trigger_finish,
	.deinit = trigger_deinit,
};
REGISTER(modules, trigger_module);
