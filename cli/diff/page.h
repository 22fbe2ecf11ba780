/* `diff --html`. */
#pragma once

#include "diff/sections.h"

struct tracer_error *diff_page_write(struct diff *diff,
				     const struct rows sections[DIFF_SECTION_COUNT],
				     const char *path);
