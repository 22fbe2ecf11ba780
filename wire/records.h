/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What travels through the rings and the queue, shared by bpf/ and daemon/. */
#pragma once

#include "wire/events.h"

/*
 * A record of a kind below EVENT_KIND_LIMIT is this header, then its struct event_*, then the bytes
 * of its TEXT, DATA and STRING fields, whose values are RECORD_SPAN()s. The writer turns it into an
 * event with no further code, and fills in its first STACK field from stack_capture().
 */
struct record {
	__u64 time;
	__u32 pid, tid; /* In the daemon's pid namespace. */
	__u16 kind;
	__u16 cpu;
	__u32 size; /* With this header. In the queue, a multiple of 8. */
};

#define RECORD_NO_CPU 0xffff
#define RECORD_SPAN(offset, size) ((__u64)(offset) << 32 | (size)) /* From the header's start. */

/*
 * Kinds that only a handler in the writer understands, and that never reach the disk. A feature
 * takes its own from the range that starts at its RAW_*_FIRST.
 */
enum raw_kind {
	RAW_TRACEPOINT = EVENT_KIND_LIMIT,
	RAW_TRACEPOINT_FORMAT,
	RAW_STACK_FIRST = 136,
	RAW_SYSCALL_FIRST = 144,
	RAW_SCHED_FIRST = 152,
	RAW_CALL_FIRST = 160,
	RAW_HEAP_FIRST = 168,
	RAW_PT_FIRST = 176,
	RAW_INSN_FIRST = 184,
	RAW_RUNTIME_FIRST = 192,
	RAW_REQUEST_FIRST = 208,
	RAW_SYSTEM_FIRST = 216,
	RAW_OUTSIDE_FIRST = 228,
	RAW_POLL_FIRST = 232,
	RAW_WINDOW_FIRST = 248,
	RAW_USDT_FIRST = 252,
	RECORD_KIND_LIMIT = 256,
};
