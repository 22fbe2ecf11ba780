#include "insn/pt/counter.h"

#define RETURN_STACK_SIZE 64
#define NO_BITS (1ULL << 63)
#define NODE_LIMIT (1u << 19)
#define MTC_OPCODE 0x59
#define TIP_OPCODE 0x0d

struct count {
	struct pt_graph *graph;
	struct pt_blocks *blocks;
	const struct pt_space *space;
	uint64_t weight; /* 1, or -1 to take back a walk that failed. */
	struct pt_packet_decoder *libipt;
	const unsigned char *begin, *next, *end;
	uint64_t last_ip;
	uint64_t bits;	      /* Branches not yet taken, from the top, and then a 1. */
	struct pt_node *node; /* The next to run; NULL while tracing is off. */
	const struct insn_function *leaves; /* Of the one before. */
	bool in_psb;
	struct pt_node *calls[RETURN_STACK_SIZE];
	unsigned call_top, call_count;
};

enum packet {
	PACKET_BITS,
	PACKET_TIP,
	PACKET_OTHER,
};

static inline uint64_t read_tip(struct count *count, enum pt_ip_compression kind, unsigned size)
{
	struct pt_packet_ip packet = { kind, 0 };
	memcpy(&packet.ip, count->next + 1, sizeof(packet.ip));
	packet.ip &= UINT64_MAX >> (64 - 8 * size);
	count->next += 1 + size;
	return count->last_ip = ip_expand(count->last_ip, &packet);
}

/* Reads the few kinds of packet that make up nearly all of a trace. */
static inline enum packet read_common(struct count *count)
{
	static const uint8_t ip_sizes[8] = { 0, 2, 4, 6, 6, 0, 8, 0 };
	while (count->end - count->next > (ptrdiff_t)sizeof(uint64_t)) {
		unsigned byte = *count->next;
		if (!(byte & 1) && byte > 2) {
			count->next++;
			count->bits = ((uint64_t)byte | 1) << __builtin_clzll(byte) << 1;
			return PACKET_BITS;
		}
		if ((byte & 0x1f) == TIP_OPCODE && ip_sizes[byte >> 5]) {
			read_tip(count, byte >> 5, ip_sizes[byte >> 5]);
			return PACKET_TIP;
		}
		if (byte == MTC_OPCODE)
			count->next += 2;
		else if (!byte || (byte & 7) == 3) /* A PAD, or a CYC of one byte. */
			count->next++;
		else
			break;
	}
	return PACKET_OTHER;
}

static bool read_other(struct count *count, struct pt_packet *packet)
{
	if (pt_pkt_sync_set(count->libipt, (uint64_t)(count->next - count->begin)) < 0 ||
	    pt_pkt_next(count->libipt, packet, sizeof(*packet)) < 0)
		return false;
	count->next += packet->size;
	if (packet->type == ppt_fup || packet->type == ppt_tip || packet->type == ppt_tip_pge ||
	    packet->type == ppt_tip_pgd)
		count->last_ip = ip_expand(count->last_ip, &packet->payload.ip);
	return true;
}

static bool is_only_status(const struct pt_packet *packet)
{
	const struct pt_packet_mode *mode = &packet->payload.mode;
	if (packet->type == ppt_mode)
		return mode->leaf == pt_mol_exec ? pt_get_exec_mode(&mode->bits.exec) == ptem_64bit
						 : !mode->bits.tsx.intx && !mode->bits.tsx.abrt;
	return packet->type == ppt_pad || packet->type == ppt_mtc || packet->type == ppt_cyc ||
	       packet->type == ppt_tsc || packet->type == ppt_tma || packet->type == ppt_cbr ||
	       packet->type == ppt_pip || packet->type == ppt_vmcs;
}

static struct pt_node *node_at(struct count *count, uint64_t ip)
{
	return pt_graph_node(count->graph, count->blocks, count->space, ip);
}

static struct pt_node *link_next(struct count *count, struct pt_node *node, bool taken)
{
	const struct insn *last = &node->block->insns[node->block->count - 1];
	bool jumps = taken && last->target;
	return node->next[taken] = node_at(count, jumps ? last->target : last->ip + last->size);
}

static inline struct pt_node *next_node(struct count *count, struct pt_node *node, bool taken)
{
	return node->next[taken] ?: link_next(count, node, taken);
}

static inline bool is_called(const struct count *count, const struct pt_node *node)
{
	return node->enters && node->enters != count->leaves;
}

static inline void run_node(struct count *count, struct pt_node *node)
{
	node->times += count->weight;
	if (is_called(count, node))
		node->calls += count->weight;
	count->leaves = node->leaves;
	if (node->exit == EXIT_DIRECT_CALL || node->exit == EXIT_INDIRECT_CALL) {
		count->calls[count->call_top++ % RETURN_STACK_SIZE] = node;
		count->call_count += count->call_count < RETURN_STACK_SIZE;
	}
}

static inline bool is_direct(const struct pt_node *node)
{
	return node->exit == EXIT_DIRECT || node->exit == EXIT_DIRECT_CALL;
}

/* Runs up to and through the next node that needs the trace, and returns it. */
static inline struct pt_node *run_to_decision(struct count *count)
{
	struct pt_node *node = count->node;
	for (unsigned blind = 0; node && blind < BLIND_BLOCK_LIMIT; blind++) {
		run_node(count, node);
		if (!is_direct(node))
			return node;
		node = next_node(count, node, true);
	}
	return NULL;
}

