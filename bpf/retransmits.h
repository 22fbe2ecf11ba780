/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A kernel may skip the hook at a retransmit. TCP's own count on each socket gives those away. */
#pragma once

#include "kernel.h"

extern const volatile bool tcp_is_checked;

/*
 * How many TCP has counted on the socket since the last call, beyond those seen. They are counted
 * as lost. The first call gives 0.
 */
__u32 retransmits_count_missed(__u64 sock, __u64 id, __u32 seen);
/* Whether TCP is known to have counted none since that call. */
int retransmits_are_unchanged(__u64 sock, __u64 id);
