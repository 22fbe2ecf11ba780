/* The client's loop: the daemon's messages, signals, and the command's exit. */
#include "record/run.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>

#include "control/client.h"
#include "reader/reader.h"
#include "record/progress.h"
#include "text/safe.h"
#include "text/units.h"

/* How long a command that was told to end stays recorded, so that the trace has its exit. */
#define EXIT_GRACE SEC
/* `timeout` and sudo deliver one signal twice; only a later one means "give up". */
#define IMPATIENCE SEC

struct tracer_error *run_catch_signals(struct run *run)
{
	sigset_t caught;
	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGPIPE);
	struct sigaction hangup;
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaddset(&caught, SIGHUP);
	if (run->session.argv) {
		signal(SIGCHLD, SIG_DFL);
		sigaddset(&caught, SIGCHLD);
		sigaddset(&caught, SIGQUIT);
		sigaddset(&caught, SIGUSR1);
		sigaddset(&caught, SIGUSR2);
	}
	sigprocmask(SIG_BLOCK, &caught, &run->original_mask);
	run->signal_fd = signalfd(-1, &caught, SFD_CLOEXEC);
	return run->signal_fd < 0 ? tracer_error_create(errno, "catch signals") : NULL;
}

static const char *run_name(const struct run *run)
{
	return option_string(run->session.options, "detach", NULL);
}

static void run_end(struct run *run)
{
	run->ended = true;
	run->stop_time = 0;
	close_if_open(&run->session.socket);
	child_cancel(&run->child);
}

/* On a full disk, the file may lack the end of the recording or all of it. */
static void remains_describe(const char *path)
{
	scoped(tracer_reader_close_pointee) struct tracer_reader *reader = NULL;
	const struct tracer_event *event = NULL;
	tracer_error_destroy(tracer_reader_open(path, &reader)
				     ?: tracer_reader_next(reader, &event));
	if (event)
		progress_say("%s is unfinished, but holds the first %s of the recording.", path,
			     human_duration(tracer_reader_end_ns(reader) -
					    tracer_reader_start_ns(reader))
				     .text);
	else
		progress_say("%s is unfinished, and holds no events.", path);
}

static void run_fail(struct run *run, struct tracer_error *err)
{
	progress_erase();
	cli_fail(err);
	if (run->started && run->output.named && !option_given(run->session.options, "ring"))
		remains_describe(run->output.path);
	run->failed = true;
	run_end(run);
}

static void run_stop(struct run *run)
{
	run->stop_time = 0;
	if (run->stopping || run->ended)
		return;
	run->stopping = true;
	run->stopping_since = now_ns();
	/* If the daemon has gone, its last message or the socket's end is about to be read. */
	scoped_message stop = { 0 };
	struct tracer_error *err =
		message_init(&stop, "stop", NULL) ?: message_offer(run->session.socket, &stop);
	if (err)
		run_fail(run, err);
}

static void run_interrupt(struct run *run)
{
	vec_for_each(&run->plugins, use)
		if (use->active && use->plugin->stopping && !run->stopping && !run->ended)
			use->plugin->stopping(&run->session, use->state);
	run_stop(run);
}

static void announce(const struct run *run)
{
	const json_t *options = run->session.options;
	uint64_t ring = option_number(options, "ring", 0);
	uint64_t duration = option_number(options, "duration", 0);
	scoped(buf_deinit) struct buf line = { 0 };
	buf_printf(&line, "Recording %s", option_string(options, "target", ""));
	size_t named = json_array_size(json_object_get(options, "pid")) +
		       json_array_size(json_object_get(options, "tid"));
	if (named && run->processes > named)
		buf_printf(&line, " and children (%" PRIu64 " processes)", run->processes);
	if (ring)
		buf_printf(&line, " in a ring of %s", human_size(ring).text);
	if (run->output.path)
		buf_printf(&line, " to %s", output_name(&run->output));
	if (duration)
		buf_printf(&line, " for %s", human_duration(duration).text);
	if (run_name(run))
		buf_printf(&line, ", detached as %s", run_name(run));
	else if (!run->session.argv)
		buf_printf(&line, "; Ctrl-C ends it");
	progress_say("%s.", text_string(&line));
	if (run_name(run) && ring)
		progress_say("Next: tracectl snapshot %s -o FILE", run_name(run));
	else if (run_name(run))
		progress_say("Next: tracectl stop %s", run_name(run));
}

