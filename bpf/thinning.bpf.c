// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A thread only adds to its sums, and whoever writes them out swaps in zeros, so they need no lock.
 * They go through the process ring, which is drained first.
 */
#include "thinning.h"

#include "waits.h"

#define CALL_SLOT_COUNT 64
#define CALL_SLOT_PROBES 8
#define ERRNO_LIMIT 4095
#define STATE_MASK 3ULL
/* A wait that is recorded although the thread's switches were thinned: with room, and without. */
#define LONG_WAIT_NS 1000000
#define VERY_LONG_WAIT_NS 50000000
/* No hook takes this long from reading the clock to counting its event. */
#define HOOK_TIME_NS 1000000

/* A slot keeps its key for the thread's life. */
struct call_sum {
	__u64 key; /* 1 + the number, and the errno << 32; or 0. */
	__u64 calls, duration_ns, max_ns, result;
};

struct call_sums {
	struct call_sum slots[CALL_SLOT_COUNT];
};

/* Apart from `targets`, so that only a thread that has been thinned pays for the memory. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call_sums);
} call_sums SEC(".maps");

/* Some thread has sums. The collector clears it before each pass. */
__u32 sums_pending = 0;

static __always_inline void sums_announce(void)
{
	/* Looking first keeps the CPUs from fighting over its cache line. */
	if (!*(volatile __u32 *)&sums_pending)
		sums_pending = 1;
}

static __always_inline __u64 sum_take(__u64 *sum)
{
	return __sync_lock_test_and_set(sum, 0);
}

/* Births and exits need the other half. */
static __always_inline bool process_ring_has_room(void)
{
	__u32 key = 0;
	const volatile struct ring_header *ring = bpf_map_lookup_elem(&process_ring, &key);
	return ring && (__s64)(ring->head - ring->tail) < PROCESS_RING_SIZE / 2;
}

/* CALL_SLOT_COUNT if there is none for the key. */
__noinline __u32 call_slot_find(const struct call_sums *sums, __u64 key)
{
	__u32 first = key * 0x9e3779b97f4a7c15ULL >> 58;
#pragma nounroll
	for (__u32 i = 0; sums && i < CALL_SLOT_PROBES; i++) {
		__u32 slot = (first + i) % CALL_SLOT_COUNT;
		if (sums->slots[slot].key == key || !sums->slots[slot].key)
			return slot;
	}
	return CALL_SLOT_COUNT;
}

__noinline int syscall_thin(struct target *target, long ret, __u64 duration)
{
	if (!ring_is_crowded(duration < SHORT_SYSCALL_NS ? CROWDED_FOR_SHORT_CALLS
							 : CROWDED_FOR_ALL) ||
	    !target || rule_for(target->syscall_nr)->never_thinned)
		return false;
	struct call_sums *sums = bpf_task_storage_get(&call_sums, bpf_get_current_task_btf(), NULL,
						      BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!sums)
		return false;
	__u64 error = ret < 0 && ret >= -ERRNO_LIMIT ? -ret : 0;
	__u64 key = error << 32 | (__u32)(target->syscall_nr + 1);
	__u64 slot = call_slot_find(sums, key);
	barrier_var(slot);
	if (slot >= CALL_SLOT_COUNT || !(__u32)key)
		return false;
	struct call_sum *sum = &sums->slots[slot];
	sum->key = key;
	if (duration > sum->max_ns)
		sum->max_ns = duration;
	__sync_fetch_and_add(&sum->duration_ns, duration);
	if (ret > 0)
		__sync_fetch_and_add(&sum->result, ret);
	/* Last, so that what a flush leaves behind always has a call to go with. */
	__sync_fetch_and_add(&sum->calls, 1);
	target->next_call_flags = SYSCALL_FOLLOWS_THINNED;
	sums_announce();
	return true;
}

__noinline int call_sum_flush(struct target *target, struct call_sums *sums, __u64 slot, __u64 now)
{
	if (!target || !sums || slot >= CALL_SLOT_COUNT || !sums->slots[slot].calls)
		return 0;
	struct call_sum *sum = &sums->slots[slot];
	struct ticket ticket;
	RECORD_OF(thinned_syscalls) * record;
	record =
		process_record_begin(&ticket, target, EVENT_thinned_syscalls, now, sizeof(*record));
	if (!record)
		return 0;
	record->header.cpu = RECORD_NO_CPU;
	record->event.calls = sum_take(&sum->calls);
	record->event.nr = (__u32)sum->key - 1 + SYSCALL_BASE;
	record->event.error = sum->key >> 32;
	record->event.duration_ns = sum_take(&sum->duration_ns);
	record->event.max_ns = sum_take(&sum->max_ns);
	record->event.result = sum_take(&sum->result);
	record_commit(&ticket, record);
	return 0;
}

struct call_flush {
	struct target *target;
	struct call_sums *sums;
	__u64 now;
};

static long call_flush_step(__u32 index, struct call_flush *flush)
{
	call_sum_flush(flush->target, flush->sums, index, flush->now);
	return 0;
}

