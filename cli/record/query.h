/* A command that asks the daemon one question, the request of the same name. */
#pragma once

#include "control/message.h"

typedef struct tracer_error *query_printer_fn(const struct message *reply);

/* Prints the reply, as it is for --json. Gives the exit status. */
int query_run(const char *name, const char *about, int argc, char **argv, query_printer_fn *print);
