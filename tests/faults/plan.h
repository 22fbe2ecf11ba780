/*
 * What inject shares with the allocator in each process of a run. It is a mapped file, so that it
 * stays within reach after fork, in a sandbox, and with every descriptor closed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PLAN_VARIABLE "TRACER_FAULT_PLAN"
#define ROLE_SIZE 32
#define SITE_SLOTS 32768

enum fault_kind {
	FAULT_ALLOCATION,
	FAULT_WRITE,
	FAULT_CALL,
};

enum fault_mode {
	MODE_ONCE,   /* The nth alone. */
	MODE_ONWARD, /* The nth and every later one. */
	MODE_SITES,  /* The first that comes from a place where no earlier run has failed one. */
};

struct plan {
	/* A role is a program's name and the number of forks since its exec, as in "tracerd:2". */
	char role[ROLE_SIZE];
	enum fault_kind kind;
	enum fault_mode mode;
	uint64_t nth;
	uint64_t count;	 /* How many the role has made. */
	uint64_t failed; /* The first that failed, or 0. */
	bool loaded;	 /* The dynamic loader is done with the role's program. */
	uint32_t log_size;
	char log[16384];	    /* Lines for the report. */
	uint64_t sites[SITE_SLOTS]; /* A hash set that lasts from run to run. */
};

static inline bool plan_add_site(struct plan *plan, uint64_t site)
{
	site = (site * 0x9e3779b97f4a7c15ULL) >> 16 | 1;
	for (uint64_t i = 0; i < SITE_SLOTS; i++) {
		uint64_t *slot = &plan->sites[(site / 2 + i) % SITE_SLOTS];
		if (*slot == site)
			return false;
		if (!*slot) {
			*slot = site;
			return true;
		}
	}
	return false;
}

enum verdict {
	VERDICT_PASS,
	VERDICT_FAIL_FIRST,
	VERDICT_FAIL_AGAIN,
};

/* Counts one attempt of the plan's role and kind, made at site, and decides its fate. */
static inline enum verdict plan_judge(struct plan *plan, uint64_t site)
{
	uint64_t n = __atomic_add_fetch(&plan->count, 1, __ATOMIC_SEQ_CST), none = 0;
	if (__atomic_load_n(&plan->failed, __ATOMIC_SEQ_CST))
		return plan->mode == MODE_ONWARD ? VERDICT_FAIL_AGAIN : VERDICT_PASS;
	bool due = plan->mode == MODE_SITES ? plan_add_site(plan, site) : n == plan->nth;
	return due && __atomic_compare_exchange_n(&plan->failed, &none, n, false, __ATOMIC_SEQ_CST,
						  __ATOMIC_SEQ_CST)
		       ? VERDICT_FAIL_FIRST
		       : VERDICT_PASS;
}
