#include "insn/pt/decoder.h"

#include "insn/pt/clock.h"

/* The state of one job. */
struct walk {
	struct pt_decoder *decoder;
	const struct pt_sideband *sideband;
	const struct pt_job *job;
	struct pt_output *output;
	struct pt_block_decoder *libipt;
	struct pt_runs runs;
	const struct pt_context *context; /* Whose image libipt has. */
	const struct pt_space *space;
	bool lost;    /* Nothing has been decoded since the last error. */
	bool foreign; /* The output so far is from before the job's own_since. */
	const struct insn_block *last;
	const struct insn_function *leaves; /* Of `last`. */
};

/* Gives libipt the code of the runs' context. */
static int set_image(struct walk *walk)
{
	const struct pt_context *context = walk->runs.context;
	const struct pt_space *space = walk->runs.space;
	if (context == walk->context && space == walk->space)
		return 0;
	if (walk->context && context->task.index != walk->context->task.index)
		walk->leaves = NULL;
	walk->context = context;
	walk->space = space;
	struct pt_image *image = pt_blocks_image(&walk->decoder->blocks, space);
	return image ? pt_blk_set_image(walk->libipt, image) : -pte_nomem;
}

static int set_context(struct walk *walk)
{
	pt_runs_find_context(&walk->runs);
	return set_image(walk);
}

/* Drops all but the gap that a sample starts with. */
static void drop_foreign(struct walk *walk)
{
	struct pt_output *output = walk->output;
	output->runs.count = 1;
	output->steps.count = 0;
	memset(output->troubles, 0, sizeof(output->troubles));
	walk->last = NULL;
	walk->runs.claimed = 0;
	walk->runs.start = INSN_AFTER_GAP;
	walk->runs.new_run = true;
}

static void check_owner(struct walk *walk, uint64_t tsc)
{
	uint64_t time = pt_sideband_time(walk->sideband, tsc, walk->job->reference);
	bool foreign = time && time < walk->job->own_since;
	if (walk->foreign && !foreign)
		drop_foreign(walk);
	walk->foreign = foreign;
}

static void set_time(struct walk *walk, uint64_t tsc)
{
	if (walk->job->own_since)
		check_owner(walk, tsc);
	pt_runs_set_time(&walk->runs, tsc);
}

static int add_gap(struct walk *walk)
{
	walk->leaves = NULL;
	walk->last = NULL;
	return walk->decoder->counts || pt_runs_add_gap(&walk->runs) ? 0 : -pte_nomem;
}

static void count_suspension(struct walk *walk, uint64_t ip)
{
	struct pt_decoder *decoder = walk->decoder;
	if (decoder->counts)
		pt_node_suspend(pt_graph_node(&decoder->graph, &decoder->blocks, walk->space, ip),
				walk->leaves, 1);
}

static inline int add_step(struct walk *walk, struct known_block *known)
{
	if (walk->decoder->counts) {
		known->times++;
		known->calls += known->enters && known->enters != walk->leaves;
	} else if (!vec_push(&walk->output->steps,
			     (struct insn_step){ known->block, known->block->count, 0 }) ||
		   !pt_runs_claim(&walk->runs)) {
		return -pte_nomem;
	}
	walk->leaves = known->leaves;
	walk->last = known->block;
	walk->lost = false;
	return 0;
}

static bool in_kernel(const struct walk *walk)
{
	return walk->last && (int64_t)walk->last->insns->ip < 0;
}

static int take_event(struct walk *walk, const struct pt_event *event)
{
	if (event->has_tsc)
		set_time(walk, event->tsc);
	switch (event->type) {
	case ptev_enabled:
		walk->leaves = NULL;
		pt_runs_resume(&walk->runs, event->variant.enabled.ip);
		return set_image(walk);
	case ptev_disabled:
		pt_runs_disable(&walk->runs,
				walk->last ? &walk->last->insns[walk->last->count - 1] : NULL);
		return 0;
	case ptev_async_disabled:
		count_suspension(walk, event->variant.async_disabled.at);
		pt_runs_suspend(&walk->runs, event->variant.async_disabled.at, INSN_DIVERTED);
		return 0;
	case ptev_async_branch:
		walk->leaves = NULL;
		pt_runs_divert(&walk->runs);
		return 0;
	case ptev_overflow:
		walk->output->troubles[PT_OVERFLOW]++;
		return set_context(walk) ?: add_gap(walk);
	default:
		/* Only in the kernel can the thread change while tracing stays on. */
		return in_kernel(walk) ? set_context(walk) : 0;
	}
}

