/*
 * What a recording's writer and the sender of `record --otlp` say to each other.
 *
 *	sender: "file", with the descriptor "output"	An empty file for a period.
 *	writer: "period" (start_ns, last), or "error"	The oldest such file now holds a trace.
 *	sender: "totals"				For the writer to pass on as "otlp".
 */
#pragma once

#include "base/buf.h"
#include "control/message.h"

/* The writer keeps one in reserve, so that it has one for the last period without waiting. */
#define PERIOD_FILES 2

struct sending_totals {
	uint64_t sent, waiting, dropped; /* Periods. */
	uint64_t missed_ns;		 /* Time that is in no period. */
	char problem[200];		 /* Empty while all is well. */
};

json_t *sending_totals_pack(const struct sending_totals *totals);
/* What is absent, or of the wrong type, reads as zero. */
struct sending_totals sending_totals_unpack(const json_t *object);
/* Appends a sentence without its full stop, which is safe for a terminal. */
void sending_totals_put(struct buf *out, const char *heading, const struct sending_totals *totals);
