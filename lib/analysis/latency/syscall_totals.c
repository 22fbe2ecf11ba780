#include "analysis/latency/syscall_totals.h"

#include "query/sketch.h"
#include "query/walk.h"
#include "syscall/table.h"
#include "text/units.h"

static const struct column columns[] = {
	{ "name", "Syscall", CELL_TEXT },
	{ "calls", "Calls", CELL_COUNT },
	{ "errors", "Errors", CELL_COUNT },
	{ "total_ns", "Total", CELL_DURATION },
	{ "p50_ns", "p50", CELL_DURATION },
	{ "p99_ns", "p99", CELL_DURATION },
	{ "max_ns", "Max", CELL_DURATION },
	{ "unfinished", NULL, CELL_COUNT },
	{ 0 },
};

struct syscall_total {
	struct sketch durations;
	uint64_t errors, unfinished;
	struct sketch_summary thinned;
};

struct totals_by_name {
	enum syscall_choice choice;
	struct map ids; /* By number: the two tables share most names. */
	struct intern names;
	VEC(struct syscall_total) totals; /* By id - 1. */
};

static void totals_by_name_deinit(struct totals_by_name *all)
{
	vec_for_each(&all->totals, total)
		sketch_deinit(&total->durations);
	vec_deinit(&all->totals);
	intern_deinit(&all->names);
	map_deinit(&all->ids);
}

static struct syscall_total *total_of(struct totals_by_name *all, uint32_t nr)
{
	struct map_entry *id = map_find(&all->ids, nr);
	if (unlikely(!id)) {
		char buffer[SYSCALL_NAME_SIZE];
		const char *name = syscall_name(nr, buffer);
		uint32_t name_id = intern_add(&all->names, name, strlen(name));
		if (!name_id || !vec_ensure(&all->totals, name_id) ||
		    !(id = map_insert(&all->ids, nr)))
			return NULL;
		id->value = name_id;
	}
	return &all->totals.items[id->value - 1];
}

static struct tracer_error *thinned_add(struct totals_by_name *all,
					const struct event_thinned_syscalls *sums)
{
	struct syscall_total *total = total_of(all, (uint32_t)sums->nr);
	if (!total)
		return tracer_error_nomem();
	total->thinned.count += sums->calls;
	total->thinned.sum += sums->duration_ns;
	total->thinned.max = MAX(total->thinned.max, sums->max_ns);
	total->errors += sums->error ? sums->calls : 0;
	return NULL;
}

static struct tracer_error *syscall_add(void *arg, const struct tracer_event *event)
{
	if (event->kind == EVENT_thinned_syscalls)
		return thinned_add(arg, &event->thinned_syscalls);
	const struct event_syscall *call = &event->syscall;
	struct totals_by_name *all = arg;
	if (all->choice == SYSCALLS_BUT_SLEEPERS && (call->flags & SYSCALL_BEGAN_EARLIER) &&
	    (call->flags & SYSCALL_UNFINISHED))
		return NULL;
	struct syscall_total *total = total_of(all, (uint32_t)call->nr);
	if (!total || !sketch_add(&total->durations, call->duration_ns))
		return tracer_error_nomem();
	bool returned = !(call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
	total->errors += returned && syscall_failed(call->ret);
	total->unfinished += (call->flags & SYSCALL_UNFINISHED) != 0;
	return NULL;
}

struct tracer_error *syscall_totals(struct tracer_reader *reader, enum syscall_choice choice,
				    struct rows *rows)
{
	scoped(totals_by_name_deinit) struct totals_by_name all = { choice };
	reader_keep_only(reader, 0);
	TRY(events_for_each(reader, KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_thinned_syscalls),
			    syscall_add, &all));

	rows_init(rows, columns);
	uint64_t calls = 0, unfinished = 0;
	for (uint32_t i = 0; i < all.totals.count; i++) {
		struct syscall_total *total = &all.totals.items[i];
		bool any_kept = total->durations.count;
		if (!sketch_add_summary(&total->durations, total->thinned, SHORT_SYSCALL_NS))
			return tracer_error_nomem();
		const struct sketch *durations = &total->durations;
		rows_add(rows, cell_text((const char *)intern_get(&all.names, i + 1).data),
			 cell_number(durations->count), cell_number(total->errors),
			 cell_number(durations->sum),
			 cell_number_if(any_kept, sketch_percentile(durations, 50)),
			 cell_number_if(any_kept, sketch_percentile(durations, 99)),
			 cell_number(durations->max), cell_number(total->unfinished));
		calls += durations->count;
		unfinished += total->unfinished;
	}
	rows_fact(rows, "calls", "Calls", CELL_COUNT, cell_number(calls));
	if (unfinished)
		rows_fact(rows, NULL, "Still in progress at the end", CELL_COUNT,
			  cell_number(unfinished));
	rows_sort(rows, "name");
	rows_sort(rows, "total_ns");
	return rows_error(rows);
}
