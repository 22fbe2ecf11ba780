/* A syscall that carries a number, made from a stack that spells the number's lowest bits. */
#pragma once

#include <err.h>
#include <sys/syscall.h>

#include "../workloads/handshake.h"
#include "../workloads/stack_burn.h"

#define MARK_BITS 16

static KEPT void bit_zero(long number, int bit);
static KEPT void bit_one(long number, int bit);

static inline __attribute__((always_inline)) void spell(long number, int bit)
{
	if (bit == MARK_BITS)
		syscall(SYS_copy_file_range, -1, number, 0, 0, 0, 0);
	else if (number >> bit & 1)
		bit_one(number, bit + 1);
	else
		bit_zero(number, bit + 1);
	NOT_A_TAIL_CALL();
}

static KEPT void bit_zero(long number, int bit)
{
	spell(number, bit);
}

static KEPT void bit_one(long number, int bit)
{
	spell(number, bit);
}

static KEPT void mark(long number)
{
	spell(number, 0);
}

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))