static int take_events(struct walk *walk, int status)
{
	while (status >= 0 && status & pts_event_pending) {
		struct pt_event event;
		status = pt_blk_event(walk->libipt, &event, sizeof(event));
		if (status >= 0)
			status = take_event(walk, &event) ?: status;
	}
	return status;
}

/*
 * After its last packet, libipt goes on to the next branch that needs one. The next job starts
 * somewhere on that way. Takes a block of it, and is -pte_eos once there.
 */
static int take_last_block(struct walk *walk, struct pt_block *block, struct known_block *known)
{
	uint32_t count = 0;
	while (count < block->ninsn && known->block->insns[count].ip != walk->job->next_ip)
		count++;
	if (count == block->ninsn)
		return add_step(walk, known);
	if (!count) {
		count_suspension(walk, walk->job->next_ip);
		return -pte_eos;
	}
	block->ninsn = (uint16_t)count;
	block->end_ip = known->block->insns[count - 1].ip;
	known = pt_blocks_find(&walk->decoder->blocks, walk->space, block);
	return (known ? add_step(walk, known) : -pte_nomem) ?: -pte_eos;
}

static bool is_stuck(struct walk *walk, uint64_t *checked_offset)
{
	uint64_t before = *checked_offset;
	pt_blk_get_offset(walk->libipt, checked_offset);
	return *checked_offset == before || walk->output->steps.count > STEP_LIMIT;
}

/* The blocks since the last one that needed a packet. */
struct blind_stretch {
	uint64_t count, marked_ip;
};

/* Whether it has come round, and so can never end. The mark moves at each power of two. */
static bool is_endless(struct blind_stretch *stretch, const struct insn_block *block)
{
	const struct insn *last = &block->insns[block->count - 1];
	if (likely(!last->target || last->flow == INSN_BRANCH)) {
		stretch->count = 0;
		return false;
	}
	if (stretch->count++ && last->ip == stretch->marked_ip)
		return true;
	if (powerof2(stretch->count))
		stretch->marked_ip = last->ip;
	return false;
}

/* Goes on to the first error, which is -pte_eos if all is well. */
static int take_blocks(struct walk *walk, int status)
{
	uint64_t checked_offset = UINT64_MAX;
	struct blind_stretch blind = { 0 };
	for (uint32_t count = 1;; count++) {
		if (unlikely(status & pts_event_pending)) {
			status = take_events(walk, status);
			blind.count = 0;
		}
		if (unlikely(status < 0))
			return status;
		if (unlikely(count % BLIND_BLOCK_LIMIT == 0) && is_stuck(walk, &checked_offset))
			return -pte_bad_query;
		bool past_packets = status & pts_eos;
		struct pt_block block;
		block.ninsn = 0;
		status = pt_blk_next(walk->libipt, &block, sizeof(block));
		if (unlikely(!block.ninsn))
			continue;
		struct known_block *known =
			pt_blocks_find(&walk->decoder->blocks, walk->space, &block);
		if (unlikely(!known))
			return -pte_bad_insn;
		if (unlikely(is_endless(&blind, known->block)))
			return -pte_bad_query;
		int taken = unlikely(past_packets) ? take_last_block(walk, &block, known)
						   : add_step(walk, known);
		if (unlikely(taken))
			return taken;
	}
}

static struct pt_config make_config(const struct walk *walk, unsigned char *begin,
				    unsigned char *end)
{
	const struct event_pt_config *facts = &walk->sideband->config;
	struct pt_config config = {
		.size = sizeof(config),
		.begin = begin,
		.end = end,
		.cpu = { pcv_intel, (uint16_t)facts->family, (uint8_t)facts->model,
			 (uint8_t)facts->stepping },
		.cpuid_0x15_eax = (uint32_t)facts->cpuid_15_eax,
		.cpuid_0x15_ebx = (uint32_t)facts->cpuid_15_ebx,
		.mtc_freq = (uint8_t)mtc_shift(facts),
		.nom_freq = (uint8_t)facts->nonturbo_ratio,
	};
	/* Most CPUs put an address in a PSB before tracing is on, and the cure harms no other. */
	if (pt_cpu_errata(&config.errata, &config.cpu) < 0)
		config.errata.bdm70 = 1;
	config.flags.variant.block.end_on_call = 1;
	config.flags.variant.block.end_on_jump = 1;
	config.flags.variant.block.enable_tick_events =
		!walk->decoder->counts || facts->flags & PT_KERNEL;
	return config;
}

