/* What recording Intel PT needs to know of the processor. */
#pragma once

#include <asm/perf_regs.h>
#include <cpuid.h>

#include "base/cursor.h"
#include "wire/stack_records.h"

/* Every register but ds, es, fs and gs, which a 64-bit kernel refuses. */
#define SAMPLED_REGISTERS (((1ULL << PERF_REG_X86_64_MAX) - 1) & ~(0xfULL << PERF_REG_X86_DS))
#define SAVED_REGISTER_COUNT 21

/* From perf's order to that of struct pt_regs. Gives the stack pointer. */
static inline uint64_t sampled_registers_read(struct bytes sampled,
					      __u64 saved[SAVED_REGISTER_COUNT])
{
	static const uint8_t places[] = { 10, 5,  11, 12, 13, 14, 4, 19, 16, 18,
					  17, 20, 9,  8,  7,  6,  3, 2,	 1,  0 };
	struct cursor cur = cursor_of(sampled);
	for (size_t i = 0; i < sizeof(places); i++)
		saved[places[i]] = cursor_u64(&cur);
	return saved[places[PERF_REG_X86_SP]];
}

/* The decoder works around the errata of each model. */
static inline void cpu_identify(struct event_pt_config *facts)
{
	unsigned version, unused;
	__cpuid(1, version, unused, unused, unused);
	facts->stepping = version & 0xf;
	facts->model = version >> 4 & 0xf;
	facts->family = version >> 8 & 0xf;
	if (facts->family == 6 || facts->family == 15)
		facts->model |= version >> 12 & 0xf0;
	if (facts->family == 15)
		facts->family += version >> 20 & 0xff;
}
