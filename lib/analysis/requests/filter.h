/* --request: any view, for the time in which threads worked on some of the requests. */
#pragma once

#include "reader/reader.h"

/* Reads the range once, and rewinds. Fails if no request has such a name. */
struct tracer_error *requests_narrow_reader(struct tracer_reader *reader, const char *glob);
