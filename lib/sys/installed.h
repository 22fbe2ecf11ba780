/* Finds the other parts of Tracer from the running executable, built or installed. */
#pragma once

#include "base/error.h"

/* The absolute path of a program, library or directory of ours. The caller frees it. */
struct tracer_error *installed_path(const char *name, char **ret);
