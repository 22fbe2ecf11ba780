#include "analysis/memory/growth.h"
#include "format/heap_weight.h"
#include "tests/unit/unit.h"
#include "wire/heap_records.h"

#define END 1000000

START_TEST(distances_agree_with_libm)
{
	uint64_t random = 1;
	for (int i = 0; i < 10000; i++) {
		uint32_t bits = (uint32_t)unit_random(&random) >> i % 32 | 1;
		uint64_t interval = i % 2 ? HEAP_DEFAULT_INTERVAL : HEAP_INTERVAL_LIMIT;
		ck_assert_double_eq_tol((double)heap_sample_distance(interval, bits) /
						(double)interval,
					-log(bits / 0x1p32), 1e-3);
	}
}
END_TEST

START_TEST(weights_undo_the_sampling)
{
	const uint64_t interval = 4096, sizes[] = { 64, 1000, 4096, 20000 };
	uint64_t random = 1;
	for (size_t i = 0; i < 4; i++) {
		double estimate = 0;
		for (int block = 0; block < END; block++)
			if (sizes[i] >=
			    heap_sample_distance(interval, (uint32_t)unit_random(&random)))
				estimate += heap_weight(sizes[i], interval);
		ck_assert_double_eq_tol(estimate / END, 1, 0.03);
	}
}
END_TEST

/* Of a quantity that equals the time between the two moments, and is level outside them. */
static double growth_between(uint64_t from, uint64_t to)
{
	struct growth growth = { 0 };
	for (uint64_t time = from; time <= to; time += 100)
		growth_note(&growth, time, (double)time);
	return growth_sustained(&growth, END, (double)to);
}

START_TEST(only_what_keeps_rising_grows)
{
	ck_assert_double_eq_tol(growth_between(0, END) / END, 0.5, 0.05);
	ck_assert_double_gt(growth_between(END * 3 / 5, END), 0);
	ck_assert_double_eq(growth_between(0, END * 7 / 10), 0);
	ck_assert_double_eq(growth_between(END, END), 0);
}
END_TEST

UNIT_MAIN(distances_agree_with_libm, weights_undo_the_sampling, only_what_keeps_rising_grows)
