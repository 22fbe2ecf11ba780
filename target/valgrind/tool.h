/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The Valgrind tool behind `-e insn -- COMMAND`. Valgrind runs one thread at a time and gives its
 * callbacks no argument of ours, so the state is global and unlocked.
 */
#pragma once

/* The others need this one first. */
#include <pub_tool_basics.h>

#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcassert.h>
#include <pub_tool_libcbase.h>
#include <pub_tool_libcprint.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_machine.h>
#include <pub_tool_mallocfree.h>
#include <pub_tool_options.h>
#include <pub_tool_threadstate.h>
#include <pub_tool_tooliface.h>

#include "insn/exact/packer.h"
#include "valgrind_guest.h"

/* Parts of Valgrind's core that its headers for tools leave out. */
extern Bool VG_(clo_trace_children);
Int VG_(safe_fd)(Int fd);
SysRes VG_(am_shared_mmap_file_float_valgrind)(SizeT size, UInt prot, Int fd, Off64T offset);
void VG_(discard_translations)(Addr start, ULong size, const HChar *who);

struct thread {
	uint32_t tid;
	enum run_start start; /* Of its next run. */
	Addr entry_sp;	      /* At the entry to --within's function; 0 outside it. */
	Long unseen;	      /* See common/unseen.h. */
	/* The system call that it is in. */
	uint64_t syscall_time;
	UWord args[6];
	const HChar *path;
};

struct tool {
	Int ring_fd;
	const HChar *within;
	/* Where that function is in the command's own file: its inode and offsets, in decimal. */
	const HChar *entries;
	Bool children;	    /* Whether they are recorded. */
	Bool paused;	    /* Only what lies between tracer_start() and tracer_stop() counts. */
	Long starts;	    /* tracer_start() calls less tracer_stop() calls. */
	uint64_t exec_time; /* When the execve that led here began, or 0. */
	/* The generated code chooses every Nth access itself, and writes no steps. */
	Bool sampling;
	Bool finished; /* New code is no longer instrumented. */
	struct thread *threads;
	struct packer packer;
};

extern struct tool tool;

/* tool.c */

HChar *tool_path(void);
/* Changes an option for the Valgrind that an exec starts. */
void option_pass_on(const HChar *name, Long value);
/* Sends an event. The fields in `texts`, two at most, are set to point at copies of `bytes`. */
void event_send(unsigned kind, void *fields, size_t size, __u64 *const texts[2],
		const struct bytes bytes[2]);

/* steps.c: what the generated code writes to, and calls. */

/* With tool.sampling, a block's words and these two live in the first shadow of the registers. */
struct sample_state {
	Long countdown; /* Accesses until the next sample; not above 0 once one is due. */
	ULong block;	/* The index in `sampled_blocks` of what last ran. */
};

#define SHADOW_WORDS ((GUEST_STATE_SIZE - sizeof(struct sample_state)) / 8)

extern uint64_t *steps_cursor;
extern uint64_t steps_buffer[];
extern uint64_t *const steps_limit;
extern Addr leave_above_sp;

void steps_init(void);
void steps_drain(void);
void steps_take_samples(void);
ULong steps_register_sampled(struct pack_block *block);
void steps_enter_function(Addr sp);
void steps_leave_function(Addr sp);
/* Packs all that the thread has run, and makes it the packer's. */
void steps_settle(ThreadId thread);

/* within.c */

Bool within_starts_at(Addr ip);

/* instrument.c */

#define PIN_ADDRESS 0x8000dead10adULL /* No program can use it: it is not canonical. */

IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word);

/* process.c: the program's own system calls, signals and execs. */

void process_init(void);
void process_end(void);

/* mappings.c */

void mappings_report_all(ThreadId thread);
void mappings_after_syscall(UInt nr, const UWord *args, UWord result);
