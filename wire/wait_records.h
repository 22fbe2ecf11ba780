/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The records that give waits their stacks. */
#pragma once

#include "wire/records.h"

enum {
	RAW_WAKEUP = RAW_SCHED_FIRST,
	RAW_WAIT,
};

/* A wakeup with a stack. The header names the thread that the stack was captured as. */
struct raw_wakeup {
	struct record header;
	__u32 pid, tid;
	__u32 waker, waker_pid, waker_tid, interrupt;
	__u64 period_ns;
	char waker_comm[16];
};

struct raw_wait {
	struct record header;
	__u32 flags, syscall, one_in;
	__u32 owner_tid; /* As the mutex has it, if the futex is one. */
	__u64 futex;
	__u64 file, polled_file; /* The ids of raw_file records, or 0. */
};
