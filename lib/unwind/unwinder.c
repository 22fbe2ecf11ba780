#include "unwind/unwinder.h"

#include "symbols/rules.h"
#include "unwind/step.h"

#define SITE_COUNT 8192

/* All that is known of one address of one process, for as long as its code stays the same. */
struct site {
	uint64_t address, revision;
	uint32_t process; /* Its index plus one. */
	bool unreadable, ends_call;
	struct quick_rule quick;
	struct code_place place;
	struct code_rule found;
};

struct unwinder {
	struct code_reader reader; /* First, so that its functions can find the rest. */
	/* The walk in progress, and what is known of its present frame. */
	const struct process *process;
	struct stack_walk walk;
	struct bytes rule;
	struct quick_rule quick;
	bool unreadable;
	/* Nothing called the routine that a fiber returns to, whatever its table says. */
	bool may_be_outermost;
	bool cut;
	enum cut_reason reason;

	struct code_map *code;
	uint64_t era; /* The map's, when the sites were found. */
	struct site sites[SITE_COUNT];
	struct unwound_frame frames[USER_DEPTH_LIMIT + 1];
};

static struct site *site_slot(struct unwinder *unwinder, uint64_t address)
{
	return &unwinder->sites[hash_number(address + unwinder->process->index) % SITE_COUNT];
}

static void site_fill(struct unwinder *unwinder, uint64_t address, struct site *site)
{
	const struct abi *abi = &unwinder->walk.abi;
	*site = (struct site){ address, unwinder->process->code_revision };
	site->place = code_map_locate(unwinder->code, unwinder->process, address);
	/* Other mappings change without a new revision. */
	if (!site->place.executable)
		site->place = (struct code_place){ .offset = address };
	if (site->place.in_file)
		site->unreadable = !code_map_rule(unwinder->code, &site->place, &site->found);
	site->ends_call = site->found.code && abi->arch->may_end_call(site->found.code);
	site->quick = quick_rule_of(site->found.rule, abi);
	/* A failure is not remembered here, so that the cache of rules can try again. */
	if (!site->unreadable)
		site->process = unwinder->process->index + 1;
}

/* The result lasts until the next call. */
static inline const struct site *unwinder_site(struct unwinder *unwinder, uint64_t address)
{
	const struct process *process = unwinder->process;
	struct site *site = site_slot(unwinder, address);
	if (site->address != address || site->revision != process->code_revision ||
	    site->process != process->index + 1)
		site_fill(unwinder, address, site);
	return site;
}

static bool reader_is_code(struct code_reader *reader, uint64_t address)
{
	return unwinder_site((struct unwinder *)reader, address)->place.executable;
}

static const unsigned char *reader_bytes(struct code_reader *reader, uint64_t address)
{
	return unwinder_site((struct unwinder *)reader, address)->found.code;
}

/* A return address may lie just past its mapping, so the site is that of the byte before. */
static struct unwound_frame place_frame(const struct code_place *place, bool is_return)
{
	struct frame_key key = { place->offset + is_return, is_return ? FRAME_RETURN : 0 };
	return (struct unwound_frame){ place->object, key };
}

static enum cut_reason why_cut(const struct stack_walk *walk, bool had_rule, bool unreadable)
{
	const struct stack_snapshot *snapshot = walk->snapshot;
	uint64_t end = 0, sp = walk->registers[walk->abi.sp];
	if (unreadable)
		return CUT_NO_OBJECT;
	for (size_t i = 0; i < snapshot->piece_count; i++)
		end = MAX(end, snapshot->pieces[i].address + snapshot->pieces[i].bytes.size);
	/* Without a rule, a read far from the stack only shows that there is no frame pointer. */
	if (!walk->missed ||
	    (!had_rule && (!walk->followed_frame_pointer || walk->missed_address - sp > 16 * MIB)))
		return CUT_NO_UNWIND_INFO;
	return walk->missed_address >= end && snapshot->end_reason ? snapshot->end_reason
								   : CUT_UNREADABLE;
}

/*
 * The site of the walk's next frame. A return address that no call precedes was planted, by a
 * signal, a new fiber or a preempting runtime, and is itself the instruction to look at.
 */
static inline const struct site *walk_site(struct unwinder *unwinder, struct stack_walk *walk,
					   bool innermost, bool *planted)
{
	uint64_t ip = walk->registers[walk->abi.ip];
	const struct site *site = unwinder_site(unwinder, ip - walk->ip_is_return);
	/* A thread inside sigreturn is past the last instruction that the table covers. */
	if (unlikely(innermost && site->found.code && !site->found.rule.size)) {
		struct bytes before = unwinder_site(unwinder, ip - 1)->found.rule;
		bool returns = before.size && before.data[0] == RULE_SIGNAL;
		site = unwinder_site(unwinder, ip - (returns || walk->ip_is_return));
	}
	*planted = !innermost && walk->ip_is_return && site->found.code && !site->ends_call;
	if (!*planted)
		return site;
	walk->ip_is_return = false;
	return unwinder_site(unwinder, ip);
}

/* Takes in the frame that the registers are of. False if no code is there. */
static inline bool unwinder_arrive(struct unwinder *unwinder, bool innermost, bool sp_is_bound,
				   struct walk_frame *ret)
{
	struct stack_walk *walk = &unwinder->walk;
	bool planted, by_table = !walk->followed_frame_pointer;
	const struct site *site = walk_site(unwinder, walk, innermost, &planted);
	if (!innermost && !site->place.executable) {
		unwinder->cut = !unwinder->may_be_outermost;
		unwinder->reason = CUT_NO_UNWIND_INFO;
		return false;
	}
	struct bytes rule = unwinder->rule = site->found.rule;
	unwinder->quick = site->quick;
	if (sp_is_bound)
		walk_find_stack_pointer(walk, &site->quick);
	unwinder->unreadable = site->unreadable;
	unwinder->may_be_outermost = planted && by_table && rule.size && rule.data[0] == RULE_CALL;
	*ret = (struct walk_frame){
		.ip = walk->registers[walk->abi.ip],
		.sp = walk->registers[walk->abi.sp],
		.fp = walk->registers[walk->abi.fp],
		.interrupted = !walk->ip_is_return,
		.in_file = site->place.in_file,
		.has_rule = rule.size,
		.frame = place_frame(&site->place, walk->ip_is_return),
	};
	return true;
}

