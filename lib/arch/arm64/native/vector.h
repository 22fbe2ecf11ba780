/* Eight lanes of 16 bits. */
#pragma once

#include <arm_neon.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint16_t vector __attribute__((vector_size(16), aligned(1), may_alias));

static inline bool vector_can_shuffle(void)
{
	return true;
}

/* Byte n becomes byte places[n], or 0 for 0x80. */
static inline vector vector_shuffle(vector bytes, vector places)
{
	return (vector)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)places);
}
