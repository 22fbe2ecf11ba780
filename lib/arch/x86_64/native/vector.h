/* Eight lanes of 16 bits. It needs no libc. */
#pragma once

#include <cpuid.h>
#include <emmintrin.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint16_t vector __attribute__((vector_size(16), aligned(1), may_alias));

static inline bool vector_can_shuffle(void)
{
	unsigned unused, features = 0;
	__get_cpuid(1, &unused, &unused, &features, &unused);
	return features & bit_SSSE3;
}

/* Byte n becomes byte places[n], or 0 for 0x80. The assembly spares callers a need for SSSE3. */
static inline vector vector_shuffle(vector bytes, vector places)
{
	__asm__("pshufb %1, %0" : "+x"(bytes) : "x"(places));
	return bytes;
}

/* Bit n says whether lane n differs. */
static inline unsigned vector_differences(vector a, vector b)
{
	__m128i same = _mm_cmpeq_epi16((__m128i)a, (__m128i)b);
	return (uint8_t)~_mm_movemask_epi8(_mm_packs_epi16(same, same));
}
