/* PT's packets, and the places among them from which decoding can start. */
#pragma once

#include <intel-pt.h>

#include "base/bytes.h"
#include "base/util.h"
#include "insn/pt/psb.h"

/* A decoder at the first byte, or NULL. */
struct pt_packet_decoder *packets_open(struct bytes trace);
DEFINE_GUARD(struct pt_packet_decoder, pt_pkt_free_decoder)

/* An IP packet holds only the low bytes that differ from the last one's. */
static inline uint64_t ip_expand(uint64_t last, const struct pt_packet_ip *packet)
{
	switch (packet->ipc) {
	case pt_ipc_update_16:
		return (last & ~0xffffULL) | packet->ip;
	case pt_ipc_update_32:
		return (last & ~0xffffffffULL) | packet->ip;
	case pt_ipc_update_48:
		return (last & ~0xffffffffffffULL) | packet->ip;
	case pt_ipc_sext_48:
		return (uint64_t)((int64_t)(packet->ip << 16) >> 16);
	case pt_ipc_full:
		return packet->ip;
	default:
		return last;
	}
}

/* What psb_forge() may overwrite before the trace's first byte. */
#define PSB_FORGE_ROOM 64

/*
 * libipt resumes only at a PSB, which can be 16 KiB away. This finds the first packet at or after
 * `from` that holds an address, and writes an equivalent PSB over it and what precedes it. trace
 * starts with a PSB, and tsc is the time at `from`. Returns the new PSB, or the next real one if
 * that comes first, or NULL.
 */
unsigned char *psb_forge(unsigned char *trace, size_t size, size_t from, uint64_t tsc);
