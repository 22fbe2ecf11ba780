/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The ABI's struct bpf_perf_event_data, whose header wants the user-space struct pt_regs. */
#pragma once

#include <linux/types.h>

struct overflow {
	__u64 regs[17], cs, more_regs[3];
	__u64 period, addr;
};
