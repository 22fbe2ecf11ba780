#include "server/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "text/safe.h"

#define STOP_MARGIN (10 * SEC) /* Beyond stop_timeout, before systemd kills the daemon. */

/* The variable is inherited, so it counts only if it describes stderr. */
static bool logs_to_journal(void)
{
	struct stat st;
	char stream[48];
	if (fstat(STDERR_FILENO, &st) < 0)
		return false;
	snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	return !strcmp(getenv("JOURNAL_STREAM") ?: "", stream);
}

void server_log(int priority, const char *fmt, ...)
{
	char line[1024];
	va_list ap;
	va_start(ap, fmt);
	vsnprintf(line, sizeof(line), fmt, ap);
	va_end(ap);
	/* Clients and their targets choose some of the text, and must not forge a line. */
	scoped(buf_deinit) struct buf safe = { 0 };
	text_put_terminal(&safe, bytes_of_string(line));
	if (logs_to_journal())
		fprintf(stderr, "<%d>%s\n", priority, text_string(&safe));
	else
		fprintf(stderr, "tracerd: %s\n", text_string(&safe));
}

void server_log_error(struct tracer_error *err)
{
	if (err)
		server_log(LOG_ERR, "%s", tracer_error_message(err));
	tracer_error_destroy(err);
}

void server_set_timer(struct server *server, sd_event_source **timer, uint64_t delay,
		      sd_event_time_handler_t handler, void *arg)
{
	*timer = sd_event_source_disable_unref(*timer);
	int result = sd_event_add_time(server->loop, timer, CLOCK_MONOTONIC,
				       now_ns() / USEC + delay / USEC, MSEC / USEC, handler, arg);
	if (result < 0)
		server_log_error(tracer_error_create(-result, "set a timer"));
}

void server_check_idle(struct server *server)
{
	bool deserted = server->private_fd >= 0 && LIST_EMPTY(&server->connections);
	if ((server->stopping || deserted) && LIST_EMPTY(&server->jobs))
		sd_event_exit(server->loop, 0);
}

static int on_terminate(sd_event_source *source, const struct signalfd_siginfo *info, void *arg)
{
	struct server *server = arg;
	if (server->stopping)
		return 0;
	sd_notifyf(0, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%" PRIu64,
		   server->config.stop_timeout / USEC + STOP_MARGIN / USEC);
	server->stopping = true;
	listener_close(server);
	list_for_each(&server->jobs, job) {
		if (job_has_ended(job)) {
			job_forget(job);
		} else {
			job_limit_stop(job);
			job_stop(job, "tracerd was stopped");
		}
	}
	server_check_idle(server);
	return 0;
}

static void server_reload(struct server *server)
{
	struct config config;
	struct tracer_error *err = config_load(server->config_path, &config);
	if (err) {
		server_log_error(tracer_error_wrap(err, "keeping the old configuration"));
		return;
	}
	config_deinit(&server->config);
	server->config = config;
	list_for_each(&server->jobs, job) {
		job->paused = false;
		job->retry_time = 0;
	}
	declared_reconcile(server);
	server_log(LOG_INFO, "reloaded the configuration");
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *arg)
{
	struct server *server = arg;
	if (server->stopping || server->private_fd >= 0)
		return 0;
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / USEC);
	server_reload(server);
	sd_notify(0, "READY=1");
	return 0;
}

static struct tracer_error *server_open_loop(struct server *server)
{
	sigset_t handled;
	sigemptyset(&handled);
	sigaddset(&handled, SIGTERM);
	sigaddset(&handled, SIGINT);
	sigaddset(&handled, SIGHUP);
	sigaddset(&handled, SIGCHLD);
	sigprocmask(SIG_SETMASK, &handled, NULL);
	signal(SIGCHLD, SIG_DFL);
	/* Recordings inherit these two, and get EPIPE and EFBIG in their place. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	int result = sd_event_new(&server->loop);
	if (result >= 0)
		result = sd_event_add_signal(server->loop, NULL, SIGTERM, on_terminate, server);
	if (result >= 0)
		result = sd_event_add_signal(server->loop, NULL, SIGINT, on_terminate, server);
	if (result >= 0)
		result = sd_event_add_signal(server->loop, NULL, SIGHUP, on_reload, server);
	if (result >= 0)
		result = sd_event_set_watchdog(server->loop, server->private_fd < 0);
	return result < 0 ? tracer_error_create(-result, "set up the event loop") : NULL;
}

/* A recording has descriptors for each CPU and event, and for each object that is mapped. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

struct tracer_error *server_run(struct server *server)
{
	server->start_time = now_ns();
	raise_descriptor_limit();
	TRY(server_open_loop(server));
	if (server->private_fd >= 0) {
		connection_accept(server, server->private_fd);
		server_check_idle(server);
	} else {
		TRY(listener_open(server));
		declared_reconcile(server);
		sd_notify(0, "READY=1");
	}
	int result = sd_event_loop(server->loop);
	closer_deinit(server);
	sd_event_source_unref(server->retry_timer);
	sd_event_source_unref(server->audit_timer);
	return result < 0 ? tracer_error_create(-result, "run the event loop") : NULL;
}
