#include "analysis/latency/wait_causes.h"

#include "analysis/code.h"
#include "analysis/latency/stack_weights.h"
#include "analysis/latency/wait_groups.h"
#include "analysis/latency/wait_purpose.h"
#include "syscall/table.h"
#include "text/safe.h"

struct cause {
	uint64_t count, total_ns, max_ns;
	bool idle;
	bool holds_up; /* A request, or a thread that had more to do. */
	struct map threads, stacks;
};

struct causes {
	struct tracer_reader *reader;
	struct purposes purposes;
	struct intern names;
	VEC(struct cause) all; /* By id - 1. */
};

static void causes_deinit(struct causes *causes)
{
	vec_for_each(&causes->all, cause) {
		map_deinit(&cause->threads);
		map_deinit(&cause->stacks);
	}
	vec_deinit(&causes->all);
	intern_deinit(&causes->names);
	purposes_deinit(&causes->purposes);
}

/* An object where the waits have one in common, and else the code that waited. */
static void cause_put(struct buf *out, const struct tracer_reader *reader, struct purpose purpose,
		      const struct wait_span *span)
{
	char buffer[SYSCALL_NAME_SIZE];
	uint32_t file = span->polled_file ?: span->file;
	if (purpose.kind == PURPOSE_LOCK)
		lock_put(out, reader, purpose, span);
	else if (purpose.kind == PURPOSE_SLEEP)
		text_put(out, "sleep");
	else
		text_put(out, reason_name(span->reason)
				      ?: span->syscall ? syscall_name(span->syscall - 1, buffer)
						       : "outside a system call");
	if (purpose.kind == PURPOSE_LOCK && purpose.futex_is_lock && span->futex)
		return;
	struct code code = code_telling(reader, purpose.callers);
	if (file && purpose.kind == PURPOSE_OTHER) {
		const char *name = reader_string(reader, file), *peer = strstr(name, "->");
		if (peer && peer[2])
			buf_printf(out, ", peer %.*s", (int)strlen(peer) - 3, peer + 2);
		else
			buf_printf(out, ", %s", name);
	} else if (code.stack) {
		text_put(out, ", in ");
		code_put(out, reader, code);
	}
}

static struct tracer_error *cause_add(void *arg, const struct wait_group *group)
{
	struct causes *causes = arg;
	const struct wait_span *span = &group->span;
	struct purpose purpose = purpose_of(&causes->purposes, causes->reader, span);
	bool idle = wait_is_idle(causes->reader, purpose, span);
	scoped(buf_deinit) struct buf name = { 0 };
	if (idle)
		text_put(&name, "waiting for work");
	else
		cause_put(&name, causes->reader, purpose, span);
	uint32_t id = name.failed ? 0 : intern_add(&causes->names, name.data, name.size);
	if (!id || !vec_ensure(&causes->all, id))
		return tracer_error_nomem();
	struct cause *cause = &causes->all.items[id - 1];
	cause->idle = idle;
	cause->holds_up |=
		!idle && (purpose.serves || span->reason || purpose.kind == PURPOSE_LOCK);
	cause->count += MAX(group->count, 1);
	cause->total_ns += group->total_ns;
	cause->max_ns = MAX(cause->max_ns, MIN(group->max_ns, group->total_ns));
	return map_insert(&cause->threads, span->task->index) &&
			       stack_weights_add(&cause->stacks, span->stack, group->total_ns)
		       ? NULL
		       : tracer_error_nomem();
}

struct tracer_error *waits_by_cause(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column columns[] = {
		{ "total_ns", "Blocked", CELL_DURATION },
		{ "count", "Waits", CELL_COUNT },
		{ "max_ns", "Longest", CELL_DURATION },
		{ "threads", "Threads", CELL_COUNT },
		{ "cause", "For", CELL_TEXT },
		{ "idle", NULL, CELL_FLAG },
		{ "stack", "mostly in", CELL_STACK },
		{ NULL, "matters", CELL_DEPTH }, /* Only to sort by: no table shows a depth. */
		{ 0 },
	};
	static const char *const keys[] = { "matters", "total_ns", NULL };
	scoped(causes_deinit) struct causes causes = { reader };
	TRY(wait_groups_for_each(reader, NULL, cause_add, &causes));
	rows_init(rows, columns);
	rows_order(rows, keys);
	for (uint32_t id = 1; id <= causes.all.count; id++) {
		const struct cause *cause = &causes.all.items[id - 1];
		uint32_t stack = 0;
		TRY(stack_weights_dominant(&cause->stacks, reader, &stack));
		rows_add(rows, cell_number(cause->total_ns), cell_number(cause->count),
			 cell_number(cause->max_ns), cell_number(cause->threads.count),
			 cell_text((const char *)intern_get(&causes.names, id).data),
			 cell_number(cause->idle), cell_number(stack),
			 cell_number(!cause->idle + cause->holds_up));
	}
	rows_settle(rows);
	return rows_error(rows);
}
