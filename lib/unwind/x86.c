/* x86's registers, and how its code uses the stack where no table says. */
#include "unwind/step.h"

#define PUSH_BP 0x55
#define RET 0xc3
#define CALL 0xe8
#define CALL_SIZE 5
#define STUB_WORD_LIMIT 3
/* How far into a function that sets up no frame an address may plausibly be. */
#define FRAMELESS_SIZE_LIMIT 4096

void walk_init(struct walk *walk, const struct stack_snapshot *snapshot)
{
	static const uint8_t i386_order[] = { UNWIND_AX, UNWIND_CX, UNWIND_DX, UNWIND_BX, UNWIND_SP,
					      UNWIND_BP, UNWIND_SI, UNWIND_DI, UNWIND_IP };
	*walk = (struct walk){
		.machine = { .word_size = 8, .sp = UNWIND_SP, .fp = UNWIND_BP, .ip = UNWIND_IP },
		.ip_is_return = snapshot->ip_is_return,
		.snapshot = snapshot,
	};
	if (snapshot->piece_count)
		walk->piece = snapshot->pieces[0];
	if (!snapshot->is_32bit) {
		memcpy(walk->registers, snapshot->registers, sizeof(walk->registers));
		return;
	}
	walk->machine = (struct machine){ .word_size = 4, .sp = 4, .fp = 5, .ip = 8 };
	for (size_t i = 0; i < ARRAY_SIZE(i386_order); i++)
		walk->registers[i] = (uint32_t)snapshot->registers[i386_order[i]];
}

bool may_end_call(const unsigned char *last)
{
	/* An indirect call is 0xff, a byte with 2 in its middle three bits, and up to five more. */
	for (int size = 2; size <= 7; size++)
		if (last[1 - size] == 0xff && (last[2 - size] >> 3 & 7) == 2)
			return true;
	return last[1 - CALL_SIZE] == CALL;
}

/* Returns to the address in the slot, if it is one of code. */
static bool return_through(struct walk *walk, uint64_t slot, struct code_reader *code)
{
	uint64_t address;
	if (!walk_read(walk, slot, &address) || !code->is_code(code, address - 1))
		return false;
	walk->registers[walk->machine.ip] = address;
	walk->registers[walk->machine.sp] = slot + walk->machine.word_size;
	walk->ip_is_return = true;
	walk->followed_frame_pointer = false;
	return true;
}

/* What a stub pushes, an index and a pointer to the link map, is never an address of code. */
enum step step_from_stub(struct walk *walk, struct code_reader *code)
{
	uint64_t slot = walk->registers[walk->machine.sp];
	for (int i = 0; i < STUB_WORD_LIMIT; i++, slot += walk->machine.word_size)
		if (return_through(walk, slot, code))
			return STEP_DONE;
	return STEP_FAILED;
}

static bool sets_frame_pointer(const unsigned char *code)
{
	return !memcmp(code, "\x48\x89\xe5", 3) || !memcmp(code, "\x89\xe5", 2);
}

/* Whether the word on top of the stack follows a direct call to the function that is running. */
static bool top_is_own_return(struct walk *walk, struct code_reader *code)
{
	uint64_t address;
	if (!walk_read(walk, walk->registers[walk->machine.sp], &address))
		return false;
	const unsigned char *last = code->bytes(code, address - 1);
	if (!last || last[1 - CALL_SIZE] != CALL)
		return false;
	int32_t distance;
	memcpy(&distance, last + 2 - CALL_SIZE, sizeof(distance));
	uint64_t function = address + (uint64_t)distance;
	if (walk->registers[walk->machine.ip] - function >= FRAMELESS_SIZE_LIMIT)
		return false;
	/* Under a function that has set up a frame, the word is a leftover of some earlier call. */
	const unsigned char *entry = code->bytes(code, function);
	return entry && !(entry[0] == PUSH_BP && sets_frame_pointer(entry + 1));
}

/*
 * The frame pointer is still the caller's at a function's entry and exit, and all through a leaf
 * that needs no frame. Following it there would leave the caller out.
 */
static bool step_without_frame(struct walk *walk, struct code_reader *code)
{
	uint64_t sp = walk->registers[walk->machine.sp], top;
	const unsigned char *at = code->bytes(code, walk->registers[walk->machine.ip]);
	if (at && !memcmp(at, "\xf3\x0f\x1e\xfa", 4)) /* endbr64 */
		at += 4;
	if ((at && (at[0] == RET || (at[0] == PUSH_BP && sets_frame_pointer(at + 1)))) ||
	    top_is_own_return(walk, code))
		return return_through(walk, sp, code);
	/* Between pushing the frame pointer and setting it. */
	return walk_read(walk, sp, &top) && top == walk->registers[walk->machine.fp] &&
	       (!at || sets_frame_pointer(at)) &&
	       return_through(walk, sp + walk->machine.word_size, code);
}

/* glibc's table stops short of clone's system call, after which the result tells two threads apart.
 */
static bool is_newborn_thread(struct walk *walk, struct code_reader *code)
{
	const unsigned char *at = code->bytes(code, walk->registers[walk->machine.ip]);
	/* syscall; test %rax, %rax */
	return at && !walk->registers[UNWIND_AX] && !memcmp(at - 2, "\x0f\x05\x48\x85\xc0", 5);
}

enum step step_by_convention(struct walk *walk, struct code_reader *code)
{
	struct machine machine = walk->machine;
	if (!walk->ip_is_return && is_newborn_thread(walk, code))
		return STEP_OUTERMOST;
	if (!walk->ip_is_return && step_without_frame(walk, code))
		return STEP_DONE;
	uint64_t fp = walk->registers[machine.fp], caller_fp;
	/* A chain of frames ends with zero; in other code, zero is any value. */
	if (!fp)
		return walk->followed_frame_pointer ? STEP_OUTERMOST : STEP_FAILED;
	if (fp < walk->registers[machine.sp] || fp % machine.word_size ||
	    !walk_read(walk, fp, &caller_fp) || !return_through(walk, fp + machine.word_size, code))
		return STEP_FAILED;
	walk->registers[machine.fp] = caller_fp;
	walk->followed_frame_pointer = true;
	return STEP_DONE;
}

bool snapshot_leave_frame(struct stack_snapshot *snapshot, uint64_t frame)
{
	struct walk walk;
	walk_init(&walk, snapshot);
	snapshot->registers[UNWIND_SP] = frame + 16;
	snapshot->ip_is_return = true;
	return walk_read(&walk, frame, &snapshot->registers[UNWIND_BP]) &&
	       walk_read(&walk, frame + 8, &snapshot->registers[UNWIND_IP]);
}

bool snapshot_return(struct stack_snapshot *snapshot)
{
	struct walk walk;
	walk_init(&walk, snapshot);
	snapshot->registers[UNWIND_SP] += 8;
	snapshot->ip_is_return = true;
	return walk_read(&walk, walk.registers[UNWIND_SP], &snapshot->registers[UNWIND_IP]);
}
