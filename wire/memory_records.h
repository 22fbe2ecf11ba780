/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a timer's sample gives the writer to recover an address from. */
#pragma once

#include "wire/heap_records.h"

#define WATCH_LIMIT 4 /* The processor's debug registers. */

struct memory_sample_record {
	struct record header;
	__u64 period;
	__u64 registers[16]; /* As instructions number them. */
	__u64 thread_pointer, ip;
};
