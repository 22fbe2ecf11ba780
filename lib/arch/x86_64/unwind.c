/* How x86 code uses the stack where no table says. */
#include "arch/x86_64/parts.h"

#define REX_B 0x41
#define PUSH_AX 0x50
#define PUSH_BP 0x55
#define INT3 0xcc
#define RET 0xc3
#define CALL 0xe8
#define CALL_SIZE 5
/* Each is followed by one byte, N. */
#define SUBTRACT_FROM_SP "\x48\x83\xec" /* sub $N, %rsp */
#define ADD_TO_SP "\x48\x83\xc4"	/* add $N, %rsp */
#define STORE_BP "\x48\x89\x6c\x24"	/* mov %rbp, N(%rsp) */
#define POINT_BP "\x48\x8d\x6c\x24"	/* lea N(%rsp), %rbp */
#define STUB_WORD_LIMIT 3
/* How far into a function that sets up no frame an address may plausibly be. */
#define FRAMELESS_SIZE_LIMIT 4096

bool x86_may_end_call(const unsigned char *last)
{
	/* An indirect call is 0xff, a byte with 2 in its middle three bits, and up to five more. */
	for (int size = 2; size <= 7; size++)
		if (last[1 - size] == 0xff && (last[2 - size] >> 3 & 7) == 2)
			return true;
	return last[1 - CALL_SIZE] == CALL;
}

/* Returns to the address in the slot, if it is one of code. */
static bool return_through(struct stack_walk *walk, uint64_t slot, struct code_reader *code)
{
	uint64_t address;
	if (!walk_read(walk, slot, &address) || !code->is_code(code, address - 1))
		return false;
	walk->registers[walk->abi.ip] = address;
	walk->registers[walk->abi.sp] = slot + walk->abi.word_size;
	walk->ip_is_return = true;
	walk->followed_frame_pointer = false;
	return true;
}

/* What a stub pushes, an index and a pointer to the link map, is never an address of code. */
enum step x86_step_from_stub(struct stack_walk *walk, struct code_reader *code)
{
	uint64_t slot = walk->registers[walk->abi.sp];
	for (int i = 0; i < STUB_WORD_LIMIT; i++, slot += walk->abi.word_size)
		if (return_through(walk, slot, code))
			return STEP_DONE;
	return STEP_FAILED;
}

static bool sets_frame_pointer(const unsigned char *code)
{
	return !memcmp(code, "\x48\x89\xe5", 3) || !memcmp(code, "\x89\xe5", 2);
}

/* The target of the direct call that the word on top of the stack follows, or 0. */
static uint64_t directly_called(struct stack_walk *walk, struct code_reader *code)
{
	uint64_t address;
	if (!walk_read(walk, walk->registers[walk->abi.sp], &address))
		return 0;
	const unsigned char *last = code->bytes(code, address - 1);
	if (!last || last[1 - CALL_SIZE] != CALL)
		return 0;
	int32_t distance;
	memcpy(&distance, last + 2 - CALL_SIZE, sizeof(distance));
	return address + (uint64_t)distance;
}

/* Whether that call was to the function that is running. */
static bool top_is_own_return(struct stack_walk *walk, struct code_reader *code)
{
	uint64_t function = directly_called(walk, code);
	if (!function || walk->registers[walk->abi.ip] - function >= FRAMELESS_SIZE_LIMIT)
		return false;
	/* Under a function that has set up a frame, the word is a leftover of some earlier call. */
	const unsigned char *entry = code->bytes(code, function);
	if (entry && !memcmp(entry, SUBTRACT_FROM_SP, 3))
		return walk->registers[walk->abi.ip] == function;
	return entry && !(entry[0] == PUSH_BP && sets_frame_pointer(entry + 1));
}

/*
 * Before 1.21, Go makes room for a frame first and saves the frame pointer in it, and leaves in the
 * opposite order. Gives how far above sp the return address is meanwhile, or 0 elsewhere.
 */
static unsigned room_without_frame_pointer(const unsigned char *at)
{
	if (!memcmp(at, ADD_TO_SP, 3) && at[4] == RET)
		return at[3];
	bool saves = !memcmp(at, STORE_BP, 4) && !memcmp(at - 4, SUBTRACT_FROM_SP, 3);
	bool sets = !memcmp(at, POINT_BP, 4) && !memcmp(at - 5, STORE_BP, 4);
	return saves || sets ? at[4] + 8U : 0;
}

