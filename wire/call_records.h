/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The record of a probe of --call. */
#pragma once

#include "wire/records.h"

enum {
	RAW_CALL = RAW_CALL_FIRST,
};

/* Only an entry's has the arguments. */
struct raw_call {
	struct record header;
	__u64 cookie; /* See call_cookie.h. */
	__u64 goroutine, sp, return_address;
	__u64 result, flags;
	__u64 args[6];
};
