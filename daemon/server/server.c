#include "server/server.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#define STOP_MARGIN (10 * SEC) /* Beyond stop_timeout, before systemd kills the daemon. */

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
			old_ring_save(job);
			job_forget(job);
		} else {
			job->on_end = job->on_end ?: old_ring_save;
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
		old_rings_list(server);
		declared_reconcile(server);
		sd_notify(0, "READY=1");
	}
	int result = sd_event_loop(server->loop);
	closer_deinit(server);
	sd_event_source_unref(server->retry_timer);
	sd_event_source_unref(server->audit_timer);
	return result < 0 ? tracer_error_create(-result, "run the event loop") : NULL;
}
