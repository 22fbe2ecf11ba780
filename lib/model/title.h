/* Servers tell their processes apart by rewriting each one's command line, which ps then shows. */
#pragma once

#include "base/bytes.h"

#define TITLE_SIZE 96 /* With its NUL. A longer title is cut. */

/*
 * The title that a command line is, as "nginx: worker process", or nothing. A title is one string
 * with a space in it, which is not a path, and then only padding.
 */
struct bytes command_line_title(struct bytes argv);
