/*
 * A thread that is captured from outside comes with the top of one stack, and without its
 * goroutine. As long as it sleeps, the rest can be read from its memory.
 */
#include "base/shortage.h"
#include "jit_registers.h"
#include "runtimes/go/go.h"

static bool g_read(struct runtime_process *process, uint64_t address, struct go_g *ret)
{
	return address && runtime_read(process, address, ret, sizeof(*ret));
}

/* From sp to the top of the g's stack; empty if sp is not on it. */
static struct stack_piece stack_read(struct runtime_process *process, const struct go_g *g,
				     uint64_t sp, struct buf *copy)
{
	if (sp - g->stack_low < g->stack_high - g->stack_low)
		peek_bytes(process, sp, MIN(g->stack_high - sp, GO_STACK_LIMIT), GO_STACK_LIMIT,
			   copy);
	return (struct stack_piece){ sp, buf_bytes(copy) };
}

bool go_unwind_sleeper(struct runtime_process *process, const struct go *go,
		       const struct runtime_capture *capture, struct runtime_stack *stack)
{
	struct stack_snapshot snapshot = *capture->snapshot;
	struct go_g running, system, user = { 0 };
	uint64_t g = go->plan.tls_offset
			     ? peek64(process, capture->tls_base + (uint64_t)go->plan.tls_offset)
			     : snapshot.registers[GO_REGISTER];
	if (!g_read(process, g, &running) || !g_read(process, peek64(process, running.m), &system))
		return false;
	g_read(process, peek64(process, running.m + go->plan.m_current), &user);
	/* Of a thread that C started, Go knows only the part of the stack that it uses. */
	if (go->plan.has_callbacks && capture->thread_pointer - system.stack_high < GO_STACK_LIMIT)
		system.stack_high = capture->thread_pointer;

	uint64_t sp = snapshot.registers[snapshot.abi->sp];
	bool on_user = sp - user.stack_low < user.stack_high - user.stack_low;
	struct go_part part = { user.stack_low, user.stack_high, user.sp, user.pc, system.sp };
	scoped(buf_deinit) struct buf user_copy = { 0 }, system_copy = { 0 };
	scoped_free struct stack_piece *pieces =
		shortage_if_null(calloc(snapshot.piece_count + 2, sizeof(*pieces)));
	if (!pieces)
		return false;
	pieces[0] = stack_read(process, &user, on_user ? sp : user.sp, &user_copy);
	pieces[1] = stack_read(process, &system, on_user ? system.sp : sp, &system_copy);
	/* The copy may go on into the stack of another goroutine. */
	if (!snapshot.piece_count ||
	    !runtime_stack_remains(process, &snapshot,
				   (on_user ? user.stack_high : system.stack_high) - sp))
		return false;
	memcpy(pieces + 2, snapshot.pieces, snapshot.piece_count * sizeof(*pieces));
	snapshot.pieces = pieces;
	snapshot.piece_count += 2;
	struct runtime_capture whole = { .snapshot = &snapshot,
					 .parts = &(struct bytes){ (const void *)&part,
								   sizeof(part) },
					 .part_count = 1 };
	runtime_stack_unwind(stack, &whole);
	return true;
}
