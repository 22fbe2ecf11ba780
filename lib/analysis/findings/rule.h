/*
 * A rule recognises one mechanism that holds programs up. It is a file in rules/ that registers a
 * struct rule, sees the trace go by once, and adds its findings at the end:
 *
 *	static struct tracer_error *sync_wait(struct diagnosis *diagnosis, void *state, void
 **thread, const struct wait_span *span)
 *	{
 *		return is_sync(span) ? costs_add_wait(state, span->file, span) : NULL;
 *	}
 *
 *	static struct tracer_error *sync_finish(struct diagnosis *diagnosis, void *state)
 *	{
 *		costs_for_each((struct costs *)state, cost) {
 *			struct finding finding = finding_of_cost("disk", "report waits", cost);
 *			TRY(finding_add(diagnosis, &finding, "%s waited %s for a sync in %s",
 *					cost_who(diagnosis, cost),
 *human_duration(cost->total_ns).text, cost_code(diagnosis, cost)));
 *		}
 *		return NULL;
 *	}
 *
 * A rule need not ask whether a finding is large enough to matter: ranking.c does.
 */
#pragma once

#include "analysis/latency/wait_purpose.h"
#include "analysis/requests/tracker.h"
#include "base/registry.h"

struct finding {
	const char *kind;      /* "lock" */
	const char *evidence;  /* What to type after `tracectl`. It gains --tid or --pid if set. */
	uint64_t impact_ns;    /* The thread time that it cost. */
	uint64_t impact_bytes; /* For a leak, in place of a time. Such a finding is always kept. */
	uint64_t longest_ns;   /* Optional: one long hold-up matters even in a busy program. */
	uint32_t pid, tid;     /* Who suffered; 0 for several. */
	uint64_t start_ns, end_ns; /* From the first time to the last; 0 for the whole range. */
	bool fatal;		   /* A deadlock or a kill: it comes first, whatever its size. */
	/*
	 * Kinds, with spaces between, that are symptoms of this: "cpu lock". Their findings in the
	 * same process and thread are dropped, unless they cost over twice as much.
	 */
	const char *explains;
	/* The same, for findings that are worth keeping: they only come after this. A literal. */
	const char *precedes;
	bool is_effect; /* Of whatever else holds the program up, so it comes last. */
	bool is_note; /* It says what could not be judged, and is shown apart from the findings. */
	/* Private. */
	const char *text;
	uint64_t rank;
};

/* A thread's time in the range so far. Without -e sched, samples give the first. */
struct time_split {
	uint64_t running_ns, runnable_ns, blocked_ns;
};

/* What is known of a socket. A rule that learns more of its peer may fill that in. */
struct connection {
	uint32_t peer_pid;
	char peer_comm[COMM_SIZE];
	bool accepted; /* It is a server's end. */
};

struct diagnosis {
	struct tracer_reader *reader;
	uint64_t from_ns, to_ns;
	kind_set kinds;		 /* Those that the trace has. */
	struct time_split total; /* Of the selected threads that have ended: in finish(), all. */
	struct request_tracker requests; /* As of the event before the current one. */
	/* Private. */
	VEC(struct finding) findings;
	struct intern texts;
	struct purposes purposes;
	struct map connections;
};

/* REGISTER(rules, ...). Every function is optional. Both states start as zeros. */
struct rule {
	/* It runs only if the trace has one of these kinds. With none, it always does. */
	kind_set needs;
	size_t state_size, thread_size;

	kind_set kinds; /* Those that event() gets. */
	/* event() also gets what the user's filters leave out, and a little around the range. */
	bool unfiltered;
	/* thread is NULL for an event of no thread. */
	struct tracer_error *(*event)(struct diagnosis *diagnosis, void *state, void *thread,
				      const struct tracer_event *event);
	/*
	 * Each wait of a selected thread, cut to the range, once its stack is known. Short waits
	 * are sampled for stacks: to total waits by their stacks, add up weight_ns.
	 */
	struct tracer_error *(*wait)(struct diagnosis *diagnosis, void *state, void *thread,
				     const struct wait_span *span);
	/*
	 * True for a wait that this rule knows better, such as one for the GIL. The general rules
	 * (lock, sleep, slow_peer) then leave it alone. It is asked before any rule's wait().
	 */
	bool (*claims)(struct diagnosis *diagnosis, void *state, const struct wait_span *span);
	/* Each request of a selected thread as it ends; those left open come before finish(). */
	struct tracer_error *(*request)(struct diagnosis *diagnosis, void *state,
					const struct request_span *request);
	/* For each thread, selected or not, after its last event and wait. The task is then freed.
	 */
	struct tracer_error *(*thread_end)(struct diagnosis *diagnosis, void *state, void *thread,
					   const struct task *task);
	struct tracer_error *(*finish)(struct diagnosis *diagnosis, void *state);
	void (*thread_deinit)(void *thread);
	void (*deinit)(void *state);
};

REGISTRY_DECLARE(rules, struct rule);

/* The text is a sentence with a figure, without its full stop. The strings are copied. */
struct tracer_error *finding_add(struct diagnosis *diagnosis, const struct finding *finding,
				 const char *fmt, ...) __attribute__((format(printf, 3, 4)));

/* Whether the ranking will keep such a finding. It holds from finish() on. */
bool diagnosis_matters(const struct diagnosis *diagnosis, const struct finding *finding);

/* Zeros if the filters leave the task out. For a living task, as in any function of a rule. */
struct time_split diagnosis_times(const struct diagnosis *diagnosis, const struct task *task);
/* The state that the rule keeps for another living thread, or NULL. */
void *diagnosis_thread(const struct diagnosis *diagnosis, const struct rule *rule, uint32_t tid);

/* The request that the thread itself, and not a goroutine on it, owes or awaits; or NULL. */
const struct request_span *diagnosis_request(const struct diagnosis *diagnosis, uint32_t tid,
					     enum request_role role);

static inline struct purpose diagnosis_purpose(struct diagnosis *diagnosis,
					       const struct wait_span *span)
{
	return purpose_of(&diagnosis->purposes, diagnosis->reader, span);
}

/* By the name of a file; NULL if that is no socket. */
static inline struct connection *diagnosis_connection(const struct diagnosis *diagnosis,
						      uint64_t file)
{
	return map_get(&diagnosis->connections, file);
}

/* Pieces of a sentence, which last as long as the diagnosis. */
const char *diagnosis_printf(struct diagnosis *diagnosis, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));
/* "flush < save < main", or "unknown code". */
const char *diagnosis_code(struct diagnosis *diagnosis, uint32_t stack);
