/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The programs of heap.bpf.c in the order of their attachment, and the cookies that they take. */
#pragma once

/* Frees come first and entries last, so that no block is seen whose end could be missed. */
enum heap_program {
	HEAP_PROGRAM_FREE,
	HEAP_PROGRAM_RETURN,
	HEAP_PROGRAM_NEW_RETURN,
	HEAP_PROGRAM_ENTER,
};

/* Where an allocating function has its arguments. */
enum heap_signature {
	HEAP_LIKE_MALLOC,
	HEAP_LIKE_CALLOC,
	HEAP_LIKE_REALLOC,
	HEAP_LIKE_MEMALIGN,
	HEAP_LIKE_POSIX_MEMALIGN,
	/* It can throw, which a return probe would turn into an abort: its `ret`s are probed. */
	HEAP_LIKE_NEW,
	HEAP_LIKE_FREE,
};

/* The cookie of a free whose instruction the kernel steps over, at up to ten times the cost. */
#define HEAP_FREE_IS_STEPPED 1
