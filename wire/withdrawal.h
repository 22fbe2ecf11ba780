/* What a client's keeper tells the collector when a debugger has made it leave a process. */
#pragma once

#include <linux/types.h>

#define WITHDRAWALS_FD "withdrawals" /* A socket in the request, for a packet each. */

enum withdrawn {
	WITHDRAWN_PATCHES,
	WITHDRAWN_HEAP_HOOKS,
};

struct withdrawal {
	__u32 pid;  /* In the client's namespace. */
	__u32 what; /* enum withdrawn */
};
