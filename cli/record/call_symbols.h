/* The writer can open nothing, so the separate debug files that --call needs go with the request.
 */
#pragma once

#include "record/plugin.h"

/* Adds the debug file of the ELF file that is open as fd, if it has one and there is room. */
struct tracer_error *call_symbols_offer(struct record_session *session, int fd, const char *path);
/* The same for every program and library of the processes that -p and -t name. */
struct tracer_error *call_symbols_offer_running(struct record_session *session);

/* Leaves room in a request for what must go with it. */
#define CALL_FILE_LIMIT 200
