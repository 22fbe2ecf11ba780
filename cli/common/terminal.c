#include "common/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/util.h"
#include "common/spawn.h"

#define DEFAULT_COLUMNS 80
#define DEFAULT_LINES 24
#define PROGRESS_DELAY (500 * MSEC)
#define PROGRESS_INTERVAL (100 * MSEC)
#define PROGRESS_BAR "##############################"

static pid_t pager_pid;
static int terminal_fd = STDOUT_FILENO; /* What stdout was before the pager. */
static uint64_t progress_due;
static bool progress_visible, progress_yielded;

static bool terminal_is_capable(int fd)
{
	const char *term = getenv("TERM");
	return term && strcmp(term, "dumb") != 0 && isatty(fd);
}

const char *terminal_style(FILE *stream, enum style style)
{
	static const char *const sequences[] = {
		[STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",   [STYLE_DIM] = "\033[2m",
		[STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m", [STYLE_YELLOW] = "\033[33m",
	};
	const char *no_color = getenv("NO_COLOR");
	if ((no_color && *no_color) ||
	    !terminal_is_capable(stream == stdout ? terminal_fd : fileno(stream)))
		return "";
	return sequences[style];
}

static struct winsize terminal_size(void)
{
	struct winsize size = { 0 };
	if (ioctl(terminal_fd, TIOCGWINSZ, &size) < 0)
		return (struct winsize){ 0 };
	return (struct winsize){ .ws_row = size.ws_row ?: DEFAULT_LINES,
				 .ws_col = size.ws_col ?: DEFAULT_COLUMNS };
}

size_t terminal_width(void)
{
	return terminal_size().ws_col;
}

size_t terminal_height(void)
{
	return terminal_size().ws_row;
}

int stdout_flush(void)
{
	static int first_errno;
	if (fflush(stdout) == EOF && !first_errno)
		first_errno = errno;
	return first_errno;
}

static bool pager_spawn(const char *command, int input)
{
	char *argv[] = { "sh", "-c", (char *)command, NULL };
	int streams[] = { input, STREAM_KEPT, STREAM_KEPT };
	return !spawn_with_streams("/bin/sh", argv, streams, &pager_pid);
}

void pager_start(void)
{
	const char *command = getenv("TRACER_PAGER") ?: getenv("PAGER");
	int ends[2];
	if (pager_pid || (command && !*command) || !terminal_is_capable(STDOUT_FILENO) ||
	    pipe2(ends, O_CLOEXEC) < 0)
		return;
	scoped_fd input = ends[0];
	scoped_fd output = ends[1];
	progress_clear();
	fflush(stdout);
	/* Leave at once if it all fits, pass colour, and keep the text on the screen. */
	setenv("LESS", "FRX", false);
	if (!pager_spawn(command ?: "command -v less >/dev/null && exec less || exec cat", input))
		return;
	terminal_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	dup2(output, STDOUT_FILENO);
	/* Dying first would hand the terminal to the shell while the pager still has it. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGINT, SIG_IGN);
}

void pager_wait(void)
{
	if (!pager_pid)
		return;
	fflush(stdout);
	close(STDOUT_FILENO);
	waitpid(pager_pid, NULL, 0);
	pager_pid = 0;
}

void progress_show(uint64_t done, uint64_t total, unsigned pass)
{
	uint64_t now = now_ns();
	progress_due = progress_due ?: now + PROGRESS_DELAY;
	if (now < progress_due || !total || pager_pid || progress_yielded)
		return;
	progress_due = now + PROGRESS_INTERVAL;
	if (!terminal_is_capable(STDERR_FILENO))
		return;
	int width = (int)strlen(PROGRESS_BAR);
	double share = (double)MIN(done, total) / (double)total;
	fprintf(stderr, "\rReading [%-*.*s] %3.0f%%", width, (int)(share * width), PROGRESS_BAR,
		100 * share);
	if (pass > 1)
		fprintf(stderr, ", pass %u", pass);
	progress_visible = true;
}

void progress_yield(void)
{
	static bool decided;
	struct stat st;
	if (decided)
		return;
	decided = true;
	progress_yielded =
		isatty(STDOUT_FILENO) || (!fstat(STDOUT_FILENO, &st) && S_ISFIFO(st.st_mode));
	if (progress_yielded)
		progress_clear();
}

void progress_clear(void)
{
	if (progress_visible)
		fputs("\r\033[K", stderr);
	progress_visible = false;
}