void unwinder_begin(struct unwinder *unwinder, const struct process *process,
		    const struct stack_snapshot *snapshot, struct walk_frame *ret)
{
	if (unwinder->era != code_map_era(unwinder->code)) {
		unwinder->era = code_map_era(unwinder->code);
		memset(unwinder->sites, 0, sizeof(unwinder->sites));
	}
	walk_init(&unwinder->walk, snapshot);
	unwinder->process = process;
	if ((snapshot->follows_breakpoint || snapshot->at_breakpoint) &&
	    snapshot->abi->arch->undo_breakpoint)
		snapshot->abi->arch->undo_breakpoint(&unwinder->walk, &unwinder->reader);
	unwinder_arrive(unwinder, true, false, ret);
}

bool unwinder_step(struct unwinder *unwinder, struct walk_frame *ret)
{
	struct stack_walk *walk = &unwinder->walk;
	struct bytes rule = unwinder->rule;
	if (likely(step_quickly(walk, &unwinder->quick)))
		return unwinder_arrive(unwinder, false, false, ret);
	walk->missed = false;
	enum step step = rule.size ? step_by_rule(walk, rule, &unwinder->reader)
				   : walk->abi.arch->step_by_convention(walk, &unwinder->reader);
	if (likely(step == STEP_DONE))
		return unwinder_arrive(unwinder, false, walk->followed_frame_pointer, ret);
	/* No call has left the routine that a fiber returns to an address in the link register. */
	bool ends_fiber =
		unwinder->may_be_outermost && walk->abi.link != walk->abi.ip && !walk->missed;
	unwinder->cut = step == STEP_FAILED && !ends_fiber;
	if (unwinder->cut)
		unwinder->reason = why_cut(walk, rule.size, unwinder->unreadable);
	return false;
}

bool unwinder_was_cut(const struct unwinder *unwinder, enum cut_reason *ret)
{
	*ret = unwinder->reason;
	return unwinder->cut;
}

bool unwinder_jump(struct unwinder *unwinder, struct walk_frame *frame)
{
	struct stack_walk *walk = &unwinder->walk;
	walk->registers[walk->abi.link] = frame->link ?: frame->ip;
	walk->registers[walk->abi.ip] = frame->ip;
	walk->registers[walk->abi.sp] = frame->sp;
	walk->registers[walk->abi.fp] = frame->fp;
	walk->ip_is_return = !frame->interrupted;
	walk->followed_frame_pointer = false;
	return unwinder_arrive(unwinder, false, true, frame);
}

bool unwinder_read(struct unwinder *unwinder, uint64_t address, uint64_t *ret)
{
	return walk_read(&unwinder->walk, address, ret);
}

bool unwinder_is_code(struct unwinder *unwinder, uint64_t address)
{
	return unwinder_site(unwinder, address)->place.executable;
}

uint64_t unwinder_register(const struct unwinder *unwinder, unsigned number)
{
	return number < REGISTER_LIMIT ? unwinder->walk.registers[number] : 0;
}

const struct unwound_frame *unwinder_walk(struct unwinder *unwinder, const struct process *process,
					  const struct stack_snapshot *snapshot, size_t *count)
{
	struct walk_frame present;
	size_t depth = 0;
	bool more = true;
	for (unwinder_begin(unwinder, process, snapshot, &present);
	     more && depth < USER_DEPTH_LIMIT; more = unwinder_step(unwinder, &present)) {
		/* By its members: one wide load would wait for the narrow stores just made. */
		struct unwound_frame *frame = &unwinder->frames[depth++];
		frame->object = present.frame.object;
		frame->key.flags = present.frame.key.flags;
		frame->key.offset = present.frame.key.offset;
	}
	enum cut_reason reason = CUT_DEPTH_LIMIT;
	if (more || unwinder_was_cut(unwinder, &reason))
		unwinder->frames[depth++] =
			(struct unwound_frame){ .key = { reason, FRAME_TRUNCATED } };
	*count = depth;
	return unwinder->frames;
}

struct unwound_frame unwinder_frame(struct code_map *code, const struct process *process,
				    uint64_t address, uint32_t flags)
{
	bool is_return = flags & FRAME_RETURN;
	struct code_place place = code_map_locate(code, process, address - is_return);
	return place_frame(&place, is_return);
}

struct tracer_error *unwinder_create(struct code_map *code, struct unwinder **ret)
{
	struct unwinder *unwinder = calloc(1, sizeof(*unwinder));
	if (!unwinder)
		return tracer_error_nomem();
	unwinder->reader = (struct code_reader){ reader_is_code, reader_bytes };
	unwinder->code = code;
	unwinder->era = code_map_era(code);
	*ret = unwinder;
	return NULL;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	free(unwinder);
}

uint32_t frames_encode(struct encoder *encoder, uint32_t callers,
		       const struct unwound_frame *frames, size_t count)
{
	while (count--) {
		uint32_t frame = encoder_frame(encoder, frames[count].object, frames[count].key);
		callers = encoder_stack(encoder, callers, frame);
	}
	return callers;
}
