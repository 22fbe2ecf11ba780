#include "tracee.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#define DEBUG_CONTROL 7
#define XSTATE_LIMIT 16384

bool tracee_set_ip(uint32_t tid, uint64_t ip)
{
	return !ptrace(PTRACE_POKEUSER, (pid_t)tid, offsetof(struct user, regs.rip), ip);
}

static bool debug_register_set(uint32_t tid, size_t number, uint64_t value)
{
	uintptr_t offset = offsetof(struct user, u_debugreg) + number * sizeof(value);
	return !ptrace(PTRACE_POKEUSER, (pid_t)tid, offset, value) || errno == ESRCH;
}

bool tracee_set_breakpoints(uint32_t tid, const uint64_t *addresses, size_t count)
{
	uint64_t control = 0;
	for (size_t i = 0; i < count; i++) {
		if (!debug_register_set(tid, i, addresses[i]))
			return false;
		control |= 1u << (2 * i);
	}
	return debug_register_set(tid, DEBUG_CONTROL, control);
}

void tracee_for_decoder(const tracee_registers *r, struct x86_registers *ret)
{
	*ret = (struct x86_registers){
		.value = { r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->r8,
			   r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->fs_base,
			   r->gs_base, r->rip },
	};
}

/* Copies `count` registers' pieces of the saved state, each `size` bytes, `stride` apart. */
static void xstate_copy(struct bytes state, size_t offset, size_t count, size_t size, size_t stride,
			void *to)
{
	for (size_t i = 0; offset && offset + count * size <= state.size && i < count; i++)
		memcpy((char *)to + i * stride, state.data + offset + i * size, size);
}

bool tracee_vectors(uint32_t tid, struct x86_vectors *ret)
{
	enum {
		YMM_HIGH = 2,
		MASKS = 5,
		ZMM_HIGH,
		ZMM_MORE,
		PART_COUNT
	};
	/* In a virtual machine cpuid costs more than a step. */
	static unsigned offsets[PART_COUNT];
	if (!offsets[0]) {
		offsets[0] = offsetof(struct user_fpregs_struct, xmm_space);
		for (unsigned part = YMM_HIGH, unused; part < PART_COUNT; part++)
			__get_cpuid_count(0xd, part, &unused, &offsets[part], &unused, &unused);
	}
	unsigned char area[XSTATE_LIMIT];
	struct iovec filled = { area, sizeof(area) };
	if (ptrace(PTRACE_GETREGSET, (pid_t)tid, NT_X86_XSTATE, &filled) < 0)
		return false;
	struct bytes state = { area, filled.iov_len };
	*ret = (struct x86_vectors){ 0 };
	xstate_copy(state, offsets[0], 16, 16, 64, ret->zmm[0]);
	xstate_copy(state, offsets[YMM_HIGH], 16, 16, 64, ret->zmm[0] + 16);
	xstate_copy(state, offsets[ZMM_HIGH], 16, 32, 64, ret->zmm[0] + 32);
	xstate_copy(state, offsets[ZMM_MORE], 16, 64, 64, ret->zmm[16]);
	xstate_copy(state, offsets[MASKS], 8, 8, 8, ret->k);
	return true;
}
