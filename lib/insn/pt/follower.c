#include "insn/pt/follower.h"

#include "insn/pt/clock.h"

#define RETURN_STACK_SIZE 64
#define NO_BITS (1ULL << 63)
#define NODE_LIMIT (1u << 19)
#define MTC_OPCODE 0x59
#define TIP_OPCODE 0x0d

struct walk {
	struct pt_graph *graph;
	struct pt_blocks *blocks;
	const struct pt_space *space;
	uint64_t weight;		   /* 1, or -1 to take back a walk that failed. */
	struct pt_runs *runs;		   /* NULL when counting. */
	struct insn_step *step, *step_end; /* The room in the output. */
	struct packet_clock clock;
	bool time_is_due; /* The clock has moved, and the runs do not know yet. */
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
	PACKET_FAILED,
};

/*
 * A timing packet was written somewhere on the way from `step` to the next branch that needs the
 * trace. Returns the step with the middle instruction of that way, which so is charged the time.
 */
static const struct insn_step *step_of_timing(const struct insn_step *step,
					      const struct insn_step *end)
{
	uint64_t instructions = 0;
	for (const struct insn_step *next = step; next < end; next++) {
		const struct insn *last = &next->block->insns[next->count - 1];
		instructions += next->count;
		if (last->flow == INSN_BRANCH || (last->flow != INSN_PLAIN && !last->target))
			break;
	}
	for (uint64_t before = instructions / 2; before >= step->count; step++)
		before -= step->count;
	return step;
}

static void time_apply(struct walk *walk)
{
	if (walk->time_is_due)
		pt_runs_set_time(walk->runs, walk->clock.tsc);
	walk->time_is_due = false;
}

/* Hands the steps so far to the runs, as is due before any change to those or to the clock. */
static bool steps_claim(struct walk *walk)
{
	struct pt_output *output = walk->runs->output;
	const struct insn_step *first = output->steps.items + walk->runs->claimed;
	if (walk->time_is_due && first < walk->step) {
		output->steps.count =
			(size_t)(step_of_timing(first, walk->step) + 1 - output->steps.items);
		if (!pt_runs_claim(walk->runs))
			return false;
		time_apply(walk);
	}
	output->steps.count = (size_t)(walk->step - output->steps.items);
	return pt_runs_claim(walk->runs);
}

static bool steps_grow(struct walk *walk, size_t count)
{
	struct pt_output *output = walk->runs->output;
	if (count > STEP_LIMIT || !vec_reserve(&output->steps, count))
		return false;
	walk->step = output->steps.items + output->steps.count;
	walk->step_end = output->steps.items + count;
	return true;
}

static inline bool step_add(struct walk *walk, const struct insn_block *block, uint32_t count)
{
	if (unlikely(walk->step == walk->step_end) &&
	    !(steps_claim(walk) && steps_grow(walk, 2 * (size_t)walk->runs->claimed)))
		return false;
	*walk->step++ = (struct insn_step){ block, count, 0 };
	return true;
}

static bool take_mtc(struct walk *walk, uint8_t bits)
{
	if (!steps_claim(walk))
		return false;
	packet_clock_take_mtc(&walk->clock, &walk->runs->sideband->config, bits);
	return walk->time_is_due = true;
}

static bool take_timing(struct walk *walk, const struct pt_packet *packet)
{
	switch (packet->type) {
	case ppt_tsc:
		if (!steps_claim(walk))
			return false;
		packet_clock_take_tsc(&walk->clock, packet->payload.tsc.tsc);
		return walk->time_is_due = true;
	case ppt_tma:
		packet_clock_take_tma(&walk->clock, packet->payload.tma);
		return true;
	case ppt_mtc:
		return take_mtc(walk, packet->payload.mtc.ctc);
	default:
		return packet->type != ppt_cyc;
	}
}

