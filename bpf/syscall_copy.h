/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Copies what a syscall's arguments point to. By its exit, the kernel has touched those pages. */
#pragma once

#include <linux/futex.h>

#include "target.h"
#include "wire/syscall_rules.h"

/* The starts of struct msghdr and struct iovec. */
struct user_message {
	__u64 name;
	__u32 name_size;
	__u64 vectors;
};

struct user_vector {
	__u64 base, size;
};

/* number counts from 1. */
static __always_inline __u64 syscall_argument(const struct target *target, __u64 number)
{
	__u64 index = number - 1;
	barrier_var(index);
	return index < 6 ? target->syscall_args[index] : 0;
}

static __always_inline __u64 copy_string(char *to, __u64 from)
{
	long size = bpf_probe_read_user_str(to, SYSCALL_TEXT_LIMIT, (void *)from) - 1;
	return size > 0 ? size : 0;
}

static __always_inline __u64 copy_bytes(char *to, __u64 from, __u64 size, __u64 limit)
{
	size = size < limit ? size : limit;
	barrier_var(size);
	if (!size || size > SYSCALL_TEXT_LIMIT || bpf_probe_read_user(to, size, (void *)from))
		return 0;
	return size;
}

/* Other operations leave junk in that argument. */
static __always_inline bool futex_has_timeout(__u64 operation)
{
	__u32 command = operation & FUTEX_CMD_MASK;
	return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI;
}

static __always_inline __u64 copy_detail(char *to, const struct target *target,
					 const volatile struct syscall_rule *rule, long ret)
{
	__u64 from = syscall_argument(target, rule->detail_arg);
	__u64 next = syscall_argument(target, rule->detail_arg + 1);
	__u32 method = rule->detail_method, size = rule->detail_size;
	if (!from || (rule->flags & RULE_FUTEX && !futex_has_timeout(target->syscall_args[1])))
		return 0;
	if (method == COPY_STRING)
		return copy_string(to, from);
	if (ret < (method == COPY_STATUS) && method != COPY_INPUT && method != COPY_BY_NEXT)
		return 0;
	if (method == COPY_BY_NEXT) {
		size = next;
	} else if (method == COPY_BY_POINTER) {
		bpf_probe_read_user(&size, sizeof(size), (void *)next);
	} else if (method == COPY_MESSAGE) {
		struct user_message message;
		bpf_probe_read_user(&message, sizeof(message), (void *)from);
		from = message.name;
		size = from ? message.name_size : 0;
	}
	return copy_bytes(to, from, size, SOCKET_ADDRESS_LIMIT);
}

static __always_inline __u64 copy_data(char *to, const struct target *target,
				       const volatile struct syscall_rule *rule, long ret,
				       __u64 limit)
{
	__u64 from = syscall_argument(target, rule->data_arg), size = ret > 0 ? ret : 0;
	__u32 method = rule->data_method;
	if (method == COPY_BY_NEXT)
		size = syscall_argument(target, rule->data_arg + 1);
	if (method == COPY_MESSAGE) {
		struct user_message message;
		bpf_probe_read_user(&message, sizeof(message), (void *)from);
		from = message.vectors;
	}
	if (method == COPY_MESSAGE || method == COPY_IOVEC) {
		struct user_vector first;
		bpf_probe_read_user(&first, sizeof(first), (void *)from);
		from = first.base;
		size = size < first.size ? size : first.size;
	}
	return from ? copy_bytes(to, from, size, limit) : 0;
}
