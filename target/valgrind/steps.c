// SPDX-License-Identifier: GPL-2.0-or-later
/* Takes what the generated code has written to the packer, and decides which of it counts. */
#include "tool.h"

#include <pub_tool_xarray.h>

#include "target/common/unseen.h"

/* It stays in the first-level cache. */
#define BUFFER_WORDS 2048
#define TICK_BLOCKS 1000000

_Static_assert(BUFFER_WORDS * 8 + PACK_STEP_LIMIT <= PACK_BATCH_LIMIT, "a drain is one batch");

/*
 * A block stores its pointer at the cursor, and moves the cursor only when it has run. All else is
 * zero, so values need no widening, and a pointer at the cursor means that its block faulted.
 */
uint64_t steps_buffer[BUFFER_WORDS + PACK_STEP_LIMIT / 8 + 1] __attribute__((aligned(64)));
uint64_t *const steps_limit = steps_buffer + BUFFER_WORDS;
uint64_t *steps_cursor = steps_buffer;
Addr leave_above_sp = ~0UL;

static ThreadId running;
static XArray *sampled_blocks;
static Long countdown;

/* Makes the packer ready for the thread's steps, if they count. */
static Bool thread_select(ThreadId id)
{
	struct thread *thread = &tool.threads[id];
	if (thread->unseen > 0)
		return False;
	if ((tool.paused && tool.starts <= 0) || (tool.within && !thread->entry_sp) ||
	    packer_finished(&tool.packer)) {
		thread->start = RUN_AFTER_GAP;
		return False;
	}
	packer_switch(&tool.packer, thread->tid, thread->start);
	thread->start = RUN_CONTINUES;
	return True;
}

void steps_drain(void)
{
	if (steps_cursor > steps_buffer && thread_select(running))
		packer_add(&tool.packer, steps_buffer, steps_cursor);
	words_clear_bare(steps_buffer, (size_t)(steps_cursor - steps_buffer));
	steps_cursor = steps_buffer;
}

/* Makes a step of the instructions that came before the fault. */
static void fault_recover(void)
{
	struct pack_block *block = (struct pack_block *)*steps_cursor;
	Addr ip = VG_(get_IP)(running);
	uint32_t insns = 0, slots = 0;
	while (insns < block->insn_count && block->insns[insns].ip < ip)
		insns++;
	while (slots < block->slot_count && block->slots[slots].insn < insns)
		slots++;
	uint64_t *end = steps_cursor + 1 + 2 * (size_t)block->pair_count;
	if (insns) {
		struct pack_block *prefix = packer_prefix(&tool.packer, block, insns, slots);
		*steps_cursor = (uint64_t)prefix;
		steps_cursor += 1 + 2 * (size_t)prefix->pair_count;
	}
	words_clear_bare(steps_cursor, (size_t)(end - steps_cursor));
}

void steps_settle(ThreadId thread)
{
	if (!tool.sampling) {
		if (*steps_cursor)
			fault_recover();
		steps_drain();
	}
	if (tool.packer.tid != tool.threads[thread].tid)
		packer_switch(&tool.packer, tool.threads[thread].tid, RUN_CONTINUES);
}

ULong steps_register_sampled(struct pack_block *block)
{
	return (ULong)VG_(addToXA)(sampled_blocks, &block);
}

/* Words that do not fit in the shadow are at their usual place in the buffer. */
static void sample_add(struct pack_block *block, uint32_t slot)
{
	size_t first = 2 * (size_t)block->slots[slot].pair;
	size_t count = 2 * SLOT_PAIRS((size_t)block->slots[slot].size);
	uint64_t *words = &steps_buffer[first];
	PtrdiffT offset = (PtrdiffT)(sizeof(struct sample_state) + first * 8);
	if (first + count <= SHADOW_WORDS)
		VG_(get_shadow_regs_area)(running, (UChar *)words, 1, offset, count * 8);
	packer_add_sample(&tool.packer, block, slot, words);
}

static void countdown_store(void)
{
	VG_(set_shadow_regs_area)(running, 1, 0, sizeof(countdown), (const UChar *)&countdown);
}

void steps_take_samples(void)
{
	struct sample_state state;
	VG_(get_shadow_regs_area)(running, (UChar *)&state, 1, 0, sizeof(state));
	for (countdown = state.countdown; countdown <= 0; countdown += (Long)tool.packer.every) {
		struct pack_block **block = VG_(indexXA)(sampled_blocks, (Word)state.block);
		if (thread_select(running))
			sample_add(*block, (uint32_t)((*block)->slot_count - 1 + countdown));
	}
	countdown_store();
}

static void watch_update(void)
{
	leave_above_sp = tool.threads[running].entry_sp ?: ~0UL;
}

void steps_enter_function(Addr sp)
{
	if (tool.threads[running].entry_sp)
		return;
	steps_drain();
	tool.threads[running].entry_sp = sp;
	watch_update();
}

static Bool on_alternate_stack(Addr sp)
{
	return sp - VG_(thread_get_altstack_min)(running) < VG_(thread_get_altstack_size)(running);
}

/* By a return, a longjmp or an exception. A handler's own stack may lie above, though. */
void steps_leave_function(Addr sp)
{
	if (on_alternate_stack(sp) && !on_alternate_stack(tool.threads[running].entry_sp))
		return;
	steps_drain();
	tool.threads[running].entry_sp = 0;
	tool.threads[running].start = RUN_AFTER_GAP;
	watch_update();
}

static void code_starts(ThreadId thread, ULong blocks_run)
{
	running = thread;
	watch_update();
	if (tool.sampling)
		countdown_store();
}

static void code_stops(ThreadId thread, ULong blocks_run)
{
	static ULong last_tick;
	if (tool.sampling)
		steps_take_samples();
	else
		steps_settle(thread);
	if (blocks_run - last_tick > TICK_BLOCKS) {
		last_tick = blocks_run;
		packer_tick(&tool.packer);
	}
}

static Bool request_take(ThreadId thread, UWord *request, UWord *ret)
{
	if (request[0] != UNSEEN_REQUEST)
		return False;
	tool.threads[thread].unseen += (Long)request[1];
	*ret = 0;
	return True;
}

void steps_init(void)
{
	sampled_blocks =
		VG_(newXA)(VG_(malloc), "tracer.sampled", VG_(free), sizeof(struct pack_block *));
	countdown = (Long)tool.packer.every;
	VG_(needs_client_requests)(request_take);
	VG_(track_start_client_code)(code_starts);
	VG_(track_stop_client_code)(code_stops);
}
