/* The assembler writes each function; the registers are as it would leave them at `sample`. */
#include "arch/x86_64/previous_access.h"
#include "tests/unit/unit.h"
#include "wire/events.h"

#define FUNCTION(name, before, after)                                                        \
	extern const unsigned char name[], name##_sample[], name##_end[];                    \
	__asm__(".pushsection .rodata\n.intel_syntax noprefix\n" #name ":" before "\n" #name \
		"_sample:" after "\nret\n" #name "_end:\n.att_syntax\n.popsection")

#define OUTCOME(name, ...)                                                             \
	outcome_of((struct bytes){ name, (size_t)(name##_end - name) }, name##_sample, \
		   (struct x86_registers){ .value = { __VA_ARGS__ } })

FUNCTION(plain, "mov [rbx+rcx*4+8], eax", "");
FUNCTION(no_memory, "add rax, rbx", "");
FUNCTION(chase, "mov rax, [rax]", "");
FUNCTION(loop_head, "mov rax, [rbx]; 1:", "dec ecx; jnz 1b");
FUNCTION(after_call, "call [rbx]", "");
FUNCTION(pushed, "push rbx", "");
FUNCTION(popped, "pop rbx", "");
FUNCTION(copying, "nop", "rep stosb");
FUNCTION(global, "lea rax, [rip+global]; mov eax, [rdx+rax]", "");
FUNCTION(hashed, "mov rdx, rax; add rax, r15; and edx, 0xff; lea rdx, [r13+rdx*8]; mov rdx, [rdx]",
	 "");
FUNCTION(signed_index, "mov eax, ecx; sub eax, 7; cdqe; shl rax, 2; mov eax, [rbx+rax]", "");
FUNCTION(from_memory, "mov rax, [rbp-8]; mov eax, [rax]", "");
FUNCTION(two_ways_in, "lea rax, [rbx+8]; 1: mov rax, [rax]", "jmp 1b");
FUNCTION(maybe_moved, "mov rax, rbx; cmovz rax, rcx; mov rax, [rax]", "");
FUNCTION(partly_moved, "mov rax, rbx; mov al, cl; mov rax, [rax]", "");

/* The address of the first access, or minus the obstacle. */
static int64_t outcome_of(struct bytes code, const unsigned char *sample,
			  struct x86_registers registers)
{
	struct x86_access accesses[X86_ACCESS_LIMIT];
	struct previous previous = previous_find(code, (size_t)(sample - code.data));
	uint32_t obstacle;
	registers.value[X86_RIP] = (uintptr_t)sample;
	return previous_accesses(&previous, &registers, accesses, &obstacle)
		       ? (int64_t)accesses[0].address
		       : -(int64_t)obstacle;
}

START_TEST(intact_registers_give_the_address)
{
	ck_assert_int_eq(OUTCOME(plain, [X86_RBX] = 1000, [X86_RCX] = 3), 1020);
	ck_assert_int_eq(OUTCOME(pushed, [X86_RSP] = 1000), 1000);
	ck_assert_int_eq(OUTCOME(popped, [X86_RSP] = 1000), 992);
	ck_assert_int_eq(OUTCOME(copying, [X86_RDI] = 1000, [X86_RCX] = 5), 1000);
}
END_TEST

START_TEST(overwritten_registers_are_computed_again)
{
	ck_assert_int_eq(OUTCOME(global, [X86_RDX] = 12), (intptr_t)global + 12);
	ck_assert_int_eq(OUTCOME(hashed, [X86_RAX] = 0x1205 + 77, [X86_R15] = 77, [X86_R13] = 1000),
			 1040);
	ck_assert_int_eq(OUTCOME(signed_index, [X86_RCX] = 5, [X86_RBX] = 1000), 992);
}
END_TEST

START_TEST(nothing_is_guessed)
{
	ck_assert_int_eq(OUTCOME(no_memory, 1), -MEMORY_NO_OPERAND);
	ck_assert_int_eq(OUTCOME(loop_head, 1), -MEMORY_NO_CODE);
	ck_assert_int_eq(OUTCOME(after_call, 1), -MEMORY_NO_CODE);
	ck_assert_int_eq(OUTCOME(chase, 1), -MEMORY_CLOBBERED);
	ck_assert_int_eq(OUTCOME(from_memory, 1), -MEMORY_CLOBBERED);
	ck_assert_int_eq(OUTCOME(two_ways_in, 1), -MEMORY_CLOBBERED);
	ck_assert_int_eq(OUTCOME(maybe_moved, 1), -MEMORY_CLOBBERED);
	ck_assert_int_eq(OUTCOME(partly_moved, 1), -MEMORY_CLOBBERED);
}
END_TEST

UNIT_MAIN(intact_registers_give_the_address, overwritten_registers_are_computed_again,
	  nothing_is_guessed)
