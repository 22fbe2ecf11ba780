/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The records of causes outside the process. Those of throttle, reclaim, oom_kill, file_lock,
 * accept_queue and pending_socket have, right after the event, the id of the raw_file that names
 * its first string.
 */
#pragma once

#include "wire/records.h"

enum {
	RAW_TCP_RETRY = RAW_OUTSIDE_FIRST,
	RAW_PLACEMENT,
};

struct raw_file_lock {
	struct record header;
	struct event_file_lock event;
	__u64 name;
	char comm[16];
};

struct raw_tcp_retry {
	struct record header;
	__u32 thread, connecting, error;
	__u32 timeout_ticks;
	__u32 probe_us;	    /* What a probe for a lost tail waited, if that is less; else 0. */
	__u32 restored;	    /* No hook saw this SYN, and its timeout is not known. */
	__u16 family, port; /* The second in network order. */
	__u8 address[16];
};

#define HOST_NAME_SIZE 65

/* What tells whether a thread is in a container. */
struct raw_placement {
	struct record header;
	__u64 cgroup;  /* The id of a raw_file, or 0 for the root. */
	__u8 own_host; /* It has a UTS namespace other than the machine's. */
	char host[HOST_NAME_SIZE];
};