static inline bool go_indirect(struct count *count, struct pt_node *node)
{
	if (!node || node->exit == EXIT_BRANCH || node->exit == EXIT_FAR)
		return false;
	if (!node->next[true] || node->next[true]->ip != count->last_ip)
		node->next[true] = node_at(count, count->last_ip);
	return (count->node = node->next[true]);
}

static inline bool take_bits(struct count *count)
{
	while (count->bits != NO_BITS) {
		struct pt_node *node = run_to_decision(count);
		bool taken = count->bits >> 63;
		if (!node)
			return false;
		if (node->exit == EXIT_BRANCH) {
			count->node = next_node(count, node, taken);
		} else if (node->exit == EXIT_RETURN) {
			if (!taken || !count->call_count--)
				return false;
			node = count->calls[--count->call_top % RETURN_STACK_SIZE];
			count->node = next_node(count, node, false);
		} else {
			/* The CPU may hold a TIP back until the bits around it fill a packet. */
			if (read_common(count) != PACKET_TIP || !go_indirect(count, node))
				return false;
			continue;
		}
		count->bits <<= 1;
	}
	return count->node;
}

/* Runs up to an address that no packet is needed to reach. */
static bool run_to(struct count *count, uint64_t ip)
{
	for (unsigned blind = 0; count->node && blind < BLIND_BLOCK_LIMIT; blind++) {
		struct pt_node *node = count->node;
		if (node->ip == ip)
			return true;
		for (uint32_t i = 1; i < node->block->count; i++) {
			if (node->block->insns[i].ip != ip)
				continue;
			insn_stream_count(count->blocks->stream, node->block, i, count->weight,
					  is_called(count, node) ? count->weight : 0);
			count->leaves = node->block->insns[i - 1].function;
			return (count->node = node_at(count, ip));
		}
		if (!is_direct(node))
			return false;
		run_node(count, node);
		count->node = next_node(count, node, true);
	}
	return false;
}

static bool suspend_at(struct count *count, uint64_t ip)
{
	if (!run_to(count, ip))
		return false;
	pt_node_suspend(take_ptr(count->node), count->leaves, count->weight);
	return true;
}

/* An interrupt, if the FUP is followed by the end of tracing. */
static bool take_fup(struct count *count)
{
	if (!suspend_at(count, count->last_ip))
		return false;
	struct pt_packet packet;
	while (read_other(count, &packet))
		if (!is_only_status(&packet))
			return packet.type == ppt_tip_pgd;
	return false;
}

static bool take_other(struct count *count, const struct pt_packet *packet)
{
	bool has_ip = packet->payload.ip.ipc != pt_ipc_suppressed;
	switch (packet->type) {
	case ppt_psb:
		count->last_ip = 0;
		return count->in_psb = true;
	case ppt_psbend:
		count->in_psb = false;
		return true;
	case ppt_tnt_8:
	case ppt_tnt_64:
		count->bits = (packet->payload.tnt.payload << 1 | 1)
			      << (63 - packet->payload.tnt.bit_size);
		return take_bits(count);
	case ppt_tip:
		return has_ip && go_indirect(count, run_to_decision(count));
	case ppt_fup:
		return has_ip && (count->in_psb || take_fup(count));
	case ppt_tip_pgd: {
		const struct pt_node *node = run_to_decision(count);
		count->node = NULL;
		return !has_ip && node && node->exit == EXIT_FAR;
	}
	case ppt_tip_pge:
		count->leaves = NULL;
		return has_ip && !count->node && (count->node = node_at(count, count->last_ip));
	default:
		return is_only_status(packet);
	}
}

static bool walk(struct count *count, const struct pt_job *job)
{
	if (job->ip && !(count->node = node_at(count, job->ip)))
		return false;
	for (bool going = true; count->next < count->end;) {
		struct pt_packet packet;
		enum packet kind = read_common(count);
		if (kind == PACKET_BITS)
			going = take_bits(count);
		else if (kind == PACKET_TIP)
			going = go_indirect(count, run_to_decision(count));
		else
			going = read_other(count, &packet) && take_other(count, &packet);
		if (!going)
			return false;
	}
	return !count->node || suspend_at(count, job->next_ip);
}

bool pt_count_job(struct pt_graph *graph, struct pt_blocks *blocks, const struct pt_job *job,
		  struct bytes trace)
{
	const struct pt_space *space = pt_sideband_sole_space(blocks->sideband, job->cpu, job->tid,
							      job->time, job->end_time);
	scoped(pt_pkt_free_decoder_pointee) struct pt_packet_decoder *libipt = packets_open(trace);
	if (!space || !libipt)
		return false;
	if (graph->node_count > NODE_LIMIT)
		pt_graph_flush(graph, blocks->stream);
	for (int64_t weight = 1; weight >= -1; weight -= 2) {
		struct count count = {
			.graph = graph,
			.blocks = blocks,
			.space = space,
			.weight = (uint64_t)weight,
			.libipt = libipt,
			.begin = trace.data,
			.next = trace.data,
			.end = trace.data + trace.size,
		};
		if (walk(&count, job))
			return true;
	}
	return false;
}
