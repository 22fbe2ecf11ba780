/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the hooks of switches and of wake-ups share. */
#pragma once

#include "cpu_waits.h"
#include "thinning.h"
#include "wait_choice.h"

/* For tests: the hooks ignore about one in this many events, as some kernels do; or 0. */
extern const volatile __u32 hooks_drop_one_in;

static __always_inline bool hook_is_dropped(void)
{
	return hooks_drop_one_in && !(bpf_get_prandom_u32() % hooks_drop_one_in);
}

/* A target that has been dropped for its new credentials still has its state. */
static __always_inline bool is_stranger(struct task_struct *task)
{
	return settings.restricted && (settings.own_tasks_only || !target_state(task)) &&
	       !client_may_observe(task);
}

/* The thread may be leaving another CPU at this moment. */
static __always_inline void turn_note_wakeup(struct turn *turn)
{
	__u32 place = turn->place;
	if (place == PLACE_UNKNOWN)
		place = __sync_val_compare_and_swap(&turn->place, PLACE_UNKNOWN,
						    PLACE_UNKNOWN_WOKEN);
	if (place == PLACE_ON_CPU)
		place = __sync_val_compare_and_swap(&turn->place, PLACE_ON_CPU, PLACE_ON_CPU_WOKEN);
	if (place == PLACE_ASLEEP)
		turn->place = PLACE_RUNNABLE;
}

/* Returns whether a wake-up came first. */
static __always_inline bool turn_fall_asleep(struct turn *turn)
{
	__u32 place = __sync_lock_test_and_set(&turn->place, PLACE_ASLEEP);
	return place == PLACE_UNKNOWN_WOKEN || place == PLACE_ON_CPU_WOKEN;
}
