/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What is kept for each thread that is followed. It starts as zeros. */
#pragma once

#include "wire/transfer_records.h"

enum target_status {
	TARGET_NEW,	/* Not filled in yet. */
	TARGET_DORMANT, /* Silent until its exec. */
	TARGET_LIVE,
	TARGET_GONE, /* It has exited, or was dropped. */
};

/* Where the last hook that saw the thread left it. */
enum thread_place {
	PLACE_UNKNOWN,
	PLACE_UNKNOWN_WOKEN, /* Seen only by a wake-up: perhaps on its way to sleep. */
	PLACE_ON_CPU,
	PLACE_ON_CPU_WOKEN, /* Woken since it got the CPU: the same may hold. */
	PLACE_RUNNABLE,
	PLACE_ASLEEP,
};

/* By this a skipped hook is noticed, and its event restored. */
struct turn {
	__u32 place;
	/* The kernel's accounts at the last switch out, or zeros. */
	__u32 voluntary, involuntary;
	__u64 cpu_ns, run_delay, queue_clock;
	__u64 since;	   /* The last switch, in or out. */
	__u64 ready_since; /* The last wake-up or preemption. */
	/* 0 unless its switches are thinned: when it entered the enum task_state in the low bits.
	 */
	__u64 thinned;
};

/* Of the switches that were thinned, and are not yet in an event. */
struct turn_sums {
	__u64 ns[TASK_GONE]; /* By state. */
	__u64 switches, max_runnable_ns;
};

#define THROTTLE_LEVELS 8

struct target {
	__u32 status;
	__u32 pid, tid; /* In the collector's pid namespace. */
	__u32 tid_before_exec;
	__u64 since;	 /* When following began. */
	__u64 exec_time; /* When the exec in progress left the old program. */
	__u8 born;	 /* Followed from its fork, not from the middle of its life. */
	__u8 concealed;	 /* It was dropped, or is in an exec that may give it privileges. */
	__u8 exited;
	__u8 sampled_in_kernel; /* Such a sample is being taken. */
	__u8 in_nmi;		/* A hardware counter's sample is being taken: do little. */
	__u64 reported_cpu_ns;	/* In its usage and teardown events. */
	__u64 touch_time;	/* Of its last touch event. */
	struct turn turn;

	__u64 placement;     /* Its set of cgroups when last described; 0 after an exec. */
	__u64 reclaim_since; /* 0 outside a reclaim. */
	/* When it became runnable: how long its cgroup, and each one above, had been throttled. */
	__u32 throttled[THROTTLE_LEVELS];
	__u8 throttles_noted;

	__u8 made_syscall; /* An entry or an exit has been seen. */
	__u8 next_call_flags;
	__u8 sums_closed; /* It is exiting, and its sums have been written for the last time. */
	__u32 syscall_nr;
	__u64 syscall_start; /* 0 outside a syscall that is recorded. */
	__u64 syscall_args[6];
	__u64 closed_file; /* Looked up on entry, because it is gone at the exit. */
	struct transfer_walk transfer;

	/* The longest wait that was chosen for stacks in the present syscall, or 0. */
	__u64 wait_longest;
	__u64 blocked_since; /* 0 unless it was seen to block, and has not run since. */
	__u32 wait_syscall;  /* 1 + the number of the syscall that it last blocked in, or 0. */
	__u8 has_switched;
	__u8 wait_described;	/* The wait in progress has its stack already. */
	__u8 wait_provisional;	/* But it is to be taken again: see WAIT_PROVISIONAL. */
	__u8 wait_wants_frames; /* From its wakeup until it runs. */
	__u32 wait_frames_size;
	__u32 wait_ready_fd; /* What ended that wait, if it was in epoll; valid with its file. */
	__u64 wait_ready_file;
	__u64 wait_frames[32];

	struct turn_sums turn_sums;
};
