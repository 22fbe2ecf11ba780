#include "text/units.h"

#include <inttypes.h>

#include "base/util.h"

/* Three digits in the largest unit that leaves at least 1. units ends with NULL. */
static struct human human_scaled(uint64_t n, double step, const char *const *units)
{
	double value = (double)n;
	size_t unit = 0;
	for (; units[unit + 1] && value >= step - 0.5; unit++)
		value /= step;
	int decimals = unit ? (value < 99.95) + (value < 9.995) : 0;
	struct human human;
	snprintf(human.text, sizeof(human.text), "%.*f %s", decimals, value, units[unit]);
	return human;
}

struct human human_duration(uint64_t ns)
{
	return human_scaled(ns, 1000, (const char *[]){ "ns", "us", "ms", "s", NULL });
}

struct human human_size(uint64_t bytes)
{
	return human_scaled(bytes, 1024, (const char *[]){ "B", "KiB", "MiB", "GiB", "TiB", NULL });
}

struct human human_count(uint64_t count)
{
	struct human digits, human = { 0 };
	int size = snprintf(digits.text, sizeof(digits.text), "%" PRIu64, count);
	for (int from = 0, to = 0; from < size; from++) {
		if (from && (size - from) % 3 == 0)
			human.text[to++] = ',';
		human.text[to++] = digits.text[from];
	}
	return human;
}
