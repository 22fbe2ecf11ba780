/* Totals of hold-ups at two levels: wholes, such as a file's, and their parts, such as a holder's.
 */
#pragma once

#include "analysis/findings/costs.h"
#include "analysis/outside/holdup.h"

#define TALLY_KINDS (HOLDUP_KINDS | KIND_BIT(EVENT_container))

/* What tells one total from another. */
enum tally_key {
	BY_REASON = 1,
	BY_PROGRAM = 2,
	BY_PROCESS = 4,
	BY_SUBJECT = 8,
	BY_PARTY = 16, /* Its name: all processes of one count as one. */
	BY_LIMIT = 32,
};

struct tally_spec {
	unsigned reasons;     /* REASON_BIT() of those that count. */
	unsigned whole, part; /* enum tally_key. Without the second, there are no parts. */
};

struct total {
	struct cost cost;
	/* Its longest, but with the sum of all amounts, and a party's pid only if all agree. */
	struct holdup holdup;
	uint32_t container; /* A string. */
	uint32_t whole;	    /* For a part, 1 + that index; 0 for a whole. */
	uint32_t part_count, largest_part;
};

/* A zeroed one is empty. */
struct tally {
	struct intern keys;
	VEC(struct total) totals;
	struct map containers; /* Their names, by pid. */
};

struct tracer_error *tally_add(struct tally *tally, const struct tally_spec *spec,
			       const struct holdup *holdup);
/* For an event of TALLY_KINDS, which the filter need not select. */
struct tracer_error *tally_event(struct tally *tally, const struct tally_spec *spec,
				 const struct tracer_reader *reader,
				 const struct tracer_event *event);
struct tracer_error *tally_wait(struct tally *tally, const struct tally_spec *spec,
				const struct tracer_reader *reader, const struct wait_span *span);
void tally_deinit(void *tally);

#define tally_for_each_whole(tally, total)    \
	vec_for_each(&(tally)->totals, total) \
		if (!total->whole)

static inline const struct total *tally_largest_part(const struct tally *tally,
						     const struct total *whole)
{
	return &tally->totals.items[whole->largest_part];
}

/* For rules: a finding whose evidence is the view of these totals. */
struct finding finding_of_total(const char *kind, const struct total *total);
/* cost_who(), and its container if it has one. */
const char *total_who(struct diagnosis *diagnosis, const struct total *total);
/* ", in flush < save", or "" if no stack is known. */
const char *total_where(struct diagnosis *diagnosis, const struct total *total);
/* "backup (pid 12)", "backup processes" or "[other]". */
const char *total_party(struct diagnosis *diagnosis, const struct total *total);
const char *total_limit(struct diagnosis *diagnosis, const struct total *total);
