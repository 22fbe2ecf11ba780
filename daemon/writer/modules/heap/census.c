#include "writer/modules/heap/census.h"

#include "format/heap_weight.h"

/* A trap that the kernel steps over costs up to so many of one that it does not. */
#define STEPPING_FACTOR 16
/* The time around a call that is a trap's is told from the program's only to within this share. */
#define TRAP_UNCERTAINTY 0.3
#define LEAST_DOUBT 1.5 /* Traps also slow the code between them. */
#define LEAST_CALL_NS 20
#define SIZE_CLASS_BYTES 16

typedef VEC(uint32_t) durations;

static int duration_compare(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static uint32_t quantile(durations *list, double share)
{
	vec_sort(list, duration_compare);
	return list->count ? list->items[(size_t)(share * (double)list->count)] : 0;
}

/* The sum of what exceeds the trap's cost. */
static double own_time(const durations *list, uint64_t trap_ns)
{
	double sum = 0;
	vec_for_each(list, ns)
		sum += (double)*ns - (double)trap_ns;
	return MAX(sum, 0);
}

/*
 * The time between two traps is the kernel's way out and in again, plus the program's own. The
 * former depends on the instruction that was trapped, and is what the shortest such times take.
 * Between a call's entry and its return there is next to nothing else.
 */
static bool time_split(struct census *census, const struct heap_call *calls, size_t count)
{
	scoped_vec durations inside = { 0 }, plain = { 0 }, stepped = { 0 };
	scoped(map_deinit) struct map last_flags = { 0 };
	double total = 0;
	for (const struct heap_call *call = calls; call < calls + count; call++) {
		struct map_entry *last = map_insert(&last_flags, call->tid);
		if (!last || (call->inside_ns && !vec_push(&inside, call->inside_ns)))
			return false;
		durations *list = last->value & HEAP_CALL_STEPPED ? &stepped : &plain;
		if (!(call->flags & HEAP_CALL_FIRST) && !vec_push(list, call->before_ns))
			return false;
		total += call->inside_ns + (call->flags & HEAP_CALL_FIRST ? 0 : call->before_ns);
		last->value = call->flags;
	}
	uint64_t entry_ns = quantile(&inside, 0.5);
	uint64_t plain_ns = quantile(&plain, 0.25), stepped_ns = quantile(&stepped, 0.25);
	plain_ns = MIN(plain_ns, entry_ns);
	stepped_ns = MIN(stepped_ns, STEPPING_FACTOR * entry_ns);
	census->own_ns = own_time(&plain, plain_ns) + own_time(&stepped, stepped_ns) +
			 (double)count * LEAST_CALL_NS;
	census->doubt = LEAST_DOUBT + TRAP_UNCERTAINTY * MAX(total / MAX(census->own_ns, 1) - 1, 0);
	return true;
}

/* The value for an address: the last call that allocated it, from 1 and if still live; and these.
 */
#define WAS_OLD (1ULL << 62)   /* A block from before the calls was freed here, */
#define WAS_SIZED (1ULL << 63) /* and a later one has told its size class. */
#define CALL_OF(value) ((uint32_t)(value))

/* Of a window, by how many blocks the heap grew. */
struct balance {
	struct map addresses;
	struct map survivors, vacated; /* Counts by size class. */
	double unsized;		       /* Old blocks that were freed, whose class is not known. */
};

static void balance_deinit(struct balance *balance)
{
	map_deinit(&balance->addresses);
	map_deinit(&balance->survivors);
	map_deinit(&balance->vacated);
}

static bool class_count(struct map *counts, uint64_t size)
{
	struct map_entry *entry = map_insert(counts, size / SIZE_CLASS_BYTES);
	return entry && ++entry->value;
}

static bool balance_free(struct balance *balance, uint64_t addr)
{
	bool known = map_find(&balance->addresses, addr);
	struct map_entry *entry = map_insert(&balance->addresses, addr);
	if (!entry)
		return false;
	entry->value = known ? entry->value & (WAS_OLD | WAS_SIZED) : WAS_OLD;
	balance->unsized += !known;
	return true;
}

/* Allocators hand out first what was freed last, and to a block of about the same size. */
static bool balance_allocate(struct balance *balance, const struct heap_call *call, size_t number)
{
	struct map_entry *entry = map_insert(&balance->addresses, call->addr);
	if (!entry)
		return false;
	bool tells_size = (entry->value & (WAS_OLD | WAS_SIZED)) == WAS_OLD;
	entry->value = (entry->value & WAS_OLD) | WAS_SIZED | number;
	balance->unsized -= tells_size;
	return !tells_size || class_count(&balance->vacated, call->size);
}

static bool balance_draw(struct balance *balance, const struct heap_call *calls, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if ((calls[i].freed && !balance_free(balance, calls[i].freed)) ||
		    (calls[i].addr && !balance_allocate(balance, &calls[i], i + 1)))
			return false;
	map_for_each(&balance->addresses, entry)
		if (CALL_OF(entry->value) &&
		    !class_count(&balance->survivors, calls[CALL_OF(entry->value) - 1].size))
			return false;
	return true;
}

static double class_gain(const struct balance *balance, const struct map_entry *survivors)
{
	const struct map_entry *vacated = map_find(&balance->vacated, survivors->key);
	return (double)survivors->value - (vacated ? (double)vacated->value : 0);
}

/*
 * A block that outlives the window may be freed unseen. But a program that only replaces its blocks
 * frees as many old ones in the window, so growth is the survivors less those.
 */
bool census_take(struct census *census, const struct heap_call *calls, size_t count,
		 uint64_t interval)
{
	scoped(balance_deinit) struct balance balance = { 0 };
	if (!time_split(census, calls, count) || !balance_draw(&balance, calls, count))
		return false;
	double gained = 0, net = -balance.unsized;
	map_for_each(&balance.survivors, survivors) {
		gained += MAX(class_gain(&balance, survivors), 0);
		net += (double)survivors->value;
	}
	map_for_each(&balance.vacated, vacated)
		net -= (double)vacated->value;
	census->released = MAX(-net, 0);

	for (size_t i = 0; i < count; i++) {
		const struct heap_call *call = &calls[i];
		if (!call->site)
			continue;
		double by_size = 1 / heap_weight(MAX(call->size, 1), interval);
		struct census_sample sample = { call->site, call->addr, call->size,
						1 / (by_size +
						     (1 - by_size) / HEAP_CALLS_PER_STACK) };
		if (net > 0 && CALL_OF(map_find(&balance.addresses, call->addr)->value) == i + 1) {
			const struct map_entry *survivors =
				map_find(&balance.survivors, call->size / SIZE_CLASS_BYTES);
			sample.kept = MAX(class_gain(&balance, survivors), 0) /
				      (double)survivors->value * net / gained;
		}
		if (!vec_push(&census->samples, sample))
			return false;
	}
	return true;
}