static enum pt_trouble trouble_of(int status)
{
	switch (-status) {
	case pte_nomap:
		return PT_NO_CODE;
	case pte_bad_opc:
	case pte_bad_packet:
		return PT_BAD_PACKET;
	default:
		return PT_MISMATCH;
	}
}

/* Where to go on after an error in the bytes from begin, or NULL. */
static unsigned char *recover(struct walk *walk, unsigned char *begin, unsigned char *end)
{
	uint64_t offset = 0, tsc = 0;
	pt_blk_get_offset(walk->libipt, &offset);
	if (pt_blk_time(walk->libipt, &tsc, NULL, NULL) < 0)
		tsc = 0;
	size_t size = (size_t)(end - begin);
	/* Time stands still until a real PSB, and a whole CPU's trace needs it to tell threads. */
	if (!(walk->sideband->config.flags & PT_CPU_WIDE))
		return psb_forge(begin, size, offset, tsc);
	struct psb psb;
	return psb_find((struct bytes){ begin, size }, MAX(offset, 1), &psb) ? begin + psb.offset
									     : NULL;
}

static bool is_at_end(const struct walk *walk, size_t size)
{
	uint64_t offset;
	return pt_blk_get_offset(walk->libipt, &offset) >= 0 && offset == size;
}

DEFINE_GUARD(struct pt_block_decoder, pt_blk_free_decoder)

/* Decodes from the PSB at *begin to the first error, and moves *begin past that. */
static int take_stretch(struct walk *walk, unsigned char **begin, unsigned char *end)
{
	struct pt_config config = make_config(walk, *begin, end);
	scoped(pt_blk_free_decoder_pointee) struct pt_block_decoder *libipt =
		pt_blk_alloc_decoder(&config);
	if (!libipt)
		return -pte_nomem;
	walk->libipt = libipt;
	walk->context = NULL;
	walk->runs.new_run = true;
	int status = pt_blk_sync_set(libipt, 0);
	uint64_t tsc;
	if (pt_blk_time(libipt, &tsc, NULL, NULL) >= 0)
		set_time(walk, tsc);
	status = take_blocks(walk, set_context(walk) ?: status);
	if (status == -pte_eos || status == -pte_nomem)
		return status;
	/* libipt 2.1 says this of a trace that is cut off just as tracing is enabled. */
	if (status == -pte_bad_query && !walk->job->next_ip &&
	    is_at_end(walk, (size_t)(end - *begin)))
		return -pte_eos;
	walk->output->troubles[trouble_of(status)] += !walk->lost;
	if (!walk->lost && add_gap(walk) < 0)
		return -pte_nomem;
	walk->lost = true;
	*begin = recover(walk, *begin, end);
	return *begin && walk->output->steps.count <= STEP_LIMIT ? 0 : -pte_eos;
}

struct tracer_error *pt_decoder_run(struct pt_decoder *decoder, const struct pt_job *job,
				    struct pt_output *output)
{
	if (!buf_reserve(&decoder->trace, PSB_FORGE_ROOM + job->size))
		return tracer_error_nomem();
	unsigned char *begin = decoder->trace.data + PSB_FORGE_ROOM, *end = begin + job->size;
	if (pread(decoder->spool_fd, begin, job->size, (off_t)job->spool_offset) != job->size)
		return tracer_error_create(errno, "read a temporary file");
	struct bytes trace = { begin, job->size };
	if (decoder->counts ? pt_count_job(&decoder->graph, &decoder->blocks, job, trace)
			    : pt_list_job(&decoder->graph, &decoder->blocks, job, trace, output))
		return NULL;
	TRY(pt_blocks_trim(&decoder->blocks));
	struct walk walk = {
		.decoder = decoder,
		.sideband = decoder->blocks.sideband,
		.job = job,
		.output = output,
	};
	int status = pt_runs_begin(&walk.runs, walk.sideband, job, output) ? 0 : -pte_nomem;
	while (!status)
		status = take_stretch(&walk, &begin, end);
	if (walk.foreign)
		drop_foreign(&walk);
	if (decoder->counts)
		output->runs.count = 0;
	return status == -pte_eos ? NULL : tracer_error_nomem();
}

void pt_decoder_deinit(struct pt_decoder *decoder)
{
	pt_graph_flush(&decoder->graph, decoder->blocks.stream);
	pt_blocks_deinit(&decoder->blocks);
	buf_deinit(&decoder->trace);
}
