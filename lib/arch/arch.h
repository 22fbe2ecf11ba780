/*
 * A processor architecture. Every build has all of them, and takes the one that a trace or an ELF
 * file names. What only the machine that we run on can do is in the folder native/ of its
 * architecture.
 */
#pragma once

#include "arch/instruction.h"
#include "arch/operand.h"
#include "arch/page.h"
#include "arch/stack_walk.h"
#include "base/buf.h"

struct numbered_syscall {
	uint32_t nr;
	const char *name;
};

/* The shape of a Go function's frame, given how far it has moved the stack pointer. */
struct go_frame {
	int64_t cfa;		 /* From the stack pointer: the caller's. */
	int64_t link, caller_fp; /* Where they are saved, from the CFA; 0 if they are not. */
	/* If not 0, the caller was interrupted, and its own link register is saved there. */
	int64_t interrupted_link;
};

/* Where Go keeps the running goroutine. */
struct go_tls {
	int64_t offset; /* From the thread pointer. */
	bool indirect; /* The offset is from the code instead, to a word that holds the true one. */
};

struct arch {
	const char *name; /* As uname has it. */
	uint16_t elf_machine;

	/*
	 * In events, a call's number has syscall_base added, so that it says which table it is of.
	 * A call of the 32-bit entry has SYSCALL_NR_32BIT added too. The tables end with a NULL
	 * name.
	 */
	uint32_t syscall_base;
	const struct numbered_syscall *syscalls, *syscalls_32bit;
	uint8_t stat_mode_offset; /* Of st_mode, in a 64-bit program's struct stat. */
	/* To the values of asm-generic/fcntl.h. NULL if it has those. */
	uint32_t (*open_flags_as_generic)(uint32_t flags);

	const struct abi *abi; /* Of 64-bit programs. */
	int tls_direction; /* -1 if a thread's variables lie below its thread pointer, else 1. */
	uint64_t address_mask; /* Takes a signature off a return address. */
	/* These set abi and registers: from the kernel's struct pt_regs, or by perf's numbers. */
	void (*read_kernel_registers)(const __u64 *saved, struct stack_snapshot *ret);
	void (*read_perf_registers)(const uint64_t values[64], bool is_32bit,
				    struct stack_snapshot *ret);
	/* Whether a call instruction may end with this byte, which has CODE_MARGIN before it. */
	bool (*may_end_call)(const unsigned char *last);
	/* For code without rules: by the frame pointer, or as at an entry before it is set up. */
	enum step (*step_by_convention)(struct stack_walk *walk, struct code_reader *code);
	enum step (*step_from_stub)(struct stack_walk *walk, struct code_reader *code);
	/* For a snapshot beside a breakpoint: makes ip agree with the stack. May be NULL. */
	void (*undo_breakpoint)(struct stack_walk *walk, struct code_reader *code);
	struct go_frame (*go_frame)(const char *function, uint32_t size);
	/* Takes the start of GO_TLS_FUNCTION. */
	bool (*go_tls_offset)(struct bytes code, uint64_t address, struct go_tls *ret);

	/* These take the 64-bit instruction that code starts with, and give 0 or false if none
	 * does. */
	size_t (*instruction_size)(struct bytes code);
	bool (*decode)(struct bytes code, uint64_t address, struct instruction *ret);
	bool (*format)(struct bytes code, uint64_t address, char text[INSTRUCTION_TEXT_SIZE]);
	bool (*condition_holds)(unsigned condition, uint64_t flags);
	/* If code starts a PLT stub's jump: the address of the slot that it goes through. Else 0.
	 */
	uint64_t (*stub_slot)(struct bytes code, uint64_t address);
	bool stub_starts_at_slot; /* That is its first instruction; else stubs are aligned. */
	/* Takes a zeroed operand. False for a form that is not supported. May be NULL. */
	bool (*parse_operand)(const char *text, struct operand *ret);
	struct bytes empty_function;
	struct {
		uint32_t relative, indirect, jump_slot, global_data;
	} relocations;
};

/* Ends with NULL. */
extern const struct arch *const architectures[];

/* NULL for one that is not known. A trace that names no machine is from x86-64. */
const struct arch *arch_by_name(const char *machine);
const struct arch *arch_by_elf(unsigned elf_machine);
/* The one that this program runs on. */
const struct arch *arch_native(void);