static inline uint64_t read_tip(struct walk *walk, enum pt_ip_compression kind, unsigned size)
{
	struct pt_packet_ip packet = { kind, 0 };
	memcpy(&packet.ip, walk->next + 1, sizeof(packet.ip));
	packet.ip &= UINT64_MAX >> (64 - 8 * size);
	walk->next += 1 + size;
	return walk->last_ip = ip_expand(walk->last_ip, &packet);
}

/* Reads the few kinds of packet that make up nearly all of a trace. */
static inline enum packet read_common(struct walk *walk)
{
	static const uint8_t ip_sizes[8] = { 0, 2, 4, 6, 6, 0, 8, 0 };
	while (walk->end - walk->next > (ptrdiff_t)sizeof(uint64_t)) {
		unsigned byte = *walk->next;
		if (!(byte & 1) && byte > 2) {
			walk->next++;
			walk->bits = ((uint64_t)byte | 1) << __builtin_clzll(byte) << 1;
			return PACKET_BITS;
		}
		if ((byte & 0x1f) == TIP_OPCODE && ip_sizes[byte >> 5]) {
			read_tip(walk, byte >> 5, ip_sizes[byte >> 5]);
			return PACKET_TIP;
		}
		if (byte == MTC_OPCODE) {
			if (walk->runs && !take_mtc(walk, walk->next[1]))
				return PACKET_FAILED;
			walk->next += 2;
		} else if (!byte || ((byte & 7) == 3 && !walk->runs)) {
			walk->next++; /* A PAD, or a CYC of one byte. */
		} else {
			break;
		}
	}
	return PACKET_OTHER;
}

