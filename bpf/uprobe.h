/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Declares a uprobe's program: UPROBE(name) { ... }, with the registers in `ctx`.
 *
 * From Linux 6.13 a frame of 64 bytes or more is moved to a private stack, of which a program has
 * one for each CPU. But a uprobe's program can be preempted, and nothing keeps a second thread from
 * entering it on that CPU and overwriting the first one's pointers. A program with a tail call
 * stays on its thread's stack, so each begins with one, into an empty table. The table is the
 * program's own, because all users of a table must be of one kind. scripts/check_bpf.py enforces
 * this.
 */
#pragma once

#include "kernel.h"
#include "wire/probe_sites.h"

struct site_cookie_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* The collector sets it. */
	__type(key, __u64);
	__type(value, __u64);
};

extern struct site_cookie_map site_cookies SEC(".maps");

/* What the plan says about the site that was hit. Not for return probes. */
static __always_inline __u64 site_cookie(struct pt_regs *regs)
{
	__u64 key = site_key(bpf_get_attach_cookie(regs), regs_ip(regs));
	const __u64 *cookie = bpf_map_lookup_elem(&site_cookies, &key);
	return cookie ? *cookie : 0;
}

#define UPROBE(name)                                                 \
	struct {                                                     \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);               \
		__uint(max_entries, 1);                              \
		__uint(key_size, sizeof(__u32));                     \
		__uint(value_size, sizeof(__u32));                   \
	} name##_tail SEC(".maps");                                  \
	static __always_inline int name##_body(struct pt_regs *ctx); \
	SEC("uprobe") int name(struct pt_regs *ctx)                  \
	{                                                            \
		bpf_tail_call(ctx, &name##_tail, 0);                 \
		return name##_body(ctx);                             \
	}                                                            \
	static __always_inline int name##_body(struct pt_regs *ctx)
