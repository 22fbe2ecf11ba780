#include <elf.h>

#include "arch/arm64/parts.h"
#include "wire/events/syscall.h"

#define KERNEL_PSTATE 33
#define PSTATE_32BIT 0x10
#define ARM_PC 15

static const struct numbered_syscall syscalls[] = {
#include "syscalls_aarch64.inc"
	{ 0 },
};

static const struct numbered_syscall syscalls_32bit[] = {
#include "syscalls_arm.inc"
	{ 0 },
};

extern const struct arch arch_arm64;
static const struct abi abi_arm64 = { &arch_arm64, 8, A64_SP, A64_FP, A64_LR, A64_PC, 0 };
static const struct abi abi_arm = { &arch_arm64, 4, .sp = 13, .fp = 11, .link = 14, .ip = ARM_PC };

/* The kernel, perf and DWARF all have the same order. */
static void read_perf_registers(const uint64_t values[64], bool is_32bit,
				struct stack_snapshot *ret)
{
	ret->abi = is_32bit ? &abi_arm : &abi_arm64;
	for (size_t i = 0; i <= ret->abi->ip; i++)
		ret->registers[i] =
			is_32bit ? (uint32_t)values[i == ARM_PC ? A64_PC : i] : values[i];
}

static void read_kernel_registers(const __u64 *saved, struct stack_snapshot *ret)
{
	uint64_t values[64];
	memcpy(values, saved, (A64_PC + 1) * sizeof(*saved));
	read_perf_registers(values, saved[KERNEL_PSTATE] & PSTATE_32BIT, ret);
}

/* lr is saved at the stack pointer, and the frame pointer below that. A leaf may have no frame. */
static struct go_frame go_frame(const char *function, uint32_t size)
{
	struct go_frame frame = { size, -(int64_t)size, size ? -8L - size : 0 };
	/* C calls it, and it saves the two itself. */
	if (size && !strcmp(function, "crosscall2"))
		return (struct go_frame){ size, -8, -16 };
	/* A signal handler makes these seem called, after it has pushed the lr of the moment. */
	if (!strcmp(function, "runtime.asyncPreempt") || !strcmp(function, "runtime.sigpanic")) {
		frame.cfa += 16;
		frame.link -= size ? 16 : 0;
		frame.caller_fp -= size ? 16 : 0;
		frame.interrupted_link = -16;
	}
	return frame;
}

static uint32_t open_flags_as_generic(uint32_t flags)
{
	/* O_DIRECTORY and O_NOFOLLOW have changed places with O_DIRECT and O_LARGEFILE. */
	const uint32_t low = 0140000, high = 0600000;
	return (flags & ~(low | high)) | (flags & low) << 2 | (flags & high) >> 2;
}

const struct arch arch_arm64 = {
	.name = "aarch64",
	.elf_machine = EM_AARCH64,
	.syscall_base = SYSCALL_BASE_ARM64,
	.syscalls = syscalls,
	.syscalls_32bit = syscalls_32bit,
	.stat_mode_offset = 16,
	.open_flags_as_generic = open_flags_as_generic,
	.abi = &abi_arm64,
	.tls_direction = 1,
	.address_mask = ARM64_ADDRESS_MASK,
	.read_kernel_registers = read_kernel_registers,
	.read_perf_registers = read_perf_registers,
	.may_end_call = arm64_may_end_call,
	.step_by_convention = arm64_step_by_convention,
	.step_from_stub = arm64_step_from_stub,
	.go_frame = go_frame,
	.go_tls_offset = arm64_go_tls_offset,
	.instruction_size = arm64_instruction_size,
	.decode = arm64_describe,
	.format = arm64_format,
	.condition_holds = arm64_condition_holds,
	.parse_operand = arm64_parse_operand,
	.stub_slot = arm64_stub_slot,
	.stub_starts_at_slot = true,
	/* ret, which the kernel emulates. */
	.empty_function = { (const unsigned char *)"\xc0\x03\x5f\xd6", A64_SIZE },
	.relocations = { R_AARCH64_RELATIVE, R_AARCH64_IRELATIVE, R_AARCH64_JUMP_SLOT,
			 R_AARCH64_GLOB_DAT },
};