/* Closing the socket ends any other. */
static void stop_if_detached(const struct run *run)
{
	scoped_message request = { 0 };
	scoped_message reply = { 0 };
	if (run_name(run))
		tracer_error_destroy(
			message_init(&request, "stop", json_pack("{ss}", "name", run_name(run)))
				?: client_call(cli_socket_path(), &request, &reply));
}

static struct tracer_error *run_begin(struct run *run)
{
	vec_for_each(&run->plugins, use)
		if (use->active && use->plugin->started)
			TRY(use->plugin->started(&run->session, use->state));
	TRY(output_commit(&run->output));
	run->started = true;
	announce(run);
	TRY(child_release(&run->child));
	vec_for_each(&run->plugins, use)
		if (use->active && use->plugin->released)
			use->plugin->released(&run->session, use->state);
	return NULL;
}

static struct tracer_error *on_started(struct run *run)
{
	struct tracer_error *err = run_begin(run);
	if (err) {
		stop_if_detached(run);
		return err;
	}
	if (run_name(run)) {
		run->child.pid = 0;
		run_end(run);
	}
	return NULL;
}

static struct tracer_error *on_finished(struct run *run, const struct message *message)
{
	if (!run->started)
		return tracer_error_create(-ECANCELED, "the recording ended before it began: %s",
					   message_string(message, "reason"));
	run_end(run);
	progress_conclude(message, output_name(&run->output));
	output_print_hint(&run->output);
	if (run->child.pid && !run->stopping &&
	    strcmp(message_string(message, "reason"), "exited") != 0)
		progress_say("Waiting for %s, which runs on.", run->session.command);
	return NULL;
}

static struct tracer_error *on_message(struct run *run)
{
	scoped_message message = { 0 };
	TRY(client_receive(run->session.socket, &message));
	if (message_is(&message, "started")) {
		run->processes = message_number(&message, "processes");
		return on_started(run);
	}
	if (message_is(&message, "finished"))
		return on_finished(run, &message);
	/* The terminal is the command's, if there is one: a live line would garble its output. */
	if (message_is(&message, "progress") && !run->session.argv) {
		progress_draw(&message);
	} else if (message_is(&message, "warning")) {
		progress_erase();
		cli_warn("%s", message_string(&message, "text"));
	} else if (message_is(&message, "notice")) {
		progress_say("%s", message_string(&message, "text"));
	}
	return NULL;
}

static struct tracer_error *on_end_signal(struct run *run)
{
	if (!run->started)
		return tracer_error_create(-EINTR, "interrupted before the recording began");
	if (run->stopping && now_ns() - run->stopping_since > IMPATIENCE)
		return tracer_error_create(-EINTR, "interrupted again; not waiting for the trace");
	if (!run->child.pid)
		run_interrupt(run);
	else if (!run->stop_time)
		run->stop_time = now_ns() + EXIT_GRACE;
	return NULL;
}

static struct tracer_error *on_signal(struct run *run)
{
	struct signalfd_siginfo info;
	if (read(run->signal_fd, &info, sizeof(info)) != sizeof(info) || info.ssi_signo == SIGPIPE)
		return NULL;
	int number = (int)info.ssi_signo;
	if (number == SIGCHLD) {
		if (child_reap(&run->child))
			run_stop(run);
		return NULL;
	}
	/* The terminal sends its keys' signals to the whole group, the command included. */
	bool from_key = info.ssi_code == SI_KERNEL && number != SIGHUP;
	if (run->started && run->child.pid && !from_key)
		kill(run->child.pid, number);
	bool ends = number == SIGINT || number == SIGTERM || number == SIGHUP;
	return ends && !run->ended ? on_end_signal(run) : NULL;
}

static struct tracer_error *run_step(struct run *run)
{
	struct pollfd watched[] = { { .fd = run->session.socket, .events = POLLIN },
				    { .fd = run->signal_fd, .events = POLLIN } };
	uint64_t left = run->stop_time - MIN(run->stop_time, now_ns());
	if (run->stop_time && !left)
		run_interrupt(run);
	if (poll(watched, ARRAY_SIZE(watched), run->stop_time ? (int)(left / MSEC) + 1 : -1) <= 0)
		return NULL;
	return watched[0].revents ? on_message(run) : on_signal(run);
}

int run_follow(struct run *run)
{
	while (!run->ended || run->child.pid) {
		struct tracer_error *err = run_step(run);
		if (err)
			run_fail(run, err);
	}
	if (run->started && run->child.status)
		return run->child.status;
	return run->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
