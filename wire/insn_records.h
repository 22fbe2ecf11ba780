/* What the Valgrind tool and the stepper write into their user ring. */
#pragma once

#include "wire/user_ring.h"

#define INSN_RING_NAME "insn_ring" /* Among the request's descriptors. */
#define INSN_RECORD_LIMIT (2u << 20)
#define INSN_RING_SHAPE ((struct user_ring_shape){ 4, 8u << 20, INSN_RECORD_LIMIT })

#define INSN_TOOL_NAME "tracer-insn"
/* In a pid namespace, the bits of an id above these tell the namespace from others. */
#define INSN_PID_BITS 22

/* The first two hold a second record, of which only kind, size and body count. */
enum {
	/*
	 * An insn_run, but for its blocks: each is a varint of its id in the process, doubled, plus
	 * 1 if its ip (a varint) and its shape (sized) follow, as they do once.
	 */
	RAW_INSN_RUN = RAW_INSN_FIRST,
	/* Something that the program did, which the kernel would have put on Valgrind. */
	RAW_INSN_EVENT,
	/* The process has written all that it executed, and is about to end or exec. */
	RAW_INSN_FLUSHED,
	/* The stepper has let go. Text follows if it left out what the user expects. */
	RAW_INSN_DONE,
};
