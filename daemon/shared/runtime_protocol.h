/*
 * How the writer gets at a target's memory, and tells BPF what to copy from it. A request is one
 * packet. The collector trusts nothing in it.
 */
#pragma once

#include <stdint.h>

#include "wire/runtime_records.h"

#define RUNTIME_CHANNEL "runtimes"

enum runtime_request_kind {
	/*
	 * The reply is a struct file_reply with a read-only /proc/PID/mem. Its error is EACCES if
	 * the client may not attach to the process, and ESRCH if that has gone or is no target.
	 */
	RUNTIME_OPEN_MEMORY,
	RUNTIME_SET_PLAN, /* Only for a process whose memory was given. The reply is empty. */
	/*
	 * For such a process too: which thread has the number `tid` in its own pid namespace. The
	 * reply's error is minus our number for that thread, or ESRCH.
	 */
	RUNTIME_FIND_THREAD,
	/*
	 * For such a process, and only with -e heap: the word at `address` goes from 0 to
	 * GO_DEFAULT_HEAP_INTERVAL, or back. Any other value stays.
	 */
	RUNTIME_START_GO_SAMPLING,
	RUNTIME_STOP_GO_SAMPLING,
};

struct runtime_request {
	uint64_t serial;
	uint32_t kind;
	uint32_t pid, tid; /* The main thread may have exited, so a live one is named. */
	uint32_t unused;
	uint64_t address;
	struct runtime_plan plan;
};