__noinline int turn_thin(struct target *target, __u64 time, __u64 state)
{
	if (!target)
		return false;
	__u64 mark = *(volatile __u64 *)&target->turn.thinned, since = mark & ~STATE_MASK;
	if (!mark)
		return false;
	/* A waker on another CPU may have read the clock later, and yet have come first. */
	time = time > since ? time & ~STATE_MASK : since;
	__u64 found = __sync_val_compare_and_swap(&target->turn.thinned, mark, time | state);
	if (found != mark)
		return found != 0;
	struct turn_sums *sums = &target->turn_sums;
	__sync_fetch_and_add(&sums->ns[mark & STATE_MASK], time - since);
	if ((mark & STATE_MASK) == TASK_RUNNABLE && time - since > sums->max_runnable_ns)
		sums->max_runnable_ns = time - since;
	sums_announce();
	return true;
}

static __always_inline bool switches_begin_thinning(struct target *target, __u64 time, __u64 state)
{
	/* A switch in may be the end of a long wait, which was worth recording a moment ago. */
	if (!ring_is_crowded(state == TASK_RUNNING ? CROWDED_FOR_ALL : CROWDED_FOR_SWITCHES) ||
	    !process_ring_has_room() || target->sums_closed)
		return false;
	struct ticket ticket;
	RECORD_OF(thinned_switches) * record;
	record = process_record_begin(&ticket, target, EVENT_thinned_switches, time,
				      sizeof(*record));
	if (!record)
		return false;
	record->event = (struct event_thinned_switches){ TASK_UNKNOWN };
	record_commit(&ticket, record);
	target->turn.thinned = (time & ~STATE_MASK) | state;
	return true;
}

__noinline int switch_thin(struct target *target, __u64 time, __u64 state)
{
	if (!target)
		return false;
	bool counted = switches_are_thinned(target) && turn_thin(target, time, state);
	if (!counted && !switches_begin_thinning(target, time, state))
		return false;
	if (state != TASK_RUNNING)
		__sync_fetch_and_add(&target->turn_sums.switches, 1);
	sums_announce();
	return true;
}

__noinline int wakeup_thin(struct target *target, __u64 time)
{
	if (!target)
		return false;
	__u64 mark = target->turn.thinned;
	if ((mark & STATE_MASK) != TASK_BLOCKED)
		return mark != 0;
	__s64 least = ring_is_crowded(CROWDED_FOR_SWITCHES) ? VERY_LONG_WAIT_NS : LONG_WAIT_NS;
	if ((__s64)(time - mark) >= least && process_ring_has_room())
		thinned_switches_flush(target, time);
	return turn_thin(target, time, TASK_RUNNABLE);
}

__noinline int thinned_switches_flush(struct target *target, __u64 now)
{
	if (!target)
		return 0;
	struct turn_sums *sums = &target->turn_sums;
	if (!(target->turn.thinned | sums->switches | sums->ns[TASK_RUNNING] |
	      sums->ns[TASK_RUNNABLE] | sums->ns[TASK_BLOCKED]))
		return 0;
	struct ticket ticket;
	RECORD_OF(thinned_switches) * record;
	record =
		process_record_begin(&ticket, target, EVENT_thinned_switches, now, sizeof(*record));
	if (!record)
		return 0;
	__u64 mark = sum_take(&target->turn.thinned), since = mark & ~STATE_MASK;
	/* It must sort after the record that began the thinning, and before the next switch. */
	__u64 after = since + STATE_MASK + 1, before = now - HOOK_TIME_NS;
	record->header.time = after > before ? after : before;
	record->header.cpu = RECORD_NO_CPU;
	/* Without a mark, these are only sums that were added while the last flush ran. */
	record->event.state = mark ? mark & STATE_MASK : TASK_GONE;
	record->event.state_since_ns = since;
	record->event.switches = sum_take(&sums->switches);
	record->event.running_ns = sum_take(&sums->ns[TASK_RUNNING]);
	record->event.runnable_ns = sum_take(&sums->ns[TASK_RUNNABLE]);
	record->event.blocked_ns = sum_take(&sums->ns[TASK_BLOCKED]);
	record->event.max_runnable_ns = sum_take(&sums->max_runnable_ns);
	record_commit(&ticket, record);
	return 0;
}

static __always_inline void sums_flush(struct target *target, struct task_struct *task, __u64 now)
{
	thinned_switches_flush(target, now);
	struct call_flush flush = { target, bpf_task_storage_get(&call_sums, task, NULL, 0), now };
	if (flush.sums)
		bpf_loop(CALL_SLOT_COUNT, call_flush_step, &flush, 0);
}

SEC("iter.s/task")
int flush_sums(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct target *target = task ? target_state(task) : NULL;
	if (!target)
		return 0;
	/* Before the checks, so that no record is later than the thread's exit. */
	__u64 now = bpf_ktime_get_ns();
	if (target->status != TARGET_LIVE || target->sums_closed)
		return 0;
	if (process_ring_has_room())
		sums_flush(target, task, now);
	else
		sums_announce();
	return 0;
}

__noinline int own_sums_flush(struct target *target, __u64 now)
{
	if (target && process_ring_has_room())
		sums_flush(target, bpf_get_current_task_btf(), now);
	return 0;
}

__noinline int sums_close(struct target *target, __u64 now)
{
	if (!target)
		return 0;
	target->sums_closed = true;
	sums_flush(target, bpf_get_current_task_btf(), now);
	return 0;
}
