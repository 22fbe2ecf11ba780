#include "top/screen.h"

#include <poll.h>
#include <signal.h>
#include <termios.h>

#include "base/io.h"
#include "base/util.h"
#include "common/terminal.h"
#include "text/safe.h"

/* The alternate screen, without a cursor, and without wrapping of long lines. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[K"
#define ERASE_BELOW "\033[J"

static bool active, has_keyboard;
static struct termios saved_modes;

static void modes_apply(bool entering)
{
	struct termios modes = saved_modes;
	if (entering)
		modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	if (has_keyboard)
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	const char *sequence = entering ? ENTER : LEAVE;
	write_all(STDOUT_FILENO, sequence, strlen(sequence));
}

/* Lets the signal have its usual effect on a terminal that is back to normal. */
static void signal_pass(int number)
{
	int saved_errno = errno;
	struct sigaction ours;
	if (active)
		modes_apply(false);
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	if (active)
		modes_apply(true);
	errno = saved_errno;
}

void screen_enter(void)
{
	if (!terminal_width())
		return;
	has_keyboard = !tcgetattr(STDIN_FILENO, &saved_modes);
	active = true;
	modes_apply(true);
	const int signals[] = { SIGTERM, SIGHUP, SIGQUIT, SIGTSTP };
	struct sigaction action = { .sa_handler = signal_pass,
				    .sa_flags = SA_NODEFER | SA_RESTART };
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
}

void screen_leave(void)
{
	if (active)
		modes_apply(false);
	active = has_keyboard = false;
}

struct tracer_error *screen_show(struct bytes lines)
{
	scoped(buf_deinit) struct buf frame = { 0 };
	text_put(&frame, active ? HOME ERASE_LINE : "");
	size_t lines_left = active ? terminal_height() : SIZE_MAX;
	for (size_t i = 0; i < lines.size; i++) {
		if (lines.data[i] == '\n' && !--lines_left)
			break;
		buf_put(&frame, &lines.data[i], 1);
		text_put(&frame, active && lines.data[i] == '\n' ? ERASE_LINE : "");
	}
	text_put(&frame, active ? ERASE_BELOW : "\n");
	int errnum = write_all(STDOUT_FILENO, frame.data, frame.size);
	return errnum ? tracer_error_create(errnum, "write to stdout") : NULL;
}

bool screen_wait(int fd)
{
	struct pollfd fds[] = { { fd, POLLIN }, { has_keyboard ? STDIN_FILENO : -1, POLLIN } };
	while (!fds[0].revents) {
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0 && errno != EINTR)
			return false;
		char key = 0;
		if (fds[1].revents && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
			return false;
	}
	return true;
}
