/* The processor, as the hook of --call sees it. */
#pragma once

#include <linux/types.h>

/* The stack as call_entry.S and the trampoline have left it. It ends at the program's own. */
struct call_registers {
	__u64 rsi, rdx, rcx, r8, r9, r10, r11, flags, rax;
	__u64 trampoline, rdi;
	__u8 red_zone[128];
};

static inline void call_arguments(const struct call_registers *saved, __u64 args[6])
{
	args[0] = saved->rdi;
	args[1] = saved->rsi;
	args[2] = saved->rdx;
	args[3] = saved->rcx;
	args[4] = saved->r8;
	args[5] = saved->r9;
}

static inline __u64 call_result(const struct call_registers *saved)
{
	return saved->rax;
}

/* Unlike a load through it, this works before the C library has set it, and gives 0 then. */
static inline __u64 thread_pointer_or_zero(void)
{
	__u64 pointer;
	__asm__ volatile("rdfsbase %0" : "=r"(pointer));
	return pointer;
}

/* The kernel keeps the CPU's number in the low 12 bits of what comes with the time. */
static inline __u64 ticks_and_cpu(__u16 *cpu)
{
	unsigned extra;
	__u64 ticks = __builtin_ia32_rdtscp(&extra);
	*cpu = extra & 0xfff;
	return ticks;
}

/* The same, but it does not wait for the program's earlier instructions. Needs rdpid. */
static inline __u64 ticks_and_cpu_quickly(__u16 *cpu)
{
	__u64 extra;
	__asm__ volatile("rdpid %0" : "=r"(extra));
	*cpu = extra & 0xfff;
	return __builtin_ia32_rdtsc();
}

static inline void prefetch_for_write(const void *address)
{
	__asm__("prefetchw %0" : : "m"(*(const char *)address));
}
