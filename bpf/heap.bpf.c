// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Follows the heap by uprobes on the allocator's functions, and answers the hooks' trap. */
#include "stack.h"
#include "uprobe.h"
#include "wire/heap_probes.h"
#include "wire/heap_records.h"
#include "wire/heap_windows.h"
#include "wire/hook_trap.h"

/* What a trap is taken to cost at most, outside BPF; and what stepping adds to that. */
#define TRAP_CEILING_NS 2000
#define STEP_CEILING_NS 6000
/* A program that takes longer has been preempted. */
#define HANDLER_LIMIT_NS 200000

struct heap_thread {
	__u64 credit, last_block;
	/* The outermost call in progress, if sp is not 0: realloc may call malloc, and free. */
	__u64 sp, size, result_at, resized, resize_began;
	__u64 new_sp, new_size;
	/* With heap_bounded. `clock` is the thread's CPU time, carried on from `runtime`. */
	__u64 trapped_at, left_at, clock, runtime, switches;
	__u64 ran, quickest; /* CPU time between traps: the last, and the least within a call. */
	__u64 before, handler, freed; /* For the next heap_call_record. */
	__u64 step_cost; /* Of the last trap, which shows only in the time until the next. */
	__u32 window, flags;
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
const volatile bool heap_bounded = false;
/* Shared with the collector's pacer. */
__u32 heap_window = 0;
__u64 heap_cost_ns = 0;
/* Once the map has overflowed, only the writer knows which blocks were sampled. */
bool heap_sampled_overflowed = false;

/* The kernel brings a thread's CPU time up to date only at a tick or a switch. */
static __always_inline void thread_clock_advance(struct heap_thread *thread,
						 struct task_struct *task)
{
	thread->trapped_at = bpf_ktime_get_ns();
	__u64 ran = thread->trapped_at - thread->left_at, runtime = task->se.sum_exec_runtime;
	__u64 switches = task->nvcsw + task->nivcsw;
	if (switches != thread->switches) {
		__u64 gained = runtime > thread->clock ? runtime - thread->clock : 0;
		ran = gained < ran ? gained : ran;
	}
	thread->clock = runtime != thread->runtime ? runtime : thread->clock + ran;
	thread->runtime = runtime;
	thread->switches = switches;
	thread->ran = ran;
}

static __always_inline void trap_end(struct heap_thread *thread)
{
	if (!heap_bounded)
		return;
	thread->left_at = bpf_ktime_get_ns();
	__u64 handler = thread->left_at - thread->trapped_at;
	handler = handler < HANDLER_LIMIT_NS ? handler : HANDLER_LIMIT_NS;
	thread->clock += handler;
	thread->handler += handler;
	__sync_fetch_and_add(&heap_cost_ns, handler);
}

/* The time since the last trap is all counted as its cost, up to what a trap can take here. */
static __always_inline void trap_charge(struct heap_thread *thread)
{
	__u64 ceiling = 2 * thread->quickest;
	ceiling = (ceiling > TRAP_CEILING_NS ? ceiling : TRAP_CEILING_NS) + thread->step_cost;
	thread->step_cost = 0;
	__sync_fetch_and_add(&heap_cost_ns, thread->ran < ceiling ? thread->ran : ceiling);
}

/* False between windows, while the probes are being moved. */
static __always_inline bool window_holds(struct heap_thread *thread)
{
	__u32 window = *(volatile __u32 *)&heap_window;
	if (window != thread->window) {
		thread->window = window;
		thread->sp = thread->new_sp = thread->before = thread->handler = 0;
		thread->flags = HEAP_CALL_FIRST;
	}
	thread->before += thread->ran;
	if (!window)
		trap_end(thread);
	return window;
}

/* NULL if the hit is to be ignored. Otherwise trap_end() must follow. */
static __always_inline struct heap_thread *trap_begin(struct target **target)
{
	struct task_struct *task = bpf_get_current_task_btf();
	*target = target_even_if_paused(task);
	if (!*target)
		return NULL;
	struct heap_thread *thread =
		bpf_task_storage_get(&heap_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		record_count_lost(RAW_HEAP_ALLOC);
	if (!thread || !heap_bounded)
		return thread;
	thread_clock_advance(thread, task);
	trap_charge(thread);
	return window_holds(thread) ? thread : NULL;
}

static __always_inline __u32 saturated(__u64 ns)
{
	return ns >> 32 ? ~0U : ns;
}

static __always_inline void call_send(struct target *target, struct heap_thread *thread, __u64 time,
				      __u64 addr, __u64 size)
{
	if (!heap_bounded || recording_paused)
		return;
	__u64 inside = thread->flags & HEAP_CALL_ALLOCATES ? thread->ran : 0;
	if (inside && (inside < thread->quickest || !thread->quickest))
		thread->quickest = inside;
	struct ticket ticket;
	struct heap_call_record *record =
		record_begin(&ticket, target, RAW_HEAP_CALL, time, sizeof(*record));
	if (record) {
		record->freed = thread->freed;
		record->addr = addr;
		record->size = size;
		record->before_ns = saturated(thread->before - inside);
		record->inside_ns = saturated(inside);
		record->handler_ns = saturated(thread->handler);
		record->flags = thread->flags;
		record_commit(&ticket, record);
	}
	thread->flags = record ? 0 : HEAP_CALL_AFTER_LOSS;
	thread->before = thread->handler = 0;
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
	bool counts = addr && !recording_paused, chosen = counts && block_chosen(thread, size);
	__u64 now;
	thread->flags |= HEAP_CALL_ALLOCATES | (taken == HEAP_TAKEN_AT_RET ? HEAP_CALL_AT_RET : 0);
	struct stack_hold hold = { 0 };
	if (chosen || (counts && heap_bounded && !(bpf_get_prandom_u32() % HEAP_CALLS_PER_STACK))) {
		now = stack_hold_begin(&hold, target);
		stack_capture(ctx, target, now, STACK_USER);
		thread->flags |= HEAP_CALL_HAS_STACK;
	} else {
		now = bpf_ktime_get_ns();
	}
	call_send(target, thread, now, addr, size);
	struct ticket ticket;
	struct heap_alloc_record *record = NULL;
	if (chosen) {
		sampled_add(target, addr);
		record = record_begin(&ticket, target, RAW_HEAP_ALLOC, now, sizeof(*record));
	}
	if (record) {
		record->addr = addr;
		record->size = size;
		record->stack_key = taken;
		record_commit(&ticket, record);
	}
	stack_hold_end(&hold);
}

static __always_inline bool call_is_nested(const struct heap_thread *thread, __u64 sp)
{
	return thread->sp && sp <= thread->sp;
}

/* Declares a program whose body has `ctx`, `target` and `thread`. */
#define ALLOCATOR_PROBE(name)                                                                 \
	static __always_inline void name##_handle(struct pt_regs *ctx, struct target *target, \
						  struct heap_thread *thread);                \
	UPROBE(name)                                                                          \
	{                                                                                     \
		struct target *target;                                                        \
		struct heap_thread *thread = trap_begin(&target);                             \
		if (!thread)                                                                  \
			return 0;                                                             \
		name##_handle(ctx, target, thread);                                           \
		trap_end(thread);                                                             \
		return 0;                                                                     \
	}                                                                                     \
	static __always_inline void name##_handle(struct pt_regs *ctx, struct target *target, \
						  struct heap_thread *thread)

