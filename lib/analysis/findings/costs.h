/* What most rules keep: for each cause, the time that it cost, whom, when and in which code. */
#pragma once

#include "analysis/findings/rule.h"

/* A zeroed one is empty. */
struct cost {
	uint64_t key;
	uint64_t total_ns, count, longest_ns;
	uint64_t start_ns, end_ns;
	uint32_t pid, tid;     /* 0 once there have been two. */
	char comm[COMM_SIZE];  /* Of the thread that had the longest. */
	char name[TITLE_SIZE]; /* task_name() of the same. */
	uint32_t request;      /* A string: what it was serving, if anything. */
	struct map stacks;     /* Time by stack. */
	uint64_t user[5];      /* For the rule. */
};

/* Adds one occurrence, which stands for weight_ns. stack may be 0. */
struct tracer_error *cost_add(struct cost *cost, const struct task *task, uint64_t start_ns,
			      uint64_t end_ns, uint64_t weight_ns, uint32_t stack);
struct tracer_error *cost_merge(struct cost *cost, const struct cost *other);
void cost_deinit(struct cost *cost);

/* A zeroed one is empty. */
struct costs {
	struct map indexes;
	VEC(struct cost) all;
};

/* The cost under the key, which may be new. It moves at the next call. NULL without memory. */
struct cost *costs_get(struct costs *costs, uint64_t key);
/* Adds a wait by its weight_ns, so that one without a stack adds nothing. */
struct tracer_error *costs_add_wait(struct costs *costs, uint64_t key,
				    const struct wait_span *span);
/* The largest, or NULL. */
const struct cost *costs_largest(const struct costs *costs);
void costs_deinit(void *costs);

#define costs_for_each(costs, cost) vec_for_each(&(costs)->all, cost)

struct finding finding_of_cost(const char *kind, const char *evidence, const struct cost *cost);
/* The stack that stands for most of it, or 0. */
uint32_t cost_stack(const struct diagnosis *diagnosis, const struct cost *cost);
/* That stack as diagnosis_code() gives it. */
const char *cost_code(struct diagnosis *diagnosis, const struct cost *cost);
const char *cost_process(const struct diagnosis *diagnosis, const struct cost *cost);
/* "worker (tid 12)", "threads of worker (pid 10)" or "worker processes". */
const char *cost_who(struct diagnosis *diagnosis, const struct cost *cost);
/* After cost_add(): that occurrence was on behalf of this request, which may be NULL. */
void cost_note_request(struct cost *cost, uint64_t length_ns, const struct request_span *request);
/* ", serving GET /cart", or "". */
const char *cost_serving(struct diagnosis *diagnosis, const struct cost *cost);
/* "1.20 s", or "1.20 s (40 times, up to 90.0 ms)". */
const char *cost_time(struct diagnosis *diagnosis, const struct cost *cost);
