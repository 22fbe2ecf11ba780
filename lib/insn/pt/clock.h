/*
 * The TSC as a stream's timing packets give it. A TSC packet has its value, the TMA after it ties
 * that to the crystal clock, and each MTC has eight bits of the crystal's count.
 */
#pragma once

#include <intel-pt.h>

#include "format/event.h"

/* With a longer period, an MTC has bits that a TMA lacks. */
#define MTC_SHIFT_LIMIT 8

/* A zeroed one knows no time. */
struct packet_clock {
	uint64_t tsc;
	bool is_tied;
	uint64_t tied_tsc, ticks; /* At a tick of the crystal, and the ticks since. */
	uint32_t crystal;
};

static inline unsigned mtc_shift(const struct event_pt_config *config)
{
	return config->config >> PT_CONFIG_MTC_PERIOD & 0xf;
}

static inline void packet_clock_take_tsc(struct packet_clock *clock, uint64_t tsc)
{
	*clock = (struct packet_clock){ .tsc = tsc };
}

static inline void packet_clock_take_tma(struct packet_clock *clock, struct pt_packet_tma tma)
{
	if (clock->tsc && !clock->is_tied)
		*clock = (struct packet_clock){ clock->tsc, true, clock->tsc - tma.fc, 0, tma.ctc };
}

static inline void packet_clock_take_mtc(struct packet_clock *clock,
					 const struct event_pt_config *config, uint8_t bits)
{
	if (!clock->is_tied || !config->cpuid_15_eax || !config->cpuid_15_ebx)
		return;
	uint32_t crystal = (uint32_t)bits << mtc_shift(config);
	clock->ticks += (crystal - clock->crystal) & ((0x100u << mtc_shift(config)) - 1);
	clock->crystal = crystal;
	clock->tsc = clock->tied_tsc + clock->ticks * config->cpuid_15_ebx / config->cpuid_15_eax;
}
