#include <elf.h>

#include "arch/x86_64/parts.h"
#include "arch/x86_64/x86.h"

#define USER32_CS 0x23
#define KERNEL_CS 17

static const struct numbered_syscall syscalls[] = {
#include "syscalls_x86_64.inc"
	/* Newer than Linux 6.1, and on x86-64 only. */
	{ 335, "uretprobe" },
	{ 336, "uprobe" },
	{ 0 },
};

static const struct numbered_syscall syscalls_32bit[] = {
#include "syscalls_x86.inc"
	{ 0 },
};

/* `places` has the index in values of each of x86-64's registers. */
static void registers_read(const void *values, const uint8_t places[DWARF_IP + 1], bool is_32bit,
			   struct stack_snapshot *ret)
{
	static const uint8_t i386_order[] = { DWARF_AX, DWARF_CX, DWARF_DX, DWARF_BX, DWARF_SP,
					      DWARF_BP, DWARF_SI, DWARF_DI, DWARF_IP };
	ret->abi = is_32bit ? &abi_i386 : &abi_x86_64;
	size_t count = is_32bit ? ARRAY_SIZE(i386_order) : DWARF_IP + 1;
	for (size_t i = 0; i < count; i++) {
		uint64_t value;
		size_t place = places[is_32bit ? i386_order[i] : i];
		memcpy(&value, (const char *)values + sizeof(value) * place, sizeof(value));
		ret->registers[i] = is_32bit ? (uint32_t)value : value;
	}
}

static void read_kernel_registers(const __u64 *saved, struct stack_snapshot *ret)
{
	static const uint8_t places[] = {
		10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16
	};
	registers_read(saved, places, (uint16_t)saved[KERNEL_CS] == USER32_CS, ret);
}

static void read_perf_registers(const uint64_t values[64], bool is_32bit,
				struct stack_snapshot *ret)
{
	static const uint8_t places[] = {
		0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8
	};
	registers_read(values, places, is_32bit, ret);
}

static struct go_frame go_frame(const char *function, uint32_t size)
{
	return (struct go_frame){ size + 8L, -8, size ? -16 : 0 };
}

extern const struct arch arch_x86_64;
const struct arch arch_x86_64 = {
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.syscalls = syscalls,
	.syscalls_32bit = syscalls_32bit,
	.stat_mode_offset = 24,
	.abi = &abi_x86_64,
	.tls_direction = -1,
	.address_mask = UINT64_MAX,
	.read_kernel_registers = read_kernel_registers,
	.read_perf_registers = read_perf_registers,
	.may_end_call = x86_may_end_call,
	.step_by_convention = x86_step_by_convention,
	.step_from_stub = x86_step_from_stub,
	.undo_breakpoint = x86_undo_breakpoint,
	.go_frame = go_frame,
	.go_tls_offset = x86_go_tls_offset,
	.instruction_size = x86_length,
	.decode = x86_describe,
	.format = x86_format,
	.condition_holds = x86_condition_holds,
	.stub_slot = x86_stub_slot,
	.parse_operand = x86_parse_operand,
	/* The kernel emulates the nop, where it would have to step the ret. */
	.empty_function = { (const unsigned char *)"\x90\xc3", 2 },
	.relocations = { R_X86_64_RELATIVE, R_X86_64_IRELATIVE, R_X86_64_JUMP_SLOT,
			 R_X86_64_GLOB_DAT },
};

const struct abi abi_x86_64 = { &arch_x86_64, 8, DWARF_SP, DWARF_BP, DWARF_IP, DWARF_IP, DWARF_DI };
const struct abi abi_i386 = { &arch_x86_64, 4, .sp = 4, .fp = 5, .link = 8, .ip = 8, 3 };
