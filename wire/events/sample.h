/* Kinds 16-19: what perf events report. */
#pragma once

/* clang-format off */
#define SAMPLE_EVENTS(X) \
	/* period is how much of the event the sample stands for: nanoseconds for a clock. */ \
	X(16, sample, F(STRING, event) F(UINT, period) F(STACK, stack) F(UINT, goroutine)) \
	/* phys and page_size are 0 where unknown. */ \
	X(17, fault, F(ADDR, addr) F(ADDR, phys) F(UINT, page_size) F(UINT, major) F(ADDR, ip)) \
	/* fields is a run of: sized name, enum tracepoint_value as a byte, value. */ \
	X(18, tracepoint, F(STRING, event) F(DATA, fields))
/* clang-format on */

enum tracepoint_value {
	TRACEPOINT_UINT, /* A varint. */
	TRACEPOINT_INT,	 /* A zigzag varint. */
	TRACEPOINT_ADDR, /* A varint. */
	TRACEPOINT_TEXT, /* Sized. */
	TRACEPOINT_DATA, /* Sized. */
};
