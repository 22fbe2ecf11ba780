/* The words are what GNU as makes of the instructions beside them. */
#include "arch/arch.h"
#include "tests/unit/unit.h"

#define CODE 0x400000UL
#define CALLER 0x500004UL
#define OUTER 0x600004UL
#define SIGNED(address) ((address) | 0x2a000000000000UL)
#define STACK 0x7000UL
#define FP 29
#define LR 30
#define SP 31
#define PC 32

static const struct arch *arm64(void)
{
	return arch_by_name("aarch64");
}

static struct instruction decoded(uint32_t word)
{
	struct instruction is;
	ck_assert(arm64()->decode((struct bytes){ (const void *)&word, 4 }, CODE, &is));
	return is;
}

START_TEST(jumps_and_their_targets)
{
	static const struct {
		uint32_t word;
		uint8_t kind;
		int distance;
	} cases[] = {
		{ 0x17fffffe, INSTRUCTION_JUMP, -8 },	/* b .-8 */
		{ 0x5400008c, INSTRUCTION_BRANCH, 16 }, /* b.gt .+16 */
		{ 0xb5ffffe0, INSTRUCTION_BRANCH, -4 }, /* cbnz x0, .-4 */
		{ 0x361fffc1, INSTRUCTION_BRANCH, -8 }, /* tbz w1, #3, .-8 */
		{ 0x94000004, INSTRUCTION_CALL },	/* bl .+16 */
		{ 0xd63f0060, INSTRUCTION_CALL },	/* blr x3 */
		{ 0xd61f0200, INSTRUCTION_JUMP },	/* br x16 */
		{ 0xd65f03c0, INSTRUCTION_RETURN },	/* ret */
		{ 0xd4000001, INSTRUCTION_SYSCALL },	/* svc #0 */
		{ 0xd503233f, INSTRUCTION_OTHER },	/* paciasp */
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct instruction is = decoded(cases[i].word);
		ck_assert_uint_eq(is.kind, cases[i].kind);
		ck_assert_uint_eq(is.target, cases[i].distance ? CODE + cases[i].distance : 0);
	}
	const uint64_t negative = 1u << 31, zero = 1 << 30, overflow = 1 << 28;
	unsigned greater = decoded(0x5400008c).condition;
	ck_assert(arm64()->condition_holds(greater, 0));
	ck_assert(arm64()->condition_holds(greater, negative | overflow));
	ck_assert(!arm64()->condition_holds(greater, zero));
	ck_assert(!arm64()->condition_holds(greater, negative));
}

START_TEST(where_a_probe_may_go)
{
	struct instruction is;
	ck_assert(!arm64()->decode(bytes_of_string("\xff\x0b\x5f\xd6"), CODE, &is)); /* retaa */
	ck_assert(decoded(0xc85f7c20).unprobeable);  /* ldxr x0, [x1] */
	ck_assert(!decoded(0xd503233f).unprobeable); /* paciasp */
	ck_assert(decoded(0xa9be7bfd).grows_stack);  /* stp x29, x30, [sp, #-32]! */
	ck_assert(decoded(0xa9be7bfd).changes_c_arguments);
	ck_assert(decoded(0x910083ff).shrinks_stack);	      /* add sp, sp, #32 */
	ck_assert(decoded(0xf9400421).changes_c_arguments);   /* ldr x1, [x1, #8] */
	ck_assert(!decoded(0xf9400b90).changes_go_arguments); /* ldr x16, [x28, #16] */
	ck_assert(!decoded(0xeb3063ff).changes_go_arguments); /* cmp sp, x16 */
	is = decoded(0x58000040);			      /* ldr x0, .+8 */
	ck_assert(is.literal == CODE + 8 && is.literal_size == 8 && is.unprobeable);
}

static const uint32_t function[32] = {
	0xd503233f, /* paciasp */
	0xa9bd7bfd, /* stp x29, x30, [sp, #-48]! */
	0x910003fd, /* mov x29, sp */
	0x94000100, /* bl */
	0xf1000400, /* subs x0, x0, #1 */
	0x54ffffc1, /* b.ne .-8 */
	0xa8c37bfd, /* ldp x29, x30, [sp], #48 */
	0xd50323bf, /* autiasp */
	0xd65f03c0, /* ret */
	0xd503201f, /* nop */
	0xd2801168, /* mov x8, #139 */
	0xd4000001, /* svc #0 */
};

static bool is_code(struct code_reader *reader, uint64_t address)
{
	return address - CODE < sizeof(function) || address == CALLER - 1 || address == OUTER - 1;
}

static const unsigned char *code_bytes(struct code_reader *reader, uint64_t address)
{
	static unsigned char padded[sizeof(function) + 2UL * CODE_MARGIN];
	memcpy(padded + CODE_MARGIN, function, sizeof(function));
	return address - CODE < sizeof(function) ? padded + CODE_MARGIN + (address - CODE) : NULL;
}

static void step(struct stack_walk *walk, const uint64_t *stack, size_t size, uint64_t ip,
		 uint64_t sp, uint64_t fp, uint64_t lr)
{
	struct stack_piece piece = { STACK, { (const void *)stack, size } };
	struct stack_snapshot snapshot = {
		arm64()->abi,
		{ [FP] = fp, [LR] = lr, [SP] = sp, [PC] = ip },
		.pieces = &piece,
		.piece_count = 1,
	};
	walk_init(walk, &snapshot);
	struct code_reader reader = { is_code, code_bytes };
	ck_assert_int_eq(arm64()->step_by_convention(walk, &reader), STEP_DONE);
}

START_TEST(the_caller_is_found_from_every_instruction_without_a_table)
{
	const uint64_t outer = STACK + 48, stack[] = { outer, SIGNED(CALLER), [7] = OUTER };
	const struct {
		uint64_t sp, fp, lr;
	} before[] = {
		{ outer, outer, CALLER },	  { outer, outer, SIGNED(CALLER) },
		{ STACK, outer, SIGNED(CALLER) }, { STACK, STACK, SIGNED(CALLER) },
		{ STACK, STACK, CODE + 16 },	  { STACK, STACK, CODE + 16 },
		{ STACK, STACK, CODE + 16 },	  { outer, outer, SIGNED(CALLER) },
		{ outer, outer, CALLER },
	};
	for (size_t i = 0; i < ARRAY_SIZE(before); i++) {
		struct stack_walk walk;
		step(&walk, stack, sizeof(stack), CODE + 4 * i, before[i].sp, before[i].fp,
		     before[i].lr);
		ck_assert_uint_eq(walk.registers[PC], CALLER);
		ck_assert_uint_eq(walk.registers[SP], outer);
		ck_assert_uint_eq(walk.registers[FP], outer);
	}
}

START_TEST(a_signal_returns_to_all_the_registers_of_its_frame)
{
	uint64_t stack[80] = { 0 }, *saved = stack + (128 + 184) / 8;
	for (unsigned i = 0; i <= PC; i++)
		saved[i] = 1000 + i;
	struct stack_walk walk;
	step(&walk, stack, sizeof(stack), CODE + 40, STACK, 0, CODE + 40);
	ck_assert_mem_eq(walk.registers, saved, sizeof(walk.registers));
	ck_assert(!walk.ip_is_return);
}

UNIT_MAIN(jumps_and_their_targets, where_a_probe_may_go,
	  the_caller_is_found_from_every_instruction_without_a_table,
	  a_signal_returns_to_all_the_registers_of_its_frame)
