// SPDX-License-Identifier: GPL-2.0-or-later
/* Adds the code that writes a block's step, inline: a call for each access would cost far more. */
#include "translation.h"

#define SHADOW_OFFSET ((Int)GUEST_STATE_SIZE)
#define COUNTDOWN_OFFSET (SHADOW_OFFSET + (Int)offsetof(struct sample_state, countdown))
#define BLOCK_OFFSET (SHADOW_OFFSET + (Int)offsetof(struct sample_state, block))
#define WORDS_OFFSET (SHADOW_OFFSET + (Int)sizeof(struct sample_state))

IRDirty *add_call(struct translation *t, IRExpr *guard, void *function, IRExpr **args)
{
	IRDirty *call = unsafeIRDirty_0_N(0, "tracer", VG_(fnptr_to_fnentry)(function), args);
	if (guard)
		call->guard = guard;
	call->mFx = Ifx_Modify;
	call->mAddr = word((ULong)&steps_cursor);
	call->mSize = sizeof(steps_cursor);
	add(t, IRStmt_Dirty(call));
	return call;
}

static IRExpr *mention(struct translation *t, uint32_t insn_count, uint32_t slot_count)
{
	tl_assert(t->mention_count < MENTION_LIMIT);
	IRConst *constant = IRConst_U64(0);
	t->mentions[t->mention_count++] = (struct mention){ constant, insn_count, slot_count };
	return IRExpr_Const(constant);
}

void step_open(struct translation *t)
{
	IRExpr *cursor = load_global(t, &steps_cursor);
	IRExpr *full = value(t, IRExpr_Binop(Iop_CmpLE64U, word((ULong)steps_limit), cursor));
	add_call(t, full, steps_drain, mkIRExprVec_0());
	t->base = load_global(t, &steps_cursor);
	add(t, IRStmt_Store(Iend_LE, t->base, mention(t, 0, 0)));
}

/* The previous block's words are still in place, so its samples can be taken now. */
static void sampling_open(struct translation *t)
{
	IRExpr *countdown = value(t, IRExpr_Get(COUNTDOWN_OFFSET, Ity_I64));
	IRExpr *due = value(t, IRExpr_Binop(Iop_CmpLE64S, countdown, word(0)));
	IRDirty *call = add_call(t, due, steps_take_samples, mkIRExprVec_0());
	call->nFxState = 1;
	call->fxState[0].fx = Ifx_Modify;
	call->fxState[0].offset = COUNTDOWN_OFFSET;
	call->fxState[0].size = GUEST_STATE_SIZE;
	call->fxState[0].nRepeats = call->fxState[0].repeatLen = 0;
	t->base = value(t, IRExpr_Get(COUNTDOWN_OFFSET, Ity_I64));
}

void commit(struct translation *t)
{
	const struct shape *shape = &t->shape;
	if (t->committed || !t->base)
		return;
	t->committed = True;
	if (tool.sampling) {
		add(t, IRStmt_Put(COUNTDOWN_OFFSET, plus(t, t->base, -(Long)shape->slot_count)));
		add(t, IRStmt_Put(BLOCK_OFFSET, mention(t, shape->insn_count, shape->slot_count)));
		return;
	}
	t->header_stmt = t->out->stmts_used;
	add(t, IRStmt_NoOp());
	IRExpr *end = plus(t, t->base, 8 + PAIR_SIZE * (Long)shape->pair_count);
	add(t, IRStmt_Store(Iend_LE, word((ULong)&steps_cursor), end));
}

void reopen(struct translation *t)
{
	if (t->committed && !tool.sampling) {
		IRExpr *prefix = mention(t, t->shape.insn_count, t->shape.slot_count);
		t->out->stmts[t->header_stmt] = IRStmt_Store(Iend_LE, t->base, prefix);
		add(t, IRStmt_Store(Iend_LE, t->base, mention(t, 0, 0)));
		add(t, IRStmt_Store(Iend_LE, word((ULong)&steps_cursor), t->base));
	}
	t->committed = False;
}

void slot_store(struct translation *t, Int offset, IRExpr *data)
{
	offset += PAIR_SIZE * t->shape.slots[t->shape.slot_count - 1].pair;
	if (!tool.sampling)
		add(t, IRStmt_Store(Iend_LE, plus(t, t->base, 8 + offset), data));
	else if (2 * t->shape.pair_count <= SHADOW_WORDS)
		add(t, IRStmt_Put(WORDS_OFFSET + offset, data));
	else
		add(t, IRStmt_Store(Iend_LE, word((ULong)steps_buffer + (ULong)offset), data));
}

void slot_open(struct translation *t, IRExpr *address, IRExpr *guard, Int size, Bool write)
{
	if (!t->base)
		sampling_open(t);
	reopen(t);
	t->extensible = False;
	Bool fits = shape_add_slot(&t->shape, (uint64_t)size, write ? SLOT_WRITE : 0);
	tl_assert(fits);
	slot_store(t, 0, guard ? value(t, IRExpr_ITE(guard, address, word(0))) : address);
}
