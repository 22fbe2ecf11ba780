/* Quantities as people read them. The result lasts to the end of the calling statement. */
#pragma once

#include <stdint.h>

struct human {
	char text[32];
};

struct human human_duration(uint64_t ns); /* 12.3 ms */
struct human human_size(uint64_t bytes);  /* 1.50 MiB */
struct human human_count(uint64_t count); /* 1,234,567 */

/* The ending of a noun that follows this count. */
static inline const char *plural(uint64_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

/* 100 * part / whole, and 0 of nothing. */
static inline double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}
