/* Which of the rules' findings matter, and in what order. */
#pragma once

#include "analysis/findings/rule.h"

/* Gives zeroed rows those that matter, as findings_read() describes them. */
struct tracer_error *findings_rank(struct diagnosis *diagnosis, struct rows *rows);
