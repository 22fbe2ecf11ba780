// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Context switches. A kernel may skip a hook without a word: the one at a switch then misses the
 * thread that comes in, and the one at a wake-up the thread that is woken. So each thread's place
 * is kept, and the next hook that finds it elsewhere restores the event from the kernel's accounts.
 */
#include "switches.h"

#include "sched_accounts.h"
#include "threads.h"

const volatile __u32 hooks_drop_one_in = 0;
/* Those that no hook saw. */
__u64 missed_switches = 0;

static __always_inline void emit_switch_out(struct target *target, __u64 time,
					    struct event_switch_out event)
{
	if (switch_thin(target, time, event.state))
		return;
	struct ticket ticket;
	RECORD_OF(switch_out) * record;
	record = record_begin(&ticket, target, EVENT_switch_out, time, sizeof(*record));
	if (!record)
		return;
	record->event = event;
	record_commit(&ticket, record);
}

/* Records that the thread got its CPU, after the wake-up if that was missed. */
__noinline int arrival_emit(struct target *target, __u64 time, __u64 flags,
			    const struct event_wakeup *missed)
{
	if (!target)
		return 0;
	if (missed && switches_are_thinned(target))
		turn_thin(target, target->turn.ready_since, TASK_RUNNABLE);
	if (switch_thin(target, time, TASK_RUNNING))
		return 0;
	struct ticket ticket;
	RECORD_OF(wakeup) *wakeup = NULL;
	if (missed)
		wakeup = record_begin(&ticket, target, EVENT_wakeup, target->turn.ready_since,
				      sizeof(*wakeup));
	if (wakeup) {
		wakeup->event = *missed;
		record_commit(&ticket, wakeup);
	}
	RECORD_OF(switch_in) * record;
	record = record_begin(&ticket, target, EVENT_switch_in, time, sizeof(*record));
	if (!record)
		return 0;
	record->event.flags = flags;
	record_commit(&ticket, record);
	return 0;
}

/* The thread comes in, yet was not seen to leave. It ran for as long as its CPU time has grown. */
static __always_inline void restore_departure(struct target *target, struct task_struct *task,
					      __u64 now)
{
	struct turn *turn = &target->turn;
	bool slept = (__u32)task->nvcsw != turn->voluntary;
	__u64 ran = turn->cpu_ns || target->born ? task->se.sum_exec_runtime - turn->cpu_ns : 0;
	turn->since = time_between(turn->since + ran, turn->since, now);
	emit_switch_out(target, turn->since,
			(struct event_switch_out){ slept ? TASK_BLOCKED : TASK_RUNNABLE });
	turn->voluntary = task->nvcsw;
	turn->involuntary = task->nivcsw;
	turn->cpu_ns = task->se.sum_exec_runtime;
	turn->queue_clock = 0;
	turn->ready_since = time_between(turn->ready_since, turn->since, now);
	turn->place = slept && turn->place == PLACE_ON_CPU ? PLACE_ASLEEP : PLACE_RUNNABLE;
	__sync_fetch_and_add(&missed_switches, 1);
}

static __always_inline void switch_in(void *ctx, struct target *target, struct task_struct *task,
				      __u64 time, __u64 flags)
{
	struct turn *turn = &target->turn;
	struct event_wakeup missed = { WAKER_UNKNOWN };
	bool asleep = turn->place == PLACE_ASLEEP;
	if (asleep) {
		struct cpu_state *cpu = cpu_state();
		__u64 delay = task_run_delay(task) - turn->run_delay;
		turn->ready_since = delay < time - turn->since ? time - delay : turn->since;
		/* After a switch that was missed too, the wait's stack is gone. */
		if (cpu && !flags)
			missed.period_ns = wait_choose(target, task, cpu, turn->ready_since);
	}
	if (flags)
		target->wait_longest = 0;
	else if (target->wait_wants_frames)
		wait_resumes(ctx, target, task);
	target->has_switched = true;
	target->wait_wants_frames = target->wait_described = target->wait_provisional = false;
	target->blocked_since = 0;
	cpu_wait_end(target, task, time);
	turn->place = PLACE_ON_CPU;
	turn->since = time;
	arrival_emit(target, time, flags, asleep ? &missed : NULL);
}

/* Whether a hook has seen the thread come or go. */
static __always_inline bool turn_is_known(const struct turn *turn)
{
	return turn->place >= PLACE_ON_CPU;
}

static __always_inline bool turn_is_off_cpu(const struct turn *turn)
{
	return turn->place >= PLACE_RUNNABLE;
}

/* The thread runs, yet was not seen to come in. The two clocks were read together. */
static __always_inline void restore_arrival(struct target *target, struct task_struct *task,
					    __u64 now, __u64 time, __u64 queue_clock)
{
	const struct turn *turn = &target->turn;
	__u64 earliest = turn->since > turn->ready_since ? turn->since : turn->ready_since;
	__u64 arrival = accounts_exist() ? time - task_arrived_before(task, queue_clock) : earliest;
	switch_in(NULL, target, task, time_between(arrival, earliest, now), SWITCH_RESTORED);
	__sync_fetch_and_add(&missed_switches, 1);
}

