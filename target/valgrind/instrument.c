// SPDX-License-Identifier: GPL-2.0-or-later
/* Goes through a block's statements, and has code added around those that matter. */
#include "translation.h"

/* Valgrind does bt, bts, btr and btc on a register by way of the stack. */
static Bool is_register_bit_test(const UChar *code, UInt size)
{
	return size >= 3 && size <= 5 && code[size - 3] == 0x0f &&
	       (code[size - 2] & 0xe7) == 0xa3 && code[size - 1] >= 0xc0 &&
	       (size == 3 || (code[size - 4] & 0xf0) == 0x40 || *code == 0x66);
}

/* A request to Valgrind is several instructions under one mark, none longer than 4 bytes. */
static void insn_add(struct translation *t, Addr ip, UInt size)
{
	const UChar *code = (const UChar *)ip;
	if (size && !tool.sampling)
		reopen(t);
	for (UInt done = 0, part; done < size; done += part) {
		part = size > SHAPE_CODE_LIMIT && size - done > 4 ? 4 : size - done;
		Bool fits =
			shape_add_insn(&t->shape, ip + done, (struct bytes){ code + done, part });
		tl_assert(fits);
	}
	t->no_accesses = is_register_bit_test(code, size);
	t->vector = size >= 3 &&
		    (code[0] == 0xc4 || code[0] == 0xc5 || code[0] == 0x0f || code[1] == 0x0f);
	t->extensible = False;
	t->last_load = NULL;
}

/* Whether leaving this way means that the present instruction did not run. */
static Bool is_fault(IRJumpKind kind)
{
	return kind == Ijk_NoDecode || kind == Ijk_SigILL || kind == Ijk_SigSEGV ||
	       kind == Ijk_SigBUS || kind == Ijk_SigFPE;
}

static void before_stmt(struct translation *t, const IRStmt *stmt)
{
	if (stmt->tag == Ist_Exit && !is_fault(stmt->Ist.Exit.jk)) {
		commit(t);
	} else if (stmt->tag == Ist_Dirty) {
		const IRDirty *call = stmt->Ist.Dirty.details;
		if (call->mFx == Ifx_Read || call->mFx == Ifx_Modify)
			helper_access_add(t, call, False);
	}
}

static void after_stmt(struct translation *t, const IRStmt *stmt)
{
	if (stmt->tag == Ist_IMark) {
		insn_add(t, stmt->Ist.IMark.addr, stmt->Ist.IMark.len);
	} else if (stmt->tag == Ist_WrTmp && stmt->Ist.WrTmp.data->tag == Iex_Load) {
		t->last_load = stmt->Ist.WrTmp.data->Iex.Load.addr;
		access_add(t, t->last_load, NULL, IRExpr_RdTmp(stmt->Ist.WrTmp.tmp), NULL, False);
	} else if (stmt->tag == Ist_Store) {
		access_add(t, stmt->Ist.Store.addr, NULL, stmt->Ist.Store.data, NULL, True);
	} else if (stmt->tag == Ist_LoadG) {
		const IRLoadG *load = stmt->Ist.LoadG.details;
		access_add(t, load->addr, load->guard, IRExpr_RdTmp(load->dst), NULL, False);
	} else if (stmt->tag == Ist_StoreG) {
		const IRStoreG *store = stmt->Ist.StoreG.details;
		access_add(t, store->addr, store->guard, store->data, NULL, True);
	} else if (stmt->tag == Ist_CAS) {
		swap_add(t, stmt->Ist.CAS.details);
	} else if (stmt->tag == Ist_Dirty) {
		const IRDirty *call = stmt->Ist.Dirty.details;
		if (call->mFx == Ifx_Write || call->mFx == Ifx_Modify)
			helper_access_add(t, call, True);
	}
}

static Bool is_pin(const IRStmt *stmt)
{
	return stmt->tag == Ist_Store && stmt->Ist.Store.addr->tag == Iex_Const &&
	       stmt->Ist.Store.addr->Iex.Const.con->Ico.U64 == PIN_ADDRESS;
}

static IRExpr *stack_pointer(struct translation *t)
{
	return value(t, IRExpr_Get(GUEST_SP_OFFSET, Ity_I64));
}

static void block_open(struct translation *t, Addr ip)
{
	if (tool.within && within_starts_at(ip))
		add_call(t, NULL, steps_enter_function, mkIRExprVec_1(stack_pointer(t)));
	if (!tool.sampling)
		step_open(t);
}

static void block_close(struct translation *t, const IRSB *in)
{
	if (!is_fault(in->jumpkind))
		commit(t);
	if (tool.within && in->next->tag != Iex_Const) {
		IRExpr *sp = stack_pointer(t);
		IRExpr *limit = load_global(t, &leave_above_sp);
		add_call(t, value(t, IRExpr_Binop(Iop_CmpLT64U, limit, sp)), steps_leave_function,
			 mkIRExprVec_1(sp));
	}
	/* Without an instruction it can only fault, and a null pointer says that nothing ran. */
	if (!t->shape.insn_count || !t->mention_count)
		return;
	struct pack_block *block = packer_block(&tool.packer, &t->shape);
	for (const struct mention *m = t->mentions; m < t->mentions + t->mention_count; m++) {
		struct pack_block *part =
			m->insn_count
				? packer_prefix(&tool.packer, block, m->insn_count, m->slot_count)
				: block;
		m->constant->Ico.U64 = tool.sampling ? steps_register_sampled(part) : (ULong)part;
	}
}

IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word)
{
	static struct translation translation;
	struct translation *t = &translation;
	t->out = deepCopyIRSBExceptStmts(in);
	t->base = NULL;
	t->committed = False;
	t->mention_count = 0;
	shape_clear(&t->shape);
	places_find(t, in);

	/* What precedes the first mark is Valgrind's check for changed code. */
	Bool open = False;
	for (Int i = 0; i < in->stmts_used; i++) {
		IRStmt *stmt = in->stmts[i];
		if (is_pin(stmt))
			continue;
		if (open)
			before_stmt(t, stmt);
		add(t, stmt);
		if (!open && stmt->tag == Ist_IMark && !tool.finished) {
			block_open(t, stmt->Ist.IMark.addr);
			open = True;
		}
		if (open)
			after_stmt(t, stmt);
	}
	if (open)
		block_close(t, in);
	return t->out;
}
