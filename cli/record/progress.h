/* What `record`, `snapshot` and `stop` tell the user, on stderr. */
#pragma once

#include "control/message.h"

/* Prints one line, made safe, in place of the live line. */
void progress_say(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
/* Shows a "progress" message as the live line, if stderr is a terminal that we may draw on. */
void progress_draw(const struct message *message);
void progress_erase(void);
/* Sums up a "finished" message. destination may be NULL. */
void progress_conclude(const struct message *finished, const char *destination);