static __always_inline void switch_out(void *ctx, struct target *target, struct task_struct *task,
				       __u64 now, unsigned int state)
{
	struct turn *turn = &target->turn;
	if (turn_is_off_cpu(turn))
		restore_arrival(target, task, now, now, task_queue_clock(task));
	/* It was last seen asleep, from outside. Its next wait must be described in its turn. */
	if (target->wait_described && !turn_is_known(turn))
		__sync_fetch_and_add(&missed_switches, 1);
	target->wait_described = target->wait_provisional = false;
	/* Whole turns that no hook saw leave nothing to restore them from. */
	__u32 before = turn->voluntary + turn->involuntary;
	__u32 unseen = task->nvcsw + task->nivcsw - before - 1;
	if (unseen && before && turn_is_known(turn))
		__sync_fetch_and_add(&missed_switches, 2 * unseen);
	turn_note_accounts(turn, task);
	turn->since = now;

	/* A signal cancels the sleep, and so does a wake-up that has overtaken the switch. */
	if (!task->__state)
		state = 0;
	target->has_switched = true;
	target->blocked_since = state ? now : 0;
	bool halted = state & TASK_HALTED || task->flags & PF_EXITING;
	__u32 syscall = state && !halted ? task_syscall(task) : 0;
	/* A preemption may come between a wait and the exit that describes it. */
	if (state)
		target->wait_syscall = syscall;
	if (state && turn_fall_asleep(turn) && task_is_being_woken(task))
		target->blocked_since = state = syscall = 0;
	if (!state) {
		turn->place = PLACE_RUNNABLE;
		turn->ready_since = now;
		cpu_wait_begin(target, task);
	}
	placement_check(target, task, now);

	emit_switch_out(
		target, now,
		(struct event_switch_out){
			.state = state ? TASK_BLOCKED : TASK_RUNNABLE,
			.uninterruptible = (state & TASK_UNINTERRUPTIBLE) != 0,
			.syscall = syscall_for_event(syscall),
			.waits_for =
				state & TASK_UNINTERRUPTIBLE
					? task_waits_for(task) |
						  (target->reclaim_since ? WAITS_IN_RECLAIM : 0)
					: 0,
		});
	if (wait_threshold_ns && state && !syscall && !switches_are_thinned(target))
		describe_ahead(ctx, target, task, now);
}

/* During a pause a thread's place is forgotten, so that nothing is missed afterwards. */
static __always_inline struct target *switching_target(struct task_struct *task)
{
	struct target *target = target_even_if_paused(task);
	if (!target || !recording_paused)
		return target;
	target->turn = (struct turn){ PLACE_UNKNOWN };
	return NULL;
}

/* A long turn is remembered, and any that keeps a target waiting to the last. */
static __always_inline void turn_end(struct task_struct *prev, bool is_target, bool kept_waiting)
{
	__s64 length = prev->pid ? task_arrived_before(prev, task_queue_clock(prev)) : 0;
	if (length < LONG_TURN_NS && !kept_waiting)
		return;
	turn_remember(bpf_get_current_task(),
		      is_target		  ? PARTY_TARGET
		      : !prev->pid	  ? PARTY_NOBODY
		      : is_stranger(prev) ? PARTY_OTHER
					  : PARTY_TASK,
		      length);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct target *target = switching_target(prev);
	if (target)
		switch_out(ctx, target, prev, bpf_ktime_get_ns(), preempt ? 0 : prev_state);
	else
		emit_teardown(prev);
	__u64 left = target ? target->turn.since : 0;
	target = switching_target(next);
	__u64 now = left ?: target ? bpf_ktime_get_ns() : 0;
	turn_end(prev, left, target && cpu_wait_length(&target->turn, now) >= CPU_WAIT_LEAST_NS);
	if (!target || hook_is_dropped())
		return 0;
	if (turn_is_known(&target->turn) && !turn_is_off_cpu(&target->turn))
		restore_departure(target, next, now);
	switch_in(ctx, target, next, now, 0);
	return 0;
}

/* A second sight of each switch, from the thread that has come in. Linux 6.15 and later. */
SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_switched, bool is_switch)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_of(task);
	if (target &&
	    (turn_is_off_cpu(&target->turn) || (is_switch && !turn_is_known(&target->turn))))
		switch_in(ctx, target, task, bpf_ktime_get_ns(), 0);
	return 0;
}

/* Without that, the tick finds a missed switch while it can still be put in order. */
SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_switch_tick)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_of(task);
	if (!target || !turn_is_off_cpu(&target->turn))
		return 0;
	const struct turn *turn = &target->turn;
	__u64 now = bpf_ktime_get_ns();
	/* The queue's clock is stale here, so the readings of the last switch are better. */
	restore_arrival(target, task, now, turn->queue_clock ? turn->since : now,
			turn->queue_clock ?: task_queue_clock(task));
	return 0;
}