/*
 * The frame pointer is still the caller's at a function's entry and exit, and all through a leaf
 * that needs no frame. Following it there would leave the caller out.
 */
static bool step_without_frame(struct stack_walk *walk, struct code_reader *code)
{
	uint64_t sp = walk->registers[walk->abi.sp], top;
	const unsigned char *at = code->bytes(code, walk->registers[walk->abi.ip]);
	if (at && !memcmp(at, "\xf3\x0f\x1e\xfa", 4)) /* endbr64 */
		at += 4;
	else if (at && room_without_frame_pointer(at))
		return return_through(walk, sp + room_without_frame_pointer(at), code);
	if ((at && (at[0] == RET || (at[0] == PUSH_BP && sets_frame_pointer(at + 1)))) ||
	    top_is_own_return(walk, code))
		return return_through(walk, sp, code);
	/* Between pushing the frame pointer and setting it. */
	return walk_read(walk, sp, &top) && top == walk->registers[walk->abi.fp] &&
	       (!at || sets_frame_pointer(at)) &&
	       return_through(walk, sp + walk->abi.word_size, code);
}

/* glibc's table stops short of clone's system call, after which the result tells two threads apart.
 */
static bool is_newborn_thread(struct stack_walk *walk, struct code_reader *code)
{
	const unsigned char *at = code->bytes(code, walk->registers[walk->abi.ip]);
	/* syscall; test %rax, %rax */
	return at && !walk->registers[DWARF_AX] && !memcmp(at - 2, "\x0f\x05\x48\x85\xc0", 5);
}

enum step x86_step_by_convention(struct stack_walk *walk, struct code_reader *code)
{
	struct abi abi = walk->abi;
	if (!walk->ip_is_return && is_newborn_thread(walk, code))
		return STEP_OUTERMOST;
	if (!walk->ip_is_return && step_without_frame(walk, code))
		return STEP_DONE;
	uint64_t fp = walk->registers[abi.fp], caller_fp;
	/* A chain of frames ends with zero; in other code, zero is any value. */
	if (!fp)
		return walk->followed_frame_pointer ? STEP_OUTERMOST : STEP_FAILED;
	if (fp < walk->registers[abi.sp] || fp % abi.word_size ||
	    !walk_read(walk, fp, &caller_fp) || !return_through(walk, fp + abi.word_size, code))
		return STEP_FAILED;
	walk->registers[abi.fp] = caller_fp;
	walk->followed_frame_pointer = true;
	return STEP_DONE;
}

/* The size of the push at the address, if its register is what the stack has on top; else 0. */
static size_t done_push_size(struct stack_walk *walk, struct code_reader *code, uint64_t address)
{
	static const uint8_t low[] = { DWARF_AX, DWARF_CX, DWARF_DX, DWARF_BX,
				       DWARF_SP, DWARF_BP, DWARF_SI, DWARF_DI };
	const unsigned char *at = code->bytes(code, address);
	uint64_t top;
	if (!at || !walk_read(walk, walk->registers[walk->abi.sp], &top))
		return 0;
	bool is_high = at[0] == REX_B;
	unsigned number = at[is_high] - PUSH_AX;
	if (number > 7 || top != walk->registers[is_high ? DWARF_R8 + number : low[number]])
		return 0;
	return 1 + is_high;
}

/*
 * int3 leaves ip one byte on until the kernel has found the uprobe. The same ip is right after a
 * push of one byte that the kernel has emulated, at the entry of the next function, or where a jump
 * over a return lands.
 */
static bool probed_has_yet_to_run(struct stack_walk *walk, struct code_reader *code, uint64_t ip)
{
	const unsigned char *probed = code->bytes(code, ip - 1);
	uint64_t top;
	if (!probed || *probed == INT3 || directly_called(walk, code) == ip)
		return false;
	if (*probed == RET && walk_read(walk, walk->registers[walk->abi.sp], &top))
		return code->is_code(code, top - 1);
	return done_push_size(walk, code, ip - 1) != 1;
}

void x86_undo_breakpoint(struct stack_walk *walk, struct code_reader *code)
{
	uint64_t *ip = &walk->registers[walk->abi.ip];
	if (walk->abi.word_size != 8)
		return;
	if (walk->snapshot->follows_breakpoint && probed_has_yet_to_run(walk, code, *ip))
		--*ip;
	/* When the kernel emulates a push, it moves the stack pointer before ip. */
	else if (walk->snapshot->at_breakpoint)
		*ip += done_push_size(walk, code, *ip);
}
