/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A block while it is being instrumented. */
#pragma once

#include "tool.h"

#define MENTION_LIMIT (4 * BLOCK_INSN_LIMIT)

/* A constant that will stand for the block's start, up to here, once there is a block. */
struct mention {
	IRConst *constant;
	uint32_t insn_count, slot_count; /* 0 instructions for all of it. */
};

/* An address as a temporary, or none, plus a constant. */
struct place {
	IRTemp base;
	ULong offset;
};

struct translation {
	IRSB *out;
	struct shape shape;
	IRExpr *base; /* The cursor at the block's start; with sampling, the countdown. */
	/* Whether nothing has been added since the last commit(). */
	Bool committed;
	Int header_stmt;   /* A no-op in that commit, for if the block goes on. */
	Bool no_accesses;  /* Those of this instruction are Valgrind's own. */
	IRExpr *last_load; /* The address that this instruction has read. */
	Bool vector;	   /* Valgrind may take one of its operands in pieces. */
	Bool extensible;   /* Its last access was unconditional, and ends at `access_end`. */
	struct place access_end;
	struct place *places; /* By the input's temporary. */
	uint32_t mention_count;
	struct mention mentions[MENTION_LIMIT];
};

static inline IRExpr *word(ULong n)
{
	return IRExpr_Const(IRConst_U64(n));
}

static inline void add(struct translation *t, IRStmt *stmt)
{
	addStmtToIRSB(t->out, stmt);
}

/* The code must stay flat, so every operation gets a temporary. */
static inline IRExpr *value(struct translation *t, IRExpr *expr)
{
	IRTemp temp = newIRTemp(t->out->tyenv, typeOfIRExpr(t->out->tyenv, expr));
	add(t, IRStmt_WrTmp(temp, expr));
	return IRExpr_RdTmp(temp);
}

static inline IRExpr *plus(struct translation *t, IRExpr *base, Long offset)
{
	return offset ? value(t, IRExpr_Binop(Iop_Add64, base, word((ULong)offset))) : base;
}

static inline IRExpr *load_global(struct translation *t, const void *variable)
{
	return value(t, IRExpr_Load(Iend_LE, Ity_I64, word((ULong)variable)));
}

/* step_code.c */

IRDirty *add_call(struct translation *t, IRExpr *guard, void *function, IRExpr **args);
void step_open(struct translation *t);
/* Records that the block has run up to here, ahead of a way out of it. */
void commit(struct translation *t);
/* The block goes on past a way out, which so leaves a prefix of it. */
void reopen(struct translation *t);
void slot_open(struct translation *t, IRExpr *address, IRExpr *guard, Int size, Bool write);
/* Stores into the newest slot: its address is at offset 0, and its value at 8. */
void slot_store(struct translation *t, Int offset, IRExpr *data);

/* accesses.c */

void places_find(struct translation *t, const IRSB *in);
/* high, if there is one, is the second half of the value. */
void access_add(struct translation *t, IRExpr *address, IRExpr *guard, IRExpr *data, IRExpr *high,
		Bool write);
/* For the memory of one of Valgrind's helpers: x87 numbers and saved state. */
void helper_access_add(struct translation *t, const IRDirty *call, Bool write);
void swap_add(struct translation *t, const IRCAS *swap);
