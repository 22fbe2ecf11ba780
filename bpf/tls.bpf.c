// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* --tls: copies what a TLS library's functions were given or gave, as pieces like a socket's. */
#include "runtime.h"
#include "transfers.h"
#include "uprobe.h"
#include "wire/call_cookie.h"
#include "wire/tls_probes.h"

struct tls_call {
	__u64 session, buffer, count_at, entered;
	__u64 function;
};

/*
 * The calls in progress, by their thread or goroutine. One that writes is also there by its
 * session. The old ones make room, since a thread may end inside a call.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1); /* The collector sets it. */
	__type(key, __u64);
	__type(value, struct tls_call);
} tls_calls SEC(".maps");

static __always_inline __u64 key_in_process(const struct target *target, __u64 address)
{
	return (address ^ (__u64)target->pid << 42) * 0x9e3779b97f4a7c15ULL;
}

static __always_inline bool function_writes(__u64 function)
{
	return function == TLS_WRITE || function == TLS_WRITE_EX;
}

static __always_inline void call_enter(struct target *target, struct pt_regs *regs, __u64 cookie,
				       __u64 caller)
{
	__u64 args[6];
	regs_call_arguments(regs, cookie & SITE_GO, args);
	struct tls_call call = { key_in_process(target, args[0]), args[1], args[3],
				 bpf_ktime_get_ns(), COOKIE_FUNCTION(cookie) };
	if (call.function == TLS_CLOSE) {
		/* The peer can answer a write, and so end the session, before the write returns. */
		struct tls_call *writing = bpf_map_lookup_elem(&tls_calls, &call.session);
		if (writing)
			writing->function = TLS_CLOSE;
		else
			socket_end_write(target, call.entered, call.session, ENDS_SOCKET);
		return;
	}
	/*
	 * The socket that the thread uses from here on is the session's. Node.js and asyncio read
	 * theirs just before, and hand the bytes to the library.
	 */
	struct transfer_walk *walk = &target->transfer;
	if (function_writes(call.function) || walk->after_poll || walk->last_flags & PIECE_SENT)
		walk->last_file = walk->encrypted_queued_us = 0;
	bpf_map_update_elem(&tls_calls, &caller, &call, BPF_ANY);
	if (function_writes(call.function))
		bpf_map_update_elem(&tls_calls, &call.session, &call, BPF_ANY);
}

__noinline int tls_call_leave(struct target *target, __u64 caller, int result)
{
	const struct tls_call *kept = bpf_map_lookup_elem(&tls_calls, &caller);
	if (!target || !kept)
		return 0;
	struct tls_call call = *kept;
	bpf_map_delete_elem(&tls_calls, &caller);
	bool writes = function_writes(call.function);
	if (result > 0 && call.function >= TLS_READ_EX)
		bpf_probe_read_user(&result, sizeof(result), (void *)call.count_at);
	struct transfer_walk *walk = &target->transfer;
	walk->time = bpf_ktime_get_ns();
	walk->flags = writes					       ? PIECE_SENT
		      : bpf_map_lookup_elem(&tls_calls, &call.session) ? PIECE_EARLY
								       : 0;
	walk->origin = (struct piece_origin){
		.file = walk->last_file,
		.session = call.session,
		.goroutine = goroutine_id(target),
		.missed = pieces_missed,
		.total = result,
		.delay_us = writes ? (walk->time - call.entered) / 1000 : walk->encrypted_queued_us,
	};
	walk->base = call.buffer;
	walk->bytes_left = result;
	walk->vectors_left = walk->messages_left = 0;
	walk->last_file = walk->encrypted_queued_us = 0;
	if (result > 0 && recording_paused)
		__sync_fetch_and_add(&pieces_missed, 1);
	else if (result > 0)
		pieces_write(target);
	const struct tls_call *writing =
		writes ? bpf_map_lookup_elem(&tls_calls, &call.session) : NULL;
	if (!writing)
		return 0;
	if (writing->function == TLS_CLOSE)
		socket_end_write(target, bpf_ktime_get_ns(), call.session, ENDS_SOCKET);
	bpf_map_delete_elem(&tls_calls, &call.session);
	return 0;
}

UPROBE(on_tls_site)
{
	struct pt_regs *regs = ctx;
	struct target *target = target_even_if_paused(bpf_get_current_task_btf());
	if (!target)
		return 0;
	__u64 cookie = site_cookie(regs), goroutine = regs_goroutine(regs);
	__u64 caller = key_in_process(target, cookie & SITE_GO ? goroutine : target->tid);
	if (cookie & SITE_ENTRY)
		call_enter(target, regs, cookie, caller);
	else
		tls_call_leave(target, caller, regs_result(regs));
	return 0;
}
