/* Manners on a terminal: colour, width, a pager and a progress bar, and none of them elsewhere. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_RED,
	STYLE_GREEN,
	STYLE_YELLOW,
};

/* The escape sequence, or "" if the stream is no terminal or NO_COLOR is set. */
const char *terminal_style(FILE *stream, enum style style);
/* Of the terminal behind stdout, pager or not; 0 if there is none. */
size_t terminal_width(void);
size_t terminal_height(void);

/* Flushes stdout. Returns the errno of the first flush that failed, or 0. */
int stdout_flush(void);

/* Sends stdout through $TRACER_PAGER, $PAGER or less, if it is a terminal. */
void pager_start(void);
/* Closes stdout if there is a pager, and waits for the reader to leave it. */
void pager_wait(void);

/* Shows a bar on stderr, if that is a terminal, once the work has taken half a second. */
void progress_show(uint64_t done, uint64_t total, unsigned pass);
/* Call it before writing to stdout. Ends the bar if that may reach the screen, as a pipe may. */
void progress_yield(void);
void progress_clear(void);
