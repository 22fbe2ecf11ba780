#include "insn/pt/packets.h"

#define PSB_BYTES "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSB_SIZE 16
#define PSB_HEADER_LIMIT 1024 /* With padding, real ones have under 100 bytes. */

DEFINE_GUARD(struct pt_encoder, pt_free_encoder)

static struct pt_config config_of(const unsigned char *data, size_t size)
{
	return (struct pt_config){ .size = sizeof(struct pt_config),
				   .begin = (uint8_t *)data,
				   .end = (uint8_t *)data + size };
}

struct pt_packet_decoder *packets_open(struct bytes trace)
{
	struct pt_config config = config_of(trace.data, trace.size);
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	if (decoder)
		pt_pkt_sync_set(decoder, 0);
	return decoder;
}

/* 0, or libipt's error: -pte_eos if more bytes are needed. */
static int parse_header(struct bytes header, struct psb *psb)
{
	scoped(pt_pkt_free_decoder_pointee) struct pt_packet_decoder *decoder =
		packets_open((struct bytes){ header.data, MIN(header.size, PSB_HEADER_LIMIT) });
	for (;;) {
		struct pt_packet packet;
		int status = pt_pkt_next(decoder, &packet, sizeof(packet));
		if (status < 0)
			return header.size > PSB_HEADER_LIMIT ? -pte_bad_packet : status;
		if (packet.type == ppt_psbend || packet.type == ppt_ovf)
			return 0;
		if (packet.type == ppt_tsc)
			psb->tsc = packet.payload.tsc.tsc;
		else if (packet.type == ppt_fup)
			psb->ip = ip_expand(0, &packet.payload.ip);
	}
}

bool psb_find(struct bytes trace, size_t from, struct psb *ret)
{
	const unsigned char *found;
	while (from < trace.size &&
	       (found = memmem(trace.data + from, trace.size - from, PSB_BYTES, PSB_SIZE))) {
		const unsigned char *end = trace.data + trace.size;
		/* The previous packet can end in the same two bytes. */
		while (end - found >= PSB_SIZE + 2 && !memcmp(found + PSB_SIZE, PSB_BYTES, 2))
			found += 2;
		*ret = (struct psb){ .offset = (size_t)(found - trace.data) };
		int status = parse_header((struct bytes){ found, (size_t)(end - found) }, ret);
		if (!status || status == -pte_eos)
			return !status;
		from = ret->offset + PSB_SIZE;
	}
	*ret = (struct psb){ .offset = MAX(from, trace.size - MIN(trace.size, PSB_SIZE)) };
	return false;
}

/* A packet with an address, after which decoding can go on. */
struct resumption {
	size_t end;
	enum pt_packet_type type;
	uint64_t ip, tsc;
};

/* Writes a PSB that ends where the packet does, and that leaves a decoder as the packet would. */
static unsigned char *write_before(unsigned char *trace, const struct resumption *at,
				   struct pt_packet mode)
{
	unsigned char forged[PSB_FORGE_ROOM] = { 0 };
	struct pt_config config = config_of(forged, sizeof(forged));
	scoped(pt_free_encoder_pointee) struct pt_encoder *encoder = pt_alloc_encoder(&config);
	bool enables = at->type == ppt_tip_pge;
	struct pt_packet packet = { .type = enables ? ppt_tip_pge : ppt_fup,
				    .payload.ip = { pt_ipc_full, at->ip } };
	pt_enc_next(encoder, &(struct pt_packet){ .type = ppt_psb });
	if (at->tsc)
		pt_enc_next(encoder,
			    &(struct pt_packet){ .type = ppt_tsc, .payload.tsc = { at->tsc } });
	if (enables)
		pt_enc_next(encoder, &(struct pt_packet){ .type = ppt_psbend });
	pt_enc_next(encoder, &mode);
	pt_enc_next(encoder, &packet);
	if (!enables)
		pt_enc_next(encoder, &(struct pt_packet){ .type = ppt_psbend });
	if (at->type == ppt_tip_pgd) {
		pt_enc_next(encoder, &packet);
		pt_enc_next(encoder, &(struct pt_packet){ .type = ppt_tip_pgd });
	}
	uint64_t size;
	return pt_enc_get_offset(encoder, &size) < 0 ? NULL
						     : memcpy(trace + at->end - size, forged, size);
}

unsigned char *psb_forge(unsigned char *trace, size_t size, size_t from, uint64_t tsc)
{
	scoped(pt_pkt_free_decoder_pointee) struct pt_packet_decoder *decoder =
		packets_open((struct bytes){ trace, size });
	struct pt_packet packet, mode = { .type = ppt_mode, .payload.mode.bits.exec.csl = 1 };
	struct resumption pause = { 0 };
	bool has_branched = false; /* Until then a TIP.PGD may be a forged one. */
	uint64_t ip = 0;
	size_t offset = 0;
	for (; pt_pkt_next(decoder, &packet, sizeof(packet)) >= 0; offset += packet.size) {
		bool ahead = offset && offset >= from;
		if (packet.type == ppt_psb && ahead)
			return trace + offset;
		if (packet.type == ppt_psb || packet.type == ppt_ovf)
			ip = pause.end = 0;
		/* libipt reads further ahead than the time that it tells. */
		else if (packet.type == ppt_tsc)
			tsc = MAX(tsc, packet.payload.tsc.tsc);
		else if (packet.type == ppt_mode && packet.payload.mode.leaf == pt_mol_exec)
			mode = packet;
		bool arrives = packet.type == ppt_tip || packet.type == ppt_tip_pge;
		has_branched |= arrives || packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64;
		if (!arrives && packet.type != ppt_fup && packet.type != ppt_tip_pgd)
			continue;
		ip = ip_expand(ip, &packet.payload.ip);
		struct resumption here = { offset + packet.size, packet.type, ip, tsc };
		/* Going on from where tracing paused lets libipt read how long the pause was. */
		if (arrives && ahead && packet.payload.ip.ipc != pt_ipc_suppressed)
			return write_before(trace, pause.end ? &pause : &here, mode);
		pause = packet.type == ppt_tip_pgd && has_branched ? here
								   : (struct resumption){ 0 };
	}
	struct psb psb;
	bool found = psb_find((struct bytes){ trace, size }, MAX(offset, 1), &psb);
	return found ? trace + psb.offset : NULL;
}