static bool read_other(struct walk *walk, struct pt_packet *packet)
{
	if (pt_pkt_sync_set(walk->libipt, (uint64_t)(walk->next - walk->begin)) < 0 ||
	    pt_pkt_next(walk->libipt, packet, sizeof(*packet)) < 0)
		return false;
	walk->next += packet->size;
	if (packet->type == ppt_fup || packet->type == ppt_tip || packet->type == ppt_tip_pge ||
	    packet->type == ppt_tip_pgd)
		walk->last_ip = ip_expand(walk->last_ip, &packet->payload.ip);
	return !walk->runs || take_timing(walk, packet);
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

static struct pt_node *node_at(struct walk *walk, uint64_t ip)
{
	return pt_graph_node(walk->graph, walk->blocks, walk->space, ip);
}

static struct pt_node *link_next(struct walk *walk, struct pt_node *node, bool taken)
{
	const struct insn *last = &node->block->insns[node->block->count - 1];
	bool jumps = taken && last->target;
	return node->next[taken] = node_at(walk, jumps ? last->target : last->ip + last->size);
}

static inline struct pt_node *next_node(struct walk *walk, struct pt_node *node, bool taken)
{
	return node->next[taken] ?: link_next(walk, node, taken);
}

static inline bool is_called(const struct walk *walk, const struct pt_node *node)
{
	return node->enters && node->enters != walk->leaves;
}

static inline bool run_node(struct walk *walk, struct pt_node *node)
{
	if (walk->runs) {
		if (!step_add(walk, node->block, node->insn_count))
			return false;
	} else {
		node->times += walk->weight;
		if (is_called(walk, node))
			node->calls += walk->weight;
		walk->leaves = node->leaves;
	}
	if (node->exit == EXIT_DIRECT_CALL || node->exit == EXIT_INDIRECT_CALL) {
		walk->calls[walk->call_top++ % RETURN_STACK_SIZE] = node;
		walk->call_count += walk->call_count < RETURN_STACK_SIZE;
	}
	return true;
}

/* Runs the first instructions of a node. */
static bool run_part(struct walk *walk, struct pt_node *node, uint32_t count)
{
	if (walk->runs)
		return step_add(walk, node->block, count);
	insn_stream_count(walk->blocks->stream, node->block, count, walk->weight,
			  is_called(walk, node) ? walk->weight : 0);
	walk->leaves = node->block->insns[count - 1].function;
	return true;
}

static inline bool is_direct(const struct pt_node *node)
{
	return node->exit == EXIT_DIRECT || node->exit == EXIT_DIRECT_CALL;
}

/* Runs up to and through the next node that needs the trace, and returns it. */
static inline __attribute__((always_inline)) struct pt_node *run_to_decision(struct walk *walk)
{
	struct pt_node *node = walk->node;
	for (unsigned blind = 0; node && blind < BLIND_BLOCK_LIMIT; blind++) {
		if (!run_node(walk, node))
			return NULL;
		if (!is_direct(node))
			return node;
		node = next_node(walk, node, true);
	}
	return NULL;
}

static inline bool go_indirect(struct walk *walk, struct pt_node *node)
{
	if (!node || node->exit == EXIT_BRANCH || node->exit == EXIT_FAR)
		return false;
	if (!node->next[true] || node->next[true]->ip != walk->last_ip)
		node->next[true] = node_at(walk, walk->last_ip);
	return (walk->node = node->next[true]);
}

static inline bool take_bits(struct walk *walk)
{
	while (walk->bits != NO_BITS) {
		struct pt_node *node = run_to_decision(walk);
		bool taken = walk->bits >> 63;
		if (!node)
			return false;
		if (node->exit == EXIT_BRANCH) {
			walk->node = next_node(walk, node, taken);
		} else if (node->exit == EXIT_RETURN) {
			if (!taken || !walk->call_count--)
				return false;
			node = walk->calls[--walk->call_top % RETURN_STACK_SIZE];
			walk->node = next_node(walk, node, false);
		} else {
			/* The CPU may hold a TIP back until the bits around it fill a packet. */
			if (read_common(walk) != PACKET_TIP || !go_indirect(walk, node))
				return false;
			continue;
		}
		walk->bits <<= 1;
	}
	return walk->node;
}

/* Runs up to an address that no packet is needed to reach. */
static bool run_to(struct walk *walk, uint64_t ip)
{
	for (unsigned blind = 0; walk->node && blind < BLIND_BLOCK_LIMIT; blind++) {
		struct pt_node *node = walk->node;
		if (node->ip == ip)
			return true;
		for (uint32_t i = 1; i < node->block->count; i++)
			if (node->block->insns[i].ip == ip)
				return run_part(walk, node, i) && (walk->node = node_at(walk, ip));
		if (!is_direct(node) || !run_node(walk, node))
			return false;
		walk->node = next_node(walk, node, true);
	}
	return false;
}

static bool suspend_at(struct walk *walk, uint64_t ip)
{
	if (!run_to(walk, ip))
		return false;
	struct pt_node *node = take_ptr(walk->node);
	if (walk->runs)
		return steps_claim(walk);
	pt_node_suspend(node, walk->leaves, walk->weight);
	return true;
}

/* An interrupt, if the FUP is followed by the end of tracing. */
static bool take_fup(struct walk *walk)
{
	if (!suspend_at(walk, walk->last_ip))
		return false;
	if (walk->runs)
		pt_runs_suspend(walk->runs, walk->last_ip, INSN_DIVERTED);
	struct pt_packet packet;
	while (read_other(walk, &packet))
		if (!is_only_status(&packet))
			return packet.type == ppt_tip_pgd;
	return false;
}

static bool take_disable(struct walk *walk)
{
	const struct pt_node *node = run_to_decision(walk);
	walk->node = NULL;
	if (!node || node->exit != EXIT_FAR || (walk->runs && !steps_claim(walk)))
		return false;
	if (walk->runs)
		pt_runs_disable(walk->runs, &node->block->insns[node->insn_count - 1]);
	return true;
}

static bool take_enable(struct walk *walk)
{
	walk->leaves = NULL;
	if (walk->runs) {
		time_apply(walk);
		pt_runs_resume(walk->runs, walk->last_ip);
	}
	return !walk->node && (!walk->runs || walk->runs->space == walk->space) &&
	       (walk->node = node_at(walk, walk->last_ip));
}

static bool take_other(struct walk *walk, const struct pt_packet *packet)
{
	bool has_ip = packet->payload.ip.ipc != pt_ipc_suppressed;
	switch (packet->type) {
	case ppt_psb:
		walk->last_ip = 0;
		return walk->in_psb = true;
	case ppt_psbend:
		walk->in_psb = false;
		return true;
	case ppt_tnt_8:
	case ppt_tnt_64:
		walk->bits = (packet->payload.tnt.payload << 1 | 1)
			     << (63 - packet->payload.tnt.bit_size);
		return take_bits(walk);
	case ppt_tip:
		return has_ip && go_indirect(walk, run_to_decision(walk));
	case ppt_fup:
		return has_ip && (walk->in_psb || take_fup(walk));
	case ppt_tip_pgd:
		return !has_ip && take_disable(walk);
	case ppt_tip_pge:
		return has_ip && take_enable(walk);
	default:
		return is_only_status(packet);
	}
}

static bool walk_job(struct walk *walk, const struct pt_job *job)
{
	if (job->ip && !(walk->node = node_at(walk, job->ip)))
		return false;
	for (bool going = true; walk->next < walk->end;) {
		struct pt_packet packet;
		enum packet kind = read_common(walk);
		if (kind == PACKET_BITS)
			going = take_bits(walk);
		else if (kind == PACKET_TIP)
			going = go_indirect(walk, run_to_decision(walk));
		else
			going = kind == PACKET_OTHER && read_other(walk, &packet) &&
				take_other(walk, &packet);
		if (!going)
			return false;
	}
	return !walk->node || suspend_at(walk, job->next_ip);
}

/* Sets up what both kinds of walk need, but for libipt. False if the job is not for them. */
static bool walk_init(struct walk *walk, struct pt_graph *graph, struct pt_blocks *blocks,
		      const struct pt_job *job, struct bytes trace)
{
	if (graph->node_count > NODE_LIMIT)
		pt_graph_flush(graph, blocks->stream);
	*walk = (struct walk){
		.graph = graph,
		.blocks = blocks,
		.space = pt_sideband_sole_space(blocks->sideband, job->cpu, job->tid, job->time,
						job->end_time),
		.begin = trace.data,
		.next = trace.data,
		.end = trace.data + trace.size,
	};
	return walk->space;
}

bool pt_count_job(struct pt_graph *graph, struct pt_blocks *blocks, const struct pt_job *job,
		  struct bytes trace)
{
	scoped(pt_pkt_free_decoder_pointee) struct pt_packet_decoder *libipt = packets_open(trace);
	struct walk start;
	if (!libipt || !walk_init(&start, graph, blocks, job, trace))
		return false;
	start.libipt = libipt;
	for (int64_t weight = 1; weight >= -1; weight -= 2) {
		struct walk walk = start;
		walk.weight = (uint64_t)weight;
		if (walk_job(&walk, job))
			return true;
	}
	return false;
}

bool pt_list_job(struct pt_graph *graph, struct pt_blocks *blocks, const struct pt_job *job,
		 struct bytes trace, struct pt_output *output)
{
	const struct event_pt_config *config = &blocks->sideband->config;
	/* In the kernel, and in a sample, the thread can change while tracing stays on. */
	if (config->flags & PT_KERNEL || job->own_since || mtc_shift(config) > MTC_SHIFT_LIMIT)
		return false;
	scoped(pt_pkt_free_decoder_pointee) struct pt_packet_decoder *libipt = packets_open(trace);
	struct pt_runs runs;
	struct walk walk;
	if (!libipt || !walk_init(&walk, graph, blocks, job, trace) ||
	    !pt_runs_begin(&runs, blocks->sideband, job, output))
		return false;
	walk.libipt = libipt;
	walk.runs = &runs;
	pt_runs_find_context(&runs);
	return steps_grow(&walk, 2 * trace.size + 1) && walk_job(&walk, job);
}
