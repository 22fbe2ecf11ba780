/* The whole terminal for a while, and back as it was, whichever signal ends or stops us. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Does nothing unless stdout is a terminal: frames then follow one another. */
void screen_enter(void);
void screen_leave(void);
/* Shows lines of text in place of the last ones, as many as fit. */
struct tracer_error *screen_show(struct bytes lines);
/* Waits until fd is readable. False if the user asks to quit first. */
bool screen_wait(int fd);
