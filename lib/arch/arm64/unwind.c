/* How arm64 code uses the stack where no table says. The vDSO is such code. */
#include "arch/arm64/parts.h"

#define WORD 8UL
#define LOOKAHEAD 192
#define FUNCTION_REACH (64 * KIB)
#define SIGNAL_RETURN "\x68\x11\x80\xd2\x01\x00\x00\xd4" /* mov x8, #139; svc #0 */
/* In the frame of a signal, after its siginfo_t: x0 to x30, sp and pc. */
#define SIGNAL_REGISTERS_OFFSET (128 + 184)
#define STUB_PUSH 0xa9bf7bf0 /* stp x16, x30, [sp, #-16]! */
#define STUB_LENGTH 4

bool arm64_may_end_call(const unsigned char *last)
{
	int64_t distance;
	return a64_flow(a64_word(last + 1 - A64_SIZE), &distance) == INSTRUCTION_CALL;
}

/* Returns to the address, if it is one of code. */
static bool return_to(struct stack_walk *walk, uint64_t address, uint64_t sp, uint64_t fp,
		      struct code_reader *code)
{
	address &= ARM64_ADDRESS_MASK;
	if (!code->is_code(code, address - 1))
		return false;
	walk->registers[walk->abi.ip] = walk->registers[walk->abi.link] = address;
	walk->registers[walk->abi.sp] = sp;
	walk->registers[walk->abi.fp] = fp;
	walk->ip_is_return = true;
	walk->followed_frame_pointer = false;
	return true;
}

/* Only the stub that calls the dynamic linker, for a function's first call, uses the stack. */
enum step arm64_step_from_stub(struct stack_walk *walk, struct code_reader *code)
{
	const uint64_t *registers = walk->registers;
	uint64_t ip = registers[walk->abi.ip], sp = registers[walk->abi.sp];
	for (uint64_t back = 1; back <= STUB_LENGTH; back++) {
		const unsigned char *before = code->bytes(code, ip - back * A64_SIZE);
		if (before && a64_word(before) == STUB_PUSH)
			sp += 2 * WORD;
	}
	return !walk->ip_is_return && return_to(walk, registers[walk->abi.link], sp,
						registers[walk->abi.fp], code)
		       ? STEP_DONE
		       : STEP_FAILED;
}

static bool is_signal_return(struct stack_walk *walk, struct code_reader *code)
{
	const unsigned char *at = code->bytes(code, walk->registers[A64_PC]);
	const size_t size = sizeof(SIGNAL_RETURN) - 1;
	for (size_t back = 0; at && back <= size; back += A64_SIZE)
		if (!memcmp(at - back, SIGNAL_RETURN, size))
			return true;
	return false;
}

static enum step step_from_signal(struct stack_walk *walk)
{
	uint64_t saved[A64_PC + 1], start = walk->registers[A64_SP] + SIGNAL_REGISTERS_OFFSET;
	for (size_t i = 0; i < ARRAY_SIZE(saved); i++)
		if (!walk_read(walk, start + i * WORD, &saved[i]))
			return STEP_FAILED;
	memcpy(walk->registers, saved, sizeof(saved));
	walk->ip_is_return = walk->followed_frame_pointer = false;
	return STEP_DONE;
}

static bool code_read(void *arg, uint64_t address, void *ret, size_t size)
{
	struct code_reader *code = arg;
	for (size_t done = 0; done < size; done += CODE_MARGIN) {
		const unsigned char *bytes = code->bytes(code, address + done);
		if (!bytes)
			return false;
		memcpy((char *)ret + done, bytes, MIN(CODE_MARGIN, size - done));
	}
	return true;
}

static bool value_get(struct stack_walk *walk, struct frame_value value, uint64_t *ret)
{
	unsigned number = value.base == FRAME_BASE_SP	? A64_SP
			  : value.base == FRAME_BASE_FP ? A64_FP
							: value.base;
	if (number > A64_SP)
		return false;
	*ret = walk->registers[number] + (uint64_t)(int64_t)value.offset;
	return !value.loaded || walk_read(walk, *ret, ret);
}

/*
 * The frame pointer is the caller's at a function's entry and exit, and all through a leaf. Then
 * the return address is only in lr, which is a leftover otherwise. The way out tells which.
 */
static bool step_by_reading_ahead(struct stack_walk *walk, struct code_reader *code)
{
	uint64_t ip = walk->registers[A64_PC], sp, fp;
	struct frame_exit_query query = {
		.read = code_read,
		.arg = code,
		.start = ip - MIN(ip, FUNCTION_REACH),
		.end = ip + FUNCTION_REACH,
		.instruction_limit = LOOKAHEAD,
		.through_calls = true,
	};
	struct frame_exit exit = arm64_read_ahead(&query, ip, false);
	if (exit.kind != EXIT_RETURNS || !value_get(walk, exit.ip, &ip) ||
	    !value_get(walk, exit.sp, &sp) || !value_get(walk, exit.fp, &fp) ||
	    sp < walk->registers[A64_SP])
		return false;
	return return_to(walk, ip, sp, fp, code);
}

enum step arm64_step_by_convention(struct stack_walk *walk, struct code_reader *code)
{
	/* 32-bit code has no one layout of frames. */
	if (walk->abi.word_size != WORD)
		return STEP_FAILED;
	if (is_signal_return(walk, code))
		return step_from_signal(walk);
	if (!walk->ip_is_return && step_by_reading_ahead(walk, code))
		return STEP_DONE;
	walk->missed = false;
	uint64_t fp = walk->registers[A64_FP], caller_fp, address;
	/* A chain of frames ends with zero; in other code, zero is any value. */
	if (!fp)
		return walk->followed_frame_pointer ? STEP_OUTERMOST : STEP_FAILED;
	/* Go keeps the saved frame pointer just below its frame. */
	if (fp + WORD < walk->registers[A64_SP] || fp % WORD || !walk_read(walk, fp, &caller_fp) ||
	    !walk_read(walk, fp + WORD, &address))
		return STEP_FAILED;
	if (!address && !caller_fp)
		return STEP_OUTERMOST;
	/* The caller's sp is at least this; see walk_find_stack_pointer(). */
	if (!return_to(walk, address, fp + 2 * WORD, caller_fp, code))
		return STEP_FAILED;
	walk->followed_frame_pointer = true;
	return STEP_DONE;
}
