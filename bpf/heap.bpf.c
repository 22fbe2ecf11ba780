// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Follows the heap by uprobes on the allocator's functions, and answers the hooks' trap. */
#include "stack.h"
#include "uprobe.h"
#include "wire/heap_probes.h"
#include "wire/heap_records.h"
#include "wire/hook_trap.h"

struct heap_thread {
	__u64 credit, last_block;
	/* The outermost call in progress, if sp is not 0: realloc may call malloc, and free. */
	__u64 sp, size, result_at, resized, resize_began;
	__u64 new_sp, new_size;
};

struct block_key {
	__u64 pid, addr;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct heap_thread);
} heap_threads SEC(".maps");

/* The live blocks that were sampled. The source sets its size. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, __u8);
} heap_sampled SEC(".maps");

const volatile __u64 heap_interval = 0;
/* Once the map has overflowed, only the writer knows which blocks were sampled. */
bool heap_sampled_overflowed = false;

static __always_inline struct heap_thread *heap_thread_get(struct target **target)
{
	struct task_struct *task = bpf_get_current_task_btf();
	*target = target_even_if_paused(task);
	if (!*target)
		return NULL;
	struct heap_thread *thread =
		bpf_task_storage_get(&heap_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		record_count_lost(RAW_HEAP_ALLOC);
	return thread;
}

static __always_inline void free_send(struct target *target, __u64 value)
{
	struct ticket ticket;
	struct heap_record *record =
		record_begin(&ticket, target, RAW_HEAP_FREE, bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return;
	record->value = value;
	record_commit(&ticket, record);
}

static __always_inline void resize_send(struct target *target, const struct heap_thread *thread)
{
	struct ticket ticket;
	struct heap_resize_record *record =
		record_begin(&ticket, target, RAW_HEAP_RESIZE, bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return;
	record->value = thread->resized;
	record->began = thread->resize_began;
	record_commit(&ticket, record);
}

static __always_inline void sampled_add(struct target *target, __u64 addr)
{
	struct block_key key = { target->pid, addr };
	__u8 nothing = 0;
	if (heap_interval != 1 && bpf_map_update_elem(&heap_sampled, &key, &nothing, BPF_ANY))
		heap_sampled_overflowed = true;
}

/* The value for the record of the block's free, or 0 if it was not sampled. */
static __always_inline __u64 sampled_remove(struct target *target, struct heap_thread *thread,
					    __u64 addr)
{
	struct block_key key = { target->pid, addr };
	if (!addr)
		return 0;
	if (heap_interval != 1 && !heap_sampled_overflowed) {
		if (!bpf_map_lookup_elem(&heap_sampled, &key))
			return 0;
		bpf_map_delete_elem(&heap_sampled, &key);
	}
	return addr | (addr == thread->last_block ? HEAP_TEMPORARY : 0);
}

static __always_inline bool block_chosen(struct heap_thread *thread, __u64 size)
{
	if (heap_interval == 1)
		return true;
	if (!thread->credit)
		thread->credit = heap_sample_distance(heap_interval, bpf_get_prandom_u32());
	bool chosen = size >= thread->credit;
	thread->credit = chosen ? 0 : thread->credit - size;
	return chosen;
}

static __always_inline void block_allocate(struct pt_regs *ctx, struct target *target,
					   struct heap_thread *thread, __u64 addr, __u64 size,
					   __u64 taken)
{
	thread->last_block = addr;
	if (!addr || recording_paused || !block_chosen(thread, size))
		return;
	sampled_add(target, addr);
	__u64 now = bpf_ktime_get_ns();
	stack_capture(ctx, target, now, STACK_USER);
	struct ticket ticket;
	struct heap_alloc_record *record =
		record_begin(&ticket, target, RAW_HEAP_ALLOC, now, sizeof(*record));
	if (!record)
		return;
	record->addr = addr;
	record->size = size;
	record->stack_key = taken;
	record_commit(&ticket, record);
}

static __always_inline bool call_is_nested(const struct heap_thread *thread, __u64 sp)
{
	return thread->sp && sp <= thread->sp;
}

UPROBE(heap_free)
{
	struct target *target;
	struct heap_thread *thread = heap_thread_get(&target);
	if (!thread || call_is_nested(thread, regs_sp(ctx)))
		return 0;
	__u64 args[6];
	regs_call_arguments(ctx, false, args);
	__u64 value = sampled_remove(target, thread, args[0]);
	if (value)
		free_send(target, value);
	return 0;
}

UPROBE(heap_enter)
{
	struct target *target;
	struct heap_thread *thread = heap_thread_get(&target);
	__u64 like = site_cookie(ctx), sp = regs_sp(ctx);
	__u64 args[6];
	regs_call_arguments(ctx, false, args);
	__u64 first = args[0], second = args[1], third = args[2];
	if (!thread || call_is_nested(thread, sp))
		return 0;
	/* An operator new that calls one of the others leaves the block to that one. */
	thread->new_sp = like == HEAP_LIKE_NEW ? sp : 0;
	thread->new_size = first;
	if (like == HEAP_LIKE_NEW)
		return 0;

	thread->sp = sp;
	thread->size = like == HEAP_LIKE_MALLOC		  ? first
		       : like == HEAP_LIKE_CALLOC	  ? first * second
		       : like == HEAP_LIKE_POSIX_MEMALIGN ? third
							  : second;
	thread->result_at = like == HEAP_LIKE_POSIX_MEMALIGN ? first : 0;
	thread->resized = like == HEAP_LIKE_REALLOC ? sampled_remove(target, thread, first) : 0;
	if (thread->resized)
		thread->resize_began = bpf_ktime_get_ns();
	return 0;
}

UPROBE(heap_return)
{
	struct target *target;
	struct heap_thread *thread = heap_thread_get(&target);
	if (!thread || !thread->sp || call_is_nested(thread, regs_sp(ctx)))
		return 0;
	thread->sp = 0;
	__u64 addr = regs_result(ctx);
	if (thread->result_at &&
	    ((int)addr || bpf_probe_read_user(&addr, sizeof(addr), (void *)thread->result_at)))
		addr = 0;
	if (thread->resized && !addr && thread->size)
		sampled_add(target, thread->resized & ~HEAP_TEMPORARY);
	else if (thread->resized)
		resize_send(target, thread);
	block_allocate(ctx, target, thread, addr, thread->size, HEAP_TAKEN_IN_CALLER);
	return 0;
}

UPROBE(heap_new_return)
{
	struct target *target;
	struct heap_thread *thread = heap_thread_get(&target);
	if (!thread || thread->new_sp != regs_sp(ctx))
		return 0;
	thread->new_sp = 0;
	block_allocate(ctx, target, thread, regs_result(ctx), thread->new_size, HEAP_TAKEN_AT_RET);
	return 0;
}

UPROBE(heap_trap)
{
	struct target *target = target_even_if_paused(bpf_get_current_task_btf());
	if (!target)
		return 0;
	__u64 args[6], now = bpf_ktime_get_ns();
	regs_call_arguments(ctx, false, args);
	struct ticket ticket;
	struct heap_trap_record *record;
	if ((__u32)args[0] == TRAP_STACK) {
		stack_capture_user(target, now);
		record = record_begin(&ticket, target, RAW_HEAP_TRAP, now, sizeof(*record));
	} else {
		/* Without its hello, none of the thread's records would count. */
		record = process_record_begin(&ticket, target, RAW_HEAP_TRAP, now, sizeof(*record));
	}
	if (!record)
		return 0;
	record->op = (__u32)args[0];
	record->argument = args[1];
	record->frame = args[2];
	record_commit(&ticket, record);
	return 0;
}
