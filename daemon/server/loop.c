/* What every part of the supervisor needs of its loop: the log, timers and the way out. */
#include <stdarg.h>
#include <sys/stat.h>

#include "server/server.h"
#include "text/safe.h"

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
