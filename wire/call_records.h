/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The record of a probe of --call. */
#pragma once

#include "wire/records.h"

enum {
	RAW_CALL = RAW_CALL_FIRST,
	RAW_CALL_PATCHED = RAW_CALL_FIRST + 4, /* A struct hook_record; see call_hook.h. */
	RAW_CALL_HELLO,
};

/* Only an entry's has the arguments. */
struct raw_call {
	struct record header;
	__u64 cookie; /* See call_cookie.h. */
	__u64 goroutine, sp, return_address;
	__u64 result, flags;
	__u64 args[6];
};

struct raw_call_hello {
	struct record header;
	__u64 thread; /* hook_thread() */
};
