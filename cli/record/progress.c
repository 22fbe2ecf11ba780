#include "record/progress.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "common/command.h"
#include "text/safe.h"
#include "text/units.h"

#define ERASE_LINE "\r\033[K"

static bool line_drawn;

void progress_erase(void)
{
	if (line_drawn)
		fputs(ERASE_LINE, stderr);
	line_drawn = false;
}

void progress_say(const char *fmt, ...)
{
	scoped_free char *text = NULL;
	va_list ap;
	va_start(ap, fmt);
	if (vasprintf(&text, fmt, ap) < 0)
		text = NULL;
	va_end(ap);
	scoped(buf_deinit) struct buf safe = { 0 };
	text_put_terminal(&safe, bytes_of_string(text));
	progress_erase();
	fprintf(stderr, "%s\n", text_string(&safe));
}

static void put_totals(struct buf *line, const struct message *message)
{
	buf_printf(line, "%s, %s events, %s, %s lost",
		   human_duration(message_number(message, "elapsed_ns")).text,
		   human_count(message_number(message, "events")).text,
		   human_size(message_number(message, "bytes")).text,
		   human_count(message_number(message, "lost")).text);
}

void progress_draw(const struct message *message)
{
	struct winsize window;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 || !strcmp(getenv("TERM") ?: "", "dumb"))
		return;
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	if (foreground > 0 && foreground != getpgrp())
		return;
	scoped(buf_deinit) struct buf line = { 0 };
	put_totals(&line, message);
	fprintf(stderr, ERASE_LINE "%.*s", (window.ws_col ?: 80) - 1, text_string(&line));
	line_drawn = true;
}

/* Why the recording ended, or NULL where the user knows. */
static const char *word_reason(const char *reason)
{
	if (!strcmp(reason, "exited"))
		return "the target ended";
	if (!strcmp(reason, "max-size"))
		return "--max-size was reached";
	return *reason && strcmp(reason, "stopped") != 0 && strcmp(reason, "duration") != 0 ? reason
											    : NULL;
}

void progress_conclude(const struct message *finished, const char *destination)
{
	scoped(buf_deinit) struct buf line = { 0 };
	put_totals(&line, finished);
	const char *reason = word_reason(message_string(finished, "reason"));
	if (reason)
		buf_printf(&line, " (%s)", reason);
	uint64_t ring = message_number(finished, "ring");
	if (!destination)
		progress_say("Ended: %s. The ring was discarded.", text_string(&line));
	else if (ring && message_number(finished, "bytes") > ring)
		progress_say("Wrote %s: the newest %s of %s.", destination, human_size(ring).text,
			     text_string(&line));
	else
		progress_say("Wrote %s: %s.", destination, text_string(&line));
	if (message_number(finished, "lost"))
		cli_warn("events were lost; `tracectl report` says which, and what to change");
}
