// SPDX-License-Identifier: GPL-2.0-or-later
/* Turns Valgrind's loads, stores and swaps into the accesses that a processor would make. */
#include "translation.h"

#define VECTOR_SIZE 32

static Int size_of(const struct translation *t, IRExpr *data)
{
	return sizeofIRType(typeOfIRExpr(t->out->tyenv, data));
}

static struct place place_of(const struct translation *t, const IRExpr *atom)
{
	if (atom->tag == Iex_Const)
		return (struct place){ IRTemp_INVALID, atom->Iex.Const.con->Ico.U64 };
	return t->places[atom->Iex.RdTmp.tmp];
}

void places_find(struct translation *t, const IRSB *in)
{
	t->places = LibVEX_Alloc((SizeT)in->tyenv->types_used * sizeof(*t->places));
	for (Int i = 0; i < in->tyenv->types_used; i++)
		t->places[i] = (struct place){ (IRTemp)i, 0 };
	for (Int i = 0; i < in->stmts_used; i++) {
		const IRStmt *stmt = in->stmts[i];
		const IRExpr *sum = stmt->tag == Ist_WrTmp ? stmt->Ist.WrTmp.data : NULL;
		if (sum && isIRAtom(sum) && typeOfIRExpr(in->tyenv, sum) == Ity_I64)
			t->places[stmt->Ist.WrTmp.tmp] = place_of(t, sum);
		if (!sum || sum->tag != Iex_Binop || sum->Iex.Binop.op != Iop_Add64 ||
		    sum->Iex.Binop.arg2->tag != Iex_Const)
			continue;
		struct place *place = &t->places[stmt->Ist.WrTmp.tmp];
		*place = place_of(t, sum->Iex.Binop.arg1);
		place->offset += place_of(t, sum->Iex.Binop.arg2).offset;
	}
}

/* Makes one access of the lanes that Valgrind reads or writes one by one. */
static Bool access_extend(struct translation *t, struct place place, IRExpr *data, Bool write)
{
	if (!t->extensible || place.base != t->access_end.base ||
	    place.offset != t->access_end.offset)
		return False;
	struct slot *slot = &t->shape.slots[t->shape.slot_count - 1];
	uint32_t size = slot->size + (uint32_t)size_of(t, data);
	uint32_t pair_count = slot->pair + SLOT_PAIRS(size);
	if (slot->flags != (write ? SLOT_WRITE : 0) || t->committed || size > VECTOR_SIZE ||
	    (tool.sampling && 2 * slot->pair < SHADOW_WORDS && 2 * pair_count > SHADOW_WORDS))
		return False;
	t->shape.pair_count = pair_count;
	slot_store(t, 8 + slot->size, data);
	t->access_end.offset += size - slot->size;
	slot->size = (uint16_t)size;
	return True;
}

void access_add(struct translation *t, IRExpr *address, IRExpr *guard, IRExpr *data, IRExpr *high,
		Bool write)
{
	struct place place = place_of(t, address);
	if (t->no_accesses || (!guard && access_extend(t, place, data, write)))
		return;
	slot_open(t, address, guard, size_of(t, data) * (high ? 2 : 1), write);
	slot_store(t, 8, data);
	t->extensible = t->vector && !guard && !high;
	t->access_end = (struct place){ place.base, place.offset + (ULong)size_of(t, data) };
	if (high)
		slot_store(t, 8 + size_of(t, data), high);
}

void helper_access_add(struct translation *t, const IRDirty *call, Bool write)
{
	slot_open(t, call->mAddr, call->guard, call->mSize, write);
	IRExpr *source = value(t, IRExpr_ITE(call->guard, call->mAddr, word((ULong)steps_buffer)));
	for (Int done = 0; done < call->mSize;) {
		IRType type = call->mSize - done >= 8 ? Ity_I64 : Ity_I8;
		IRExpr *part = value(t, IRExpr_Load(Iend_LE, type, plus(t, source, done)));
		slot_store(t, 8 + done, part);
		done += sizeofIRType(type);
	}
}

static IRExpr *widen(struct translation *t, IRExpr *data)
{
	static const IROp by_size[] = { [1] = Iop_8Uto64, [2] = Iop_16Uto64, [4] = Iop_32Uto64 };
	Int size = size_of(t, data);
	return size == 8 ? data : value(t, IRExpr_Unop(by_size[size], data));
}

static IRExpr *difference(struct translation *t, IRExpr *a, IRExpr *b)
{
	return value(t, IRExpr_Binop(Iop_Xor64, widen(t, a), widen(t, b)));
}

/* Valgrind does a locked operation as a load and then a swap. A failed swap writes the old value.
 */
void swap_add(struct translation *t, const IRCAS *swap)
{
	IRExpr *old = IRExpr_RdTmp(swap->oldLo);
	IRExpr *old_high = swap->dataHi ? IRExpr_RdTmp(swap->oldHi) : NULL;
	if (!t->last_load || !eqIRAtom(t->last_load, swap->addr))
		access_add(t, swap->addr, NULL, old, old_high, False);

	IRExpr *unequal = difference(t, old, swap->expdLo);
	if (old_high)
		unequal = value(
			t, IRExpr_Binop(Iop_Or64, unequal, difference(t, old_high, swap->expdHi)));
	IRExpr *swapped = value(t, IRExpr_Binop(Iop_CmpEQ64, unequal, word(0)));
	IRExpr *high = old_high ? value(t, IRExpr_ITE(swapped, swap->dataHi, old_high)) : NULL;
	access_add(t, swap->addr, NULL, value(t, IRExpr_ITE(swapped, swap->dataLo, old)), high,
		   True);
}
