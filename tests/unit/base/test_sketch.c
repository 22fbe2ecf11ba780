#include "base/util.h"
#include "query/sketch.h"
#include "tests/unit/unit.h"

#define VALUE_COUNT 1000

static int number_compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

START_TEST(percentiles_are_within_one_percent_at_every_magnitude)
{
	uint64_t state = 1, values[VALUE_COUNT];
	for (unsigned widest = 1; widest <= 64; widest++) {
		scoped(sketch_deinit) struct sketch sketch = { 0 };
		for (size_t i = 0; i < VALUE_COUNT; i++) {
			values[i] = unit_random(&state) >> (63 - unit_random(&state) % widest);
			ck_assert(sketch_add(&sketch, values[i]));
		}
		qsort(values, VALUE_COUNT, sizeof(*values), number_compare);
		for (size_t percent = 1; percent <= 100; percent++) {
			uint64_t truth = values[percent * VALUE_COUNT / 100 - 1];
			uint64_t found = sketch_percentile(&sketch, (double)percent);
			ck_assert_uint_le(MAX(found, truth) - MIN(found, truth), truth / 100);
		}
	}
}
END_TEST

START_TEST(no_values_and_one_value_are_exact)
{
	scoped(sketch_deinit) struct sketch sketch = { 0 };
	ck_assert_uint_eq(sketch_percentile(&sketch, 50), 0);
	ck_assert(sketch_add(&sketch, UINT64_MAX));
	ck_assert_uint_eq(sketch_percentile(&sketch, 50), UINT64_MAX);
}
END_TEST

/* One in a hundred of the short values is kept, and all of the long ones. */
START_TEST(summed_values_do_not_shift_the_percentiles)
{
	scoped(sketch_deinit) struct sketch sketch = { 0 };
	struct sketch_summary rest = { 0 };
	for (uint64_t value = 1; value <= 100000; value++) {
		if (value % 100 && value < 99500)
			rest = (struct sketch_summary){ rest.count + 1, rest.sum + value, value };
		else
			ck_assert(sketch_add(&sketch, value));
	}
	ck_assert(sketch_add_summary(&sketch, rest, 99500));
	ck_assert_uint_eq(sketch.count, 100000);
	ck_assert_uint_eq(sketch.sum, 100000ULL * 100001 / 2);
	for (int percent = 10; percent < 100; percent += 10)
		ck_assert_double_eq_tol((double)sketch_percentile(&sketch, percent),
					percent * 1000.0, percent * 25.0);
}
END_TEST

UNIT_MAIN(summed_values_do_not_shift_the_percentiles,
	  percentiles_are_within_one_percent_at_every_magnitude, no_values_and_one_value_are_exact)
