/* What patching a running program needs of an instruction set. lib/patch/ decides where. */
#pragma once

#include "arch/instruction.h"
#include "base/buf.h"
#include "base/vec.h"

#define PATCH_SIZE_LIMIT 8

struct patch_instruction {
	uint64_t address;
	uint64_t target;    /* Of a direct jump, branch or call; else 0. */
	uint64_t reference; /* Any other address that it names by its distance; else 0. */
	uint8_t size;
	uint8_t kind;	 /* enum instruction_kind */
	bool is_movable; /* It means the same in a trampoline. Of calls, only a direct one can. */
	bool is_padding; /* Assemblers fill gaps with it. */
	bool may_fault;	 /* Other than by running out of stack. */
	/* It leaves a C call's arguments as they are, and lowers the stack by a known amount. */
	bool keeps_arguments;
	uint32_t stack_growth;
};

/* From this address on, the thread is as it would be at `original`, but `depth` bytes deeper. */
struct trampoline_row {
	uint64_t address, original;
	uint32_t depth;
};

/* Trampolines as they are put together. */
struct assembly {
	uint64_t address; /* Of the first byte of code. */
	struct buf code;
	VEC(struct trampoline_row) rows;
	uint32_t depth;	   /* What the patch itself has pushed. */
	bool out_of_reach; /* A distance did not fit its instruction. */
};

/* A trampoline's call of the agent. */
struct hook_call {
	uint64_t slot; /* Holds the hook's address. */
	uint64_t site; /* A struct hook_site. */
};

enum reference_kind {
	REFERENCE_JUMP,
	REFERENCE_ADDRESS
};
typedef void reference_fn(void *arg, enum reference_kind kind, uint64_t target);

struct patch_isa {
	size_t patch_size;    /* Of the jump or call that leads to a trampoline. */
	uint64_t reach;	      /* Of that jump. */
	uint64_t short_reach; /* Of the jumps that references_scan() does not find. */
	uint32_t call_depth;  /* What a call pushes. */
	uint8_t breakpoint;   /* The byte that a uprobe or a debugger writes. */
	bool (*decode)(struct bytes code, uint64_t address, struct patch_instruction *ret);
	/* Finds every far jump, call and taking of an address, without decoding; and some more. */
	void (*references_scan)(struct bytes code, uint64_t address, reference_fn *fn, void *arg);
	/* Whether the kernel has saved an interrupted thread's registers at this word of a stack.
	 */
	bool (*signal_frame)(const uint64_t *words, size_t count, uint64_t *ip, uint64_t *sp);

	/* False if it is too far. */
	bool (*patch_encode)(uint64_t from, uint64_t to, bool is_call, uint8_t *ret);
	/* These append code whose size does not depend on the addresses. */
	void (*put_hook)(struct assembly *out, uint64_t original, const struct hook_call *hook);
	void (*put_jump)(struct assembly *out, uint64_t original, uint64_t target);
	/* The hook, if there is one, runs just before it; for a branch, only if that is taken. */
	void (*put_moved)(struct assembly *out, struct bytes code,
			  const struct patch_instruction *instruction, uint64_t target,
			  const struct hook_call *hook);

	/* The hook as an ELF file whose one segment starts at 0. Its entry is what trampolines
	 * call. */
	const unsigned char *hook_start, *hook_end;
	/* What the processor or the kernel lacks for the hook, or NULL. */
	const char *(*hook_obstacle)(void);
	uint64_t (*ticks)(void); /* The hook's clock. */
	bool (*has_quick_clock)(void);
	/* From the thread pointer to where each C library keeps the thread's id. */
	uint32_t glibc_tid_offset, musl_tid_offset;
};

/* NULL if this machine's code cannot be patched. */
const struct patch_isa *patch_isa_native(void);
