#include "query/compare.h"

#include <math.h>

/* Below this, a change is real but not worth a line. */
#define LEAST_PERCENT 0.5

void comparison_deinit(struct comparison *comparison)
{
	intern_deinit(&comparison->names);
	vec_deinit(&comparison->items);
}

static void amount_add(struct amount *sum, struct amount amount)
{
	sum->value += amount.value;
	sum->observations += amount.observations;
}

struct tracer_error *comparison_add(struct comparison *comparison, enum side side, const char *name,
				    struct amount amount)
{
	uint32_t id = intern_add(&comparison->names, name, strlen(name));
	if (!id || !vec_ensure(&comparison->items, id))
		return tracer_error_nomem();
	amount_add(&comparison->items.items[id - 1].sides[side], amount);
	amount_add(&comparison->totals[side], amount);
	return NULL;
}

static double ratio(double a, double b)
{
	return b > 0 ? a / b : 0;
}

static double exposure(const struct comparison *comparison, enum basis basis, enum side side)
{
	if (basis == BASIS_SHARE)
		return comparison->totals[side].value / 100;
	return basis == BASIS_SECOND ? comparison->seconds[side] : 1;
}

/*
 * If nothing changed, both sides draw observations at one common rate, and each count varies as a
 * Poisson one does. A share is binomial instead, and varies less as it nears the whole.
 */
static double standard_error(const struct comparison *comparison, enum basis basis,
			     const struct compared *item)
{
	struct amount pooled = item->sides[SIDE_OLD];
	amount_add(&pooled, item->sides[SIDE_NEW]);
	double old_exposure = exposure(comparison, basis, SIDE_OLD);
	double new_exposure = exposure(comparison, basis, SIDE_NEW);
	double rate = ratio(pooled.value, old_exposure + new_exposure);
	double variance = rate * ratio(pooled.value, pooled.observations) *
			  (ratio(1, old_exposure) + ratio(1, new_exposure));
	if (basis == BASIS_SHARE)
		variance *= fmax(1 - rate / 100, 0);
	return sqrt(variance);
}

static struct change change_on(const struct comparison *comparison, enum basis basis,
			       const struct compared *item)
{
	struct change change = { 0 };
	for (enum side side = 0; side < SIDE_COUNT; side++)
		change.normalised[side] =
			ratio(item->sides[side].value, exposure(comparison, basis, side));
	double difference = change.normalised[SIDE_NEW] - change.normalised[SIDE_OLD];
	double old_total = comparison->totals[SIDE_OLD].value;
	if (basis != BASIS_SHARE)
		old_total = fmax(old_total, comparison->least_base * comparison->seconds[SIDE_OLD]);
	double base = ratio(old_total, exposure(comparison, basis, SIDE_OLD));
	/* Growth from nothing is measured against what there is now. */
	if (base <= 0)
		base = ratio(comparison->totals[SIDE_NEW].value,
			     exposure(comparison, basis, SIDE_NEW));
	change.percent = 100 * ratio(difference, base);
	change.z = ratio(difference, standard_error(comparison, basis, item));
	return change;
}

static double nearer_to_zero(double a, double b)
{
	if (a * b <= 0)
		return 0;
	return fabs(a) < fabs(b) ? a : b;
}

struct change comparison_judge(const struct comparison *comparison, const struct compared *item)
{
	struct change change = change_on(comparison, comparison->basis, item);
	if (comparison->basis == BASIS_SECOND && comparison->whole_runs) {
		struct change in_total = change_on(comparison, BASIS_RUN, item);
		change.percent = nearer_to_zero(change.percent, in_total.percent);
		change.z = nearer_to_zero(change.z, in_total.z);
	}
	change.significant =
		fabs(change.z) >= SIGNIFICANT_Z && fabs(change.percent) >= LEAST_PERCENT;
	return change;
}
