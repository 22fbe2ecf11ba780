/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Reads the kernel's memory at an address whose type the verifier does not know, for the paths that
 * every syscall takes. BPF_CORE_READ() calls a helper for each read. From Linux 6.2 the
 * address can be cast to a type, and is then read by a plain load that gives 0 if it faults.
 */
#pragma once

#include "kernel.h"
#include "wire/settings.h"

/* The kernel's id of a structure that starts with a 64-bit number; 0 if it cannot cast. */
extern const volatile __u32 peek_type;

/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
static void *(*const peek_cast)(const void *address, __u32 type) = (void *)PEEK_CAST_HELPER;

/* The value of a field of up to eight bytes, as in PEEK(file->f_inode). */
#define PEEK(place)                                                                 \
	({                                                                          \
		typeof(place) *peeked_at = &(place);                                \
		typeof(place) peeked, probed;                                       \
		if (peek_type) {                                                    \
			peeked = *(typeof(place) *)peek_cast(peeked_at, peek_type); \
		} else {                                                            \
			bpf_probe_read_kernel(&probed, sizeof(probed), peeked_at);  \
			peeked = probed;                                            \
		}                                                                   \
		peeked;                                                             \
	})