ALLOCATOR_PROBE(heap_free)
{
	if (call_is_nested(thread, regs_sp(ctx)))
		return;
	__u64 args[6];
	regs_call_arguments(ctx, false, args);
	__u64 value = sampled_remove(target, thread, args[0]);
	if (value)
		free_send(target, value);
	thread->freed = args[0];
	if (heap_bounded && site_cookie(ctx) == HEAP_FREE_IS_STEPPED) {
		thread->flags |= HEAP_CALL_STEPPED;
		thread->step_cost = STEP_CEILING_NS;
	}
	call_send(target, thread, thread->trapped_at, 0, 0);
}

ALLOCATOR_PROBE(heap_enter)
{
	__u64 like = site_cookie(ctx), sp = regs_sp(ctx);
	__u64 args[6];
	regs_call_arguments(ctx, false, args);
	__u64 first = args[0], second = args[1], third = args[2];
	if (call_is_nested(thread, sp))
		return;
	/* An operator new that calls one of the others leaves the block to that one. */
	thread->new_sp = like == HEAP_LIKE_NEW ? sp : 0;
	thread->new_size = first;
	thread->freed = like == HEAP_LIKE_REALLOC ? first : 0;
	if (like == HEAP_LIKE_NEW)
		return;

	thread->sp = sp;
	thread->size = like == HEAP_LIKE_MALLOC		  ? first
		       : like == HEAP_LIKE_CALLOC	  ? first * second
		       : like == HEAP_LIKE_POSIX_MEMALIGN ? third
							  : second;
	thread->result_at = like == HEAP_LIKE_POSIX_MEMALIGN ? first : 0;
	thread->resized = like == HEAP_LIKE_REALLOC ? sampled_remove(target, thread, first) : 0;
	if (thread->resized)
		thread->resize_began = bpf_ktime_get_ns();
}

ALLOCATOR_PROBE(heap_return)
{
	if (!thread->sp || regs_sp(ctx) < thread->sp + CALL_PUSH_SIZE)
		return;
	thread->sp = 0;
	__u64 addr = regs_result(ctx);
	if (thread->result_at &&
	    ((int)addr || bpf_probe_read_user(&addr, sizeof(addr), (void *)thread->result_at)))
		addr = 0;
	if (!addr && thread->size)
		thread->freed = 0;
	if (thread->resized && !addr && thread->size)
		sampled_add(target, thread->resized & ~HEAP_TEMPORARY);
	else if (thread->resized)
		resize_send(target, thread);
	block_allocate(ctx, target, thread, addr, thread->size, HEAP_TAKEN_IN_CALLER);
}

ALLOCATOR_PROBE(heap_new_return)
{
	if (thread->new_sp != regs_sp(ctx))
		return;
	thread->new_sp = 0;
	block_allocate(ctx, target, thread, regs_result(ctx), thread->new_size, HEAP_TAKEN_AT_RET);
}

UPROBE(heap_trap)
{
	struct target *target = target_even_if_paused(bpf_get_current_task_btf());
	if (!target)
		return 0;
	__u64 args[6];
	regs_call_arguments(ctx, false, args);
	struct ticket ticket;
	struct heap_trap_record *record;
	struct stack_hold hold = { 0 };
	if ((__u32)args[0] == TRAP_STACK) {
		__u64 now = stack_hold_begin(&hold, target);
		stack_capture_user(target, now);
		record = record_begin(&ticket, target, RAW_HEAP_TRAP, now, sizeof(*record));
	} else {
		/* Without its hello, none of the thread's records would count. */
		record = process_record_begin(&ticket, target, RAW_HEAP_TRAP, bpf_ktime_get_ns(),
					      sizeof(*record));
	}
	if (record) {
		record->op = (__u32)args[0];
		record->argument = args[1];
		record->frame = args[2];
		record_commit(&ticket, record);
	}
	stack_hold_end(&hold);
	return 0;
}
