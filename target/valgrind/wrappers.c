// SPDX-License-Identifier: GPL-2.0-or-later
/* What Valgrind has no option for is changed with the linker's --wrap; see mk/target.mk. */
#include "tool.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WRAPPER(type, name, ...)         \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

/* Reading symbols is most of Valgrind's start, and only --within needs them. */
WRAPPER(ULong, vgPlain_di_notify_mmap, Addr address, Bool allow_own, Int fd)
{
	return tool.within ? __real_vgPlain_di_notify_mmap(address, allow_own, fd) : 0;
}

/* Nothing needs line tables, and Valgrind 3.19 gives up on some of DWARF 5's. */
WRAPPER(void, vgModuleLocal_read_debuginfo_dwarf3, void)
{
}

/*
 * The tool is its own launcher, so that no other program runs with the command's environment; nor
 * may that environment make Valgrind ask servers for debug files.
 */
WRAPPER(HChar *, vgPlain_getenv, const HChar *name)
{
	if (!VG_(strcmp)(name, "VALGRIND_LAUNCHER"))
		return tool_path();
	return VG_(strcmp)(name, "DEBUGINFOD_URLS") ? __real_vgPlain_getenv(name) : NULL;
}

/*
 * The optimizer drops a load whose value is never used, before a tool sees it. So each load's value
 * is stored to PIN_ADDRESS as soon as the block is flat, and instrument() takes those stores out.
 */
WRAPPER(IRSB *, do_minimal_initial_iropt_BB, IRSB *decoded)
{
	IRSB *flat = __real_do_minimal_initial_iropt_BB(decoded);
	IRSB *pinned = deepCopyIRSBExceptStmts(flat);
	for (Int i = 0; i < flat->stmts_used; i++) {
		IRStmt *stmt = flat->stmts[i];
		addStmtToIRSB(pinned, stmt);
		if (stmt->tag == Ist_WrTmp && stmt->Ist.WrTmp.data->tag == Iex_Load)
			addStmtToIRSB(pinned,
				      IRStmt_Store(Iend_LE, IRExpr_Const(IRConst_U64(PIN_ADDRESS)),
						   IRExpr_RdTmp(stmt->Ist.WrTmp.tmp)));
	}
	return pinned;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
