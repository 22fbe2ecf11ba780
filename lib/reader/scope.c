#include "reader/scope.h"

#include "base/map_owned.h"
#include "base/util.h"
#include "base/vec.h"

struct interval {
	uint64_t from, to;
};

typedef VEC(struct interval) intervals;

bool scope_add(struct scope *scope, uint32_t tid, uint64_t from, uint64_t to)
{
	intervals *list = map_get_zeroed(&scope->threads, tid, sizeof(*list));
	return list && vec_push(list, (struct interval){ from, to });
}

static int interval_compare(const void *left, const void *right)
{
	const struct interval *a = left, *b = right;
	return (a->from > b->from) - (a->from < b->from);
}

void scope_settle(struct scope *scope)
{
	map_for_each(&scope->threads, entry) {
		intervals *list = entry->pointer;
		vec_sort(list, interval_compare);
		size_t kept = 0;
		vec_for_each(list, next) {
			if (kept && next->from <= list->items[kept - 1].to)
				list->items[kept - 1].to = MAX(list->items[kept - 1].to, next->to);
			else
				list->items[kept++] = *next;
		}
		list->count = kept;
	}
}

void scope_deinit(struct scope *scope)
{
	map_for_each(&scope->threads, entry)
		vec_deinit((intervals *)entry->pointer);
	map_free_all(&scope->threads);
}

bool scope_has_thread(const struct scope *scope, uint32_t tid)
{
	return map_find(&scope->threads, tid);
}

/* The first that does not end before the time, or NULL. */
static const struct interval *interval_find(const struct scope *scope, uint32_t tid, uint64_t time)
{
	const intervals *list = map_get(&scope->threads, tid);
	size_t low = 0, high = list ? list->count : 0;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (list->items[middle].to < time)
			low = middle + 1;
		else
			high = middle;
	}
	return list && low < list->count ? &list->items[low] : NULL;
}

bool scope_has(const struct scope *scope, uint32_t tid, uint64_t time)
{
	const struct interval *found = interval_find(scope, tid, time);
	return found && found->from <= time;
}

bool scope_clip(const struct scope *scope, uint32_t tid, uint64_t *from, uint64_t *to)
{
	const struct interval *found = *from < *to ? interval_find(scope, tid, *from + 1) : NULL;
	if (!found || found->from >= *to)
		return false;
	*from = MAX(*from, found->from);
	*to = MIN(*to, found->to);
	return true;
}
